"""Commands that create a shop and get events in and out."""

from pathlib import Path
from typing import Annotated

import typer

import cartcast
from cartcast.cli.app import AsJson, Dask, ShopPath, TableOut, app, show


@app.command()
def init(
    shop: ShopPath,
    timezone: Annotated[str, typer.Option(metavar="ZONE", help="Such as Europe/Berlin.")],
    currency: Annotated[str, typer.Option(metavar="CODE", help="Such as EUR.")],
    origin: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="A site whose pages may read scores. Repeatable."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Create a shop folder."""
    created = cartcast.init(shop, timezone=timezone, currency=currency, origins=origin or ())
    next_step = f"Created {shop}. Next: cartcast load {shop} PATH, or set [source] in shop.toml."
    show({"shop": created.path} if as_json else next_step, as_json)


@app.command()
def load(
    shop: ShopPath,
    paths: Annotated[list[Path] | None, typer.Argument(help="Export files or folders.")] = None,
    dask: Dask = None,
    as_json: AsJson = False,
) -> None:
    """Add events from files, or pull new days from the shop's source."""
    show(cartcast.Shop(shop).load(*paths or (), dask=dask), as_json)


@app.command()
def events(shop: ShopPath, out: TableOut, as_json: AsJson = False) -> None:
    """Write the shop's event table."""
    show(cartcast.Shop(shop).events(out), as_json)
