"""Commands that serve the model, here or in a cloud."""

from pathlib import Path
from typing import Annotated

import typer

import cartcast
from cartcast.cli.app import AsJson, ShopPath, Version, app, show


@app.command()
def serve(
    shop: ShopPath,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N")] = 8080,
    version: Version = None,
    as_json: AsJson = False,
) -> None:
    """Run the function's own code on 127.0.0.1."""
    cartcast.Shop(shop).serve(port=port, version=version)


@app.command()
def package(
    shop: ShopPath,
    cloud: Annotated[str, typer.Option("--for", metavar="aws|gcp")],
    out: Annotated[Path, typer.Option(metavar="ZIP")],
    version: Version = None,
    as_json: AsJson = False,
) -> None:
    """Build the function's zip for a cloud."""
    show(cartcast.Shop(shop).package(cloud, out, version=version), as_json)
