"""Commands that create a shop and get events in and out."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import cartcast
from cartcast.cli.app import AsJson, Dask, ShopPath, TableOut, app, fail, show, show_many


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
    paths: Annotated[
        list[Path] | None, typer.Argument(help="Export files or folders; or more shops, to pull.")
    ] = None,
    since: Annotated[
        str | None, typer.Option("--from", metavar="DAY", help="The first day to pull.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="DAY", help="Pull only days before this one.")
    ] = None,
    again: Annotated[
        bool, typer.Option("--again", help="Also pull the days that an earlier pull finished.")
    ] = False,
    visitor: Annotated[
        str | None, typer.Option(metavar="ID", help="Pull one visitor's whole history (Matomo).")
    ] = None,
    dask: Dask = None,
    as_json: AsJson = False,
) -> None:
    """Add events from files, or pull new days from the source of one shop or of several."""
    paths = paths or []
    pulling: dict[str, Any] = {"since": since, "until": until, "again": again, "visitor": visitor}
    pulling |= {"dask": dask, "announce": partial(typer.echo, err=True)}
    if any((path / "shop.toml").is_file() for path in paths):
        show_many(cartcast.load([shop, *paths], **pulling), as_json)
    else:
        show(cartcast.Shop(shop).load(*paths, **pulling), as_json)


@app.command()
def check(
    shop: ShopPath,
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="Also test this deployed function.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Test access to the source, look over the events, and say what to do next."""
    checkup = cartcast.Shop(shop).check(url)
    show(checkup, as_json)
    if checkup.error:
        fail(checkup.error, as_json=False)


@app.command()
def events(shop: ShopPath, out: TableOut, as_json: AsJson = False) -> None:
    """Write the shop's event table."""
    show(cartcast.Shop(shop).events(out), as_json)
