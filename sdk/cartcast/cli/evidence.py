"""Commands that show how good the score is, and why."""

from pathlib import Path
from typing import Annotated, Any

import typer

import cartcast
from cartcast.cli.app import AsJson, Dask, ShopPath, Version, app, show
from cartcast_core.errors import InputError

TestFrom = Annotated[str | None, typer.Option("--from", metavar="DAY", help="The first test day.")]
Models = Annotated[
    list[str] | None,
    typer.Option(metavar="NAMES", help="Only these: default, lstm, paper, session-start, ..."),
]


@app.command()
def compare(
    path: Annotated[Path, typer.Argument(metavar="SHOP|FILE", help="A shop, or a flat table.")],
    since: TestFrom = None,
    models: Models = None,
    dask: Dask = None,
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="For a file: the column to predict.")
    ] = None,
    columns: Annotated[
        list[str] | None, typer.Option(metavar="NAMES", help="For a file: only these inputs.")
    ] = None,
    categorical: Annotated[
        list[str] | None,
        typer.Option(metavar="NAMES", help="For a file: inputs whose numbers are only codes."),
    ] = None,
    positive: Annotated[
        str | None, typer.Option(metavar="VALUE", help="For a file: the target's value for yes.")
    ] = None,
    splits: Annotated[
        int | None, typer.Option(help="For a file: how many random splits.  [default: 3]")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="For a file: the seed of the splits.")] = None,
    as_json: AsJson = False,
) -> None:
    """Judge every model on data that it has not seen."""
    for_file = {
        "target": target,
        "columns": columns,
        "categorical": categorical,
        "positive": positive,
        "splits": splits,
        "seed": seed,
    }
    given: dict[str, Any] = {name: value for name, value in for_file.items() if value is not None}
    if path.is_dir() or not (given or path.exists()):
        if given:
            raise InputError(f"--{next(iter(given))} is for a file, and {path} is a folder.")
        show(cartcast.Shop(path).compare(since=since, models=models, dask=dask), as_json)
    elif target is None:
        raise InputError(f"Name the column of {path} to predict, with --target COLUMN.")
    elif since or models or dask:
        raise InputError(f"--from, --models and --dask are for a shop, and {path} is no folder.")
    else:
        show(cartcast.compare(path, **given), as_json)


@app.command()
def explain(
    shop: ShopPath,
    visitor_id: Annotated[str | None, typer.Argument(metavar="[VISITOR_ID]")] = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="SHAP of default, lightgbm or lightgbm-with-history."),
    ] = None,
    version: Version = None,
    since: Annotated[
        str | None, typer.Option("--from", metavar="DAY", help="Only sessions from this day on.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write each session's SHAP values to .parquet or .csv."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show why a visitor has their score, or what drives all scores."""
    opened = cartcast.Shop(shop)
    show(opened.explain(visitor_id, model=model, version=version, since=since, out=out), as_json)


@app.command()
def report(
    shop: ShopPath,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default report.html in the shop.")
    ] = None,
    since: TestFrom = None,
    models: Models = None,
    margin: Annotated[float, typer.Option(help="The share of an order that is profit.")] = 0.3,
    uplift: Annotated[
        float, typer.Option(help="The share by which a contact is assumed to raise purchases.")
    ] = 0.1,
    as_json: AsJson = False,
) -> None:
    """Write the evidence as one HTML page."""
    opened = cartcast.Shop(shop)
    show(opened.report(out, since=since, models=models, margin=margin, uplift=uplift), as_json)
