"""What all commands share: their common options, and how results and failures are printed."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

# Plain help, since loading rich would triple the time of `--help`.
app = typer.Typer(
    help="Live purchase scores for online shops, from Google Analytics or Matomo data.",
    add_completion=False,
    context_settings={"max_content_width": 120},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ShopPath = Annotated[Path, typer.Argument(metavar="SHOP", help="The shop's folder.")]
ShopPaths = Annotated[list[Path], typer.Argument(metavar="SHOP...", help="Shop folders.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
TableOut = Annotated[Path, typer.Option("--out", metavar="FILE", help="A .parquet or .csv file.")]
Version = Annotated[str | None, typer.Option(help="A model version other than the live one.")]
Dask = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")]


def show(result: Any, as_json: bool) -> None:
    """Print a result: its `str`, or its fields as JSON, with frames as lists of rows."""
    if as_json:
        import msgspec

        typer.echo(msgspec.json.encode(result, enc_hook=_plain))
    else:
        typer.echo(_printable(str(result)))


def show_many(outcomes: Any, as_json: bool) -> None:
    """Print the outcomes of many shops, and fail if any did."""
    show(outcomes, as_json)
    if failed := outcomes.failed:
        count = f"{len(failed)} of {len(outcomes.shops)}"
        fail(f"{count} shops need attention: {', '.join(failed)}", as_json=False)


def fail(message: str, *, as_json: bool) -> NoReturn:
    if as_json:
        show({"error": message}, as_json)
    typer.echo(f"Error: {_printable(message)}", err=True)
    sys.exit(1)


def _plain(value: Any) -> Any:
    return value.to_dicts() if hasattr(value, "to_dicts") else str(value)


def _printable(text: str) -> str:
    """Visitors choose page and event names, and must not steer the terminal with them."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)
