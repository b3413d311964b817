"""GA4 BigQuery export files: Parquet, NDJSON or one JSON array."""

import io
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import polars as pl

from cartcast_connectors.ga4.export import FIELDS, ITEM_FIELDS, PARAM_SLOTS, to_batch
from cartcast_connectors.rows import Batch, Locale
from cartcast_connectors.saved_file import SavedFile
from cartcast_core.errors import InputError

PARQUET_ROWS_AT_ONCE = 100_000
JSON_CHARACTERS_AT_ONCE = 64 << 20


def recognises(file: SavedFile) -> bool:
    if file.form == "json":
        return '"event_timestamp"' in file.head
    return "event_timestamp" in (file.columns or file.head.partition("\n")[0])


def read(file: SavedFile, locale: Locale) -> Iterator[Batch]:
    if file.form == "text" or (file.form == "parquet" and "event_params" not in file.columns):
        raise InputError(
            "this GA4 table has lost its nested event_params, which hold sessions and pages. "
            "Export the whole table from BigQuery as Parquet or JSON."
        )
    parts = _parquet_parts(file) if file.form == "parquet" else _json_parts(file)
    for part in parts:
        yield to_batch(part, locale)


def _parquet_parts(file: SavedFile) -> Iterator[pl.LazyFrame]:
    export = file.scan_parquet()
    for start in range(0, export.select(pl.len()).collect().item(), PARQUET_ROWS_AT_ONCE):
        yield export.slice(start, PARQUET_ROWS_AT_ONCE)


def _json_parts(file: SavedFile) -> Iterator[pl.LazyFrame]:
    if file.head.startswith("["):
        rows = msgspec.json.decode(file.read_text(), type=list[msgspec.Raw])
        yield _parse(b"\n".join(bytes(row).translate(None, b"\r\n") for row in rows))
        return
    with file.open_json() as text:
        while lines := text.readlines(JSON_CHARACTERS_AT_ONCE):
            yield _parse("".join(lines).encode())


def _parse(lines: bytes) -> pl.LazyFrame:
    params = _text_struct(["key", *(f"value.{slot}" for slot in PARAM_SLOTS)])
    schema: dict[str, Any] = {
        **_text_struct(FIELDS).to_schema(),
        "event_params": pl.List(params),
        "items": pl.List(_text_struct(ITEM_FIELDS)),
    }
    return pl.read_ndjson(io.BytesIO(lines), schema=schema).lazy()


def _text_struct(paths: Iterable[str]) -> pl.Struct:
    """The nested type whose leaves, all text, are these dotted paths."""
    children: dict[str, list[str]] = {}
    for path in paths:
        name, *rest = path.split(".", 1)
        children.setdefault(name, []).extend(rest)
    return pl.Struct(
        {name: _text_struct(rest) if rest else pl.String for name, rest in children.items()}
    )
