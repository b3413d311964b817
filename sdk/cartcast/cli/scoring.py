"""Commands that score."""

from pathlib import Path
from typing import Annotated

import typer

import cartcast
from cartcast.cli.app import AsJson, Dask, ShopPath, TableOut, Version, app, show


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("demo-shop"),
    as_json: AsJson = False,
) -> None:
    """Simulate a shop, train on it and watch a visit's score move."""
    show(cartcast.demo(folder), as_json)


@app.command()
def score(
    shop: ShopPath,
    out: TableOut,
    every_event: Annotated[
        bool, typer.Option("--every-event", help="A row for each event, not for each visitor.")
    ] = False,
    since: Annotated[
        str | None, typer.Option("--from", metavar="DAY", help="Only events from this day on.")
    ] = None,
    version: Version = None,
    dask: Dask = None,
    as_json: AsJson = False,
) -> None:
    """Score the shop's stored events."""
    opened = cartcast.Shop(shop)
    show(
        opened.score(out, every_event=every_event, since=since, version=version, dask=dask), as_json
    )
