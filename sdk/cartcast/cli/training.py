"""Commands that train model versions."""

from typing import Annotated

import typer

import cartcast
from cartcast.cli.app import AsJson, Dask, ShopPath, app, show


@app.command()
def train(
    shop: ShopPath,
    until: Annotated[
        str | None, typer.Option(metavar="DAY", help="Learn only from events before this day.")
    ] = None,
    model: Annotated[str, typer.Option(metavar="NAME", help="default, lstm or paper.")] = "default",
    seed: Annotated[int, typer.Option(help="The same seed gives the same model.")] = 0,
    dask: Dask = None,
    as_json: AsJson = False,
) -> None:
    """Train a model version."""
    show(cartcast.Shop(shop).train(until=until, model=model, seed=seed, dask=dask), as_json)
