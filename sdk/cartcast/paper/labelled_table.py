"""Someone's flat table as inputs, each numbers or text, and a yes-or-no outcome."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from cartcast_connectors.cells import to_numbers
from cartcast_connectors.files import reading
from cartcast_connectors.tables import column_key, read_table
from cartcast_core.errors import InputError

MOST_INPUTS = 2000
_YES = ("true", "yes", "y", "t", "wahr", "ja", "vrai", "oui", "verdadero", "si", "sí")
_NO = ("false", "no", "n", "f", "falsch", "nein", "faux", "non", "falso")
_WORDS = dict.fromkeys(_YES, True) | dict.fromkeys(_NO, False)
# A column with this share of numbers is one of numbers, and its other cells are mistakes.
_NUMBERS_SHARE = 0.95
_LIKE_A_NUMBER = r"^[\p{Sc}\s+\u2212-]*([\d\s',]*\.?\d*|[\d.]*,\d*)([eE][+-]?\d+)?[\s\p{Sc}%]*$"


def read_labelled(
    table: str | Path | Any,
    *,
    target: str,
    columns: Sequence[str] | None = None,
    categorical: Sequence[str] = (),
    positive: str | None = None,
) -> tuple[pl.DataFrame, pl.Series]:
    """The inputs as floats or lower-case text, and the outcome, null where it is not stated."""

    def split(frame: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
        outcome = _outcome(frame[_find(frame, [target])[0]], positive)
        names = _find(frame, columns) if columns else frame.columns
        names = [name for name in names if name != outcome.name]
        if not 1 <= len(names) <= MOST_INPUTS:
            raise InputError(
                f"it has {len(names)} inputs beside {outcome.name}. "
                f"Choose from 1 to {MOST_INPUTS} with --columns."
            )
        codes = _find(frame, categorical)
        return pl.DataFrame(_input(frame[name], is_code=name in codes) for name in names), outcome

    if isinstance(table, str | Path):
        with reading(Path(table).expanduser()) as file:
            if file.form in ("json", "xml"):
                raise InputError("it is not a flat table. Save it as CSV or Parquet.")
            return split(read_table(file))
    if not isinstance(table, pl.LazyFrame) and not hasattr(table, "columns"):
        raise InputError(f"Cannot compare on a {type(table).__name__}. Pass a path or a frame.")
    try:
        return split(table.collect() if isinstance(table, pl.LazyFrame) else pl.DataFrame(table))
    except (ValueError, TypeError) as error:  # also pandas columns of mixed types
        raise InputError(f"Cannot compare on the frame: {error}") from None


def _find(frame: pl.DataFrame, names: Sequence[str]) -> list[str]:
    """The frame's own spelling of each name, once. Commas may part names, as in a command."""
    known = {column_key(name): name for name in frame.columns}
    found = []
    for given in [names] if isinstance(names, str) else names:
        for name in [given] if column_key(given) in known else given.split(","):
            if column_key(name) not in known:
                listed = ", ".join(frame.columns)[:500]
                raise InputError(f"it has no column {name!r}. Choose from: {listed}.")
            found.append(name if name in frame.columns else known[column_key(name)])
    return list(dict.fromkeys(found))


def _text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        raise InputError(f"{column.name} is neither numbers nor text. Choose others by --columns.")
    if column.dtype.is_float():
        column = column.fill_nan(None)
    if column.dtype == pl.Duration:
        column = column.dt.total_milliseconds()
    text = column.cast(pl.String).str.normalize("NFKC").str.replace_all(r"\s+", " ")
    return text.str.strip_chars().str.to_lowercase().replace("", None)


def _input(column: pl.Series, *, is_code: bool) -> pl.Series:
    if column.dtype.is_numeric() and not is_code:
        return to_numbers(column)
    text = _text(column)
    stated = text.filter(~text.is_in(["-", "na", "n/a", "#n/a", "nan", "null", "none"]))
    if is_code or stated.str.contains(_LIKE_A_NUMBER).sum() < _NUMBERS_SHARE * len(stated):
        return text
    try:
        return to_numbers(text.str.strip_suffix("%"))
    except InputError as error:
        raise InputError(f"{error} If the column holds codes, name it in --categorical.") from None


def _outcome(column: pl.Series, positive: str | None) -> pl.Series:
    text = _text(column)
    if positive is not None:
        outcome = text.str.strip_suffix(".0") == str(positive).strip().lower().removesuffix(".0")
    else:
        try:
            numbers = to_numbers(
                text.replace({word: str(int(is_yes)) for word, is_yes in _WORDS.items()})
            )
        except InputError:
            values = ", ".join(repr(value[:40]) for value in text.drop_nulls().unique().sort()[:6])
            raise InputError(
                f"{column.name} holds {values}, which are not all yes, no or numbers. "
                "Name the value for yes with --positive."
            ) from None
        outcome = numbers > 0
    # Where only the yeses are written, as in a column of orders, an empty cell is a no.
    return outcome.fill_null(False) if outcome.all() else outcome
