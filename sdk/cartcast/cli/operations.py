"""Commands that look after running shops."""

from typing import Annotated

import typer

import cartcast
from cartcast.cli.app import AsJson, ShopPath, ShopPaths, app, fail, show, show_many


@app.command()
def status(shops: ShopPaths, as_json: AsJson = False) -> None:
    """Show each shop's data age, tracking, drift and quality. Exits 1 if any needs attention."""
    show_many(cartcast.status(shops), as_json)


@app.command()
def erase(
    shop: ShopPath,
    visitor_id: Annotated[str, typer.Argument(metavar="VISITOR_ID")],
    as_json: AsJson = False,
) -> None:
    """Remove one visitor for good."""
    erasure = cartcast.Shop(shop).erase(visitor_id)
    show(erasure, as_json)
    if erasure.still_in:
        fail("The shop folder holds files of your own that still name the visitor.", as_json=False)
