"""Commands that serve the model, here or in a cloud."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import cartcast
from cartcast.cli.app import AsJson, ShopPath, Version, app, show


@app.command()
def serve(
    shop: ShopPath,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free one.")
    ] = 8080,
    version: Version = None,
    as_json: AsJson = False,
) -> None:
    """Run the function's own code on 127.0.0.1."""
    cartcast.Shop(shop).serve(port=port, version=version, announce=partial(show, as_json=as_json))


@app.command()
def package(
    shop: ShopPath,
    cloud: Annotated[str, typer.Option("--for", metavar="aws|gcp")],
    out: Annotated[Path, typer.Option(metavar="ZIP")],
    terraform: Annotated[
        bool, typer.Option("--terraform", help="Also write a Terraform configuration beside it.")
    ] = False,
    version: Version = None,
    as_json: AsJson = False,
) -> None:
    """Build the function's zip for a cloud, and its Terraform variables."""
    show(cartcast.Shop(shop).package(cloud, out, version=version, terraform=terraform), as_json)


@app.command()
def fill_history(
    shop: ShopPath,
    embedded: Annotated[
        bool, typer.Option("--embedded", help="Fill the store of `serve`, not the deployed one.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Copy recent loaded events to the history store of the server-side route."""
    show(cartcast.Shop(shop).fill_history(embedded=embedded), as_json)
