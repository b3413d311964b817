"""Tables that are already in the event schema: CSV, Parquet or a data frame."""

from collections.abc import Iterator

import polars as pl

from cartcast_connectors.batch import EVENT_SCHEMA, Batch, Locale, make_batch
from cartcast_connectors.formats.delimited import column_key, read_table
from cartcast_connectors.formats.saved_file import SavedFile
from cartcast_connectors.formats.values import to_ids, to_numbers, to_times
from cartcast_core.errors import InputError
from cartcast_core.schema import GA4_KINDS, KINDS

CONNECTOR = "events"
PARQUET_ROWS_AT_ONCE = 500_000

_REQUIRED = ("visitor_id", "time", "kind")
_NAMES = {column_key(name): name for name in EVENT_SCHEMA}
_KINDS = {column_key(name): kind for name, kind in GA4_KINDS.items()} | {
    column_key(kind): kind for kind in KINDS
}


def recognises(file: SavedFile) -> bool:
    return file.form in ("parquet", "text")


def read(file: SavedFile, locale: Locale) -> Iterator[Batch]:
    if file.form == "parquet":
        for part in list(file.parquet_parts(PARQUET_ROWS_AT_ONCE)) or [file.scan_parquet()]:
            yield to_batch(part.collect(), locale)
    else:
        yield to_batch(pl.DataFrame([_unescaped(column) for column in read_table(file)]), locale)


def _unescaped(text: pl.Series) -> pl.Series:
    """Undo the apostrophe that keeps a spreadsheet from running a cell as a formula."""
    return text.str.replace(r"^'('*[=+@-])", "$1") if text.str.starts_with("'").any() else text


def to_batch(table: pl.DataFrame, locale: Locale) -> Batch:
    found = {_NAMES[key]: old for old in table.columns if (key := column_key(old)) in _NAMES}
    if missing := [name for name in _REQUIRED if name not in found]:
        header = ", ".join(table.columns[:12])[:300]
        raise InputError(
            f"it has no column {' or '.join(missing)} (found: {header}). "
            "An event table needs visitor_id, time and kind; or load a GA4, UA or Matomo export."
        )
    columns = {name: _typed(table[old].alias(name), locale) for name, old in found.items()}
    rows = pl.DataFrame(columns).with_row_index("row", offset=1)
    for name in ("time", "kind"):
        if lacking := rows.drop_nulls("visitor_id").filter(pl.col(name).is_null())["row"].first():
            raise InputError(f"data row {lacking!r} has no {name}. Fill it in or remove the row.")

    spellings = rows["kind"].drop_nulls().unique().to_list()
    kinds = {spelling: _KINDS.get(column_key(spelling), "other") for spelling in spellings}
    unknown = sorted(spelling for spelling in spellings if column_key(spelling) not in _KINDS)
    own_name = pl.when(pl.col("kind").is_in(pl.Series(unknown, dtype=pl.String).implode()))
    rows = rows.with_columns(
        kind=pl.col("kind").replace(kinds),
        name=pl.coalesce(pl.col("name") if "name" in rows else None, own_name.then("kind")),
    )
    note = (
        f"Unknown kinds were stored as `other`: {', '.join(unknown[:10])[:300]}. "
        "A funnel rule in shop.toml can map them by name."
    )
    return make_batch(CONNECTOR, rows, notes=(note,) if unknown else ())


def _typed(column: pl.Series, locale: Locale) -> pl.Series:
    if column.dtype.is_nested() or column.dtype == pl.Object:
        raise InputError(f"the column {column.name} holds {column.dtype}, not plain values.")
    if column.name == "time":
        return to_times(column, locale.timezone)
    if EVENT_SCHEMA[column.name].is_numeric():
        return to_numbers(column).cast(EVENT_SCHEMA[column.name], strict=False)
    is_id = column.name.endswith("_id") or column.dtype.is_float()
    return to_ids(column) if is_id else column.cast(pl.String)
