"""Commands that train model versions and choose the live one."""

from typing import Annotated, Any

import typer

import cartcast
from cartcast.cli.app import AsJson, Dask, ShopPath, ShopPaths, app, show, show_many


@app.command()
def train(
    shops: ShopPaths,
    until: Annotated[
        str | None, typer.Option(metavar="DAY", help="Learn only from events before this day.")
    ] = None,
    model: Annotated[str, typer.Option(metavar="NAME", help="default, lstm or paper.")] = "default",
    seed: Annotated[int, typer.Option(help="The same seed gives the same model.")] = 0,
    force: Annotated[
        bool, typer.Option("--force", help="Make it live even if it looks worse.")
    ] = False,
    dask: Dask = None,
    as_json: AsJson = False,
) -> None:
    """Train a model version for each shop."""
    options: dict[str, Any] = {"until": until, "model": model, "seed": seed, "force": force}
    if len(shops) == 1:
        show(cartcast.Shop(shops[0]).train(**options, dask=dask), as_json)
    else:
        show_many(cartcast.train(shops, **options, dask=dask), as_json)


@app.command()
def rollback(
    shop: ShopPath,
    to: Annotated[str | None, typer.Option(metavar="VERSION", help="Default: the last.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make an earlier model version live again."""
    show(cartcast.Shop(shop).rollback(to=to), as_json)
