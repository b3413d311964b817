"""Commands that judge offers and send bands out."""

from pathlib import Path
from typing import Annotated

import typer

import cartcast
from cartcast.cli.app import AsJson, ShopPath, app, show


@app.command()
def experiment(
    shop: ShopPath,
    since: Annotated[
        str | None,
        typer.Option("--from", metavar="DAY", help="Only visitors first qualifying from this day."),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="DAY", help="Only visitors qualifying before this day.")
    ] = None,
    plan: Annotated[
        bool, typer.Option("--plan", help="Also replay the offers' conditions on past visits.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show what the offers earned against the holdout, or what eight weeks could show."""
    show(cartcast.Shop(shop).experiment(since=since, until=until, plan=plan), as_json)


@app.command()
def push(
    shop: ShopPath,
    out: Annotated[
        Path | None,
        typer.Option("--out", metavar="FILE", help="Write a .csv or .parquet audience instead."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be sent.")] = False,
    as_json: AsJson = False,
) -> None:
    """Send visitors' bands to GA4, or write them to an audience file."""
    show(cartcast.Shop(shop).push(out, dry_run=dry_run), as_json)
