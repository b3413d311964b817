"""The command that writes tags."""

from pathlib import Path
from typing import Annotated

import typer

import cartcast
from cartcast.cli.app import AsJson, ShopPath, app, show


@app.command()
def tag(
    shop: ShopPath,
    manager: Annotated[str, typer.Option("--for", metavar="gtm|gtm-server|matomo")],
    url: Annotated[
        str | None, typer.Option(help="The function's address, if not the one in shop.toml.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the tag here, not to the terminal.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write what to paste or import into a tag manager."""
    written = cartcast.Shop(shop).tag(manager, out, url=url)
    show(written, as_json)
    for note in written.notes:
        typer.echo(f"Note: {note}", err=True)
