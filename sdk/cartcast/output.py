"""Writes results to files: whole or not at all, and with users' text kept as text."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

import msgspec

from cartcast_core.errors import InputError
from cartcast_core.event import LIST_SEPARATOR

if TYPE_CHECKING:
    import polars as pl


class Written(msgspec.Struct, frozen=True):
    """A table that went to a file."""

    path: str
    rows: int

    def __str__(self) -> str:
        return f"Wrote {self.rows:,} rows to {self.path}."


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft file that takes the place of `path` once the block ends without an error."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid4().hex[:8]}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_table(parts: "Iterable[pl.DataFrame]", out: str | Path) -> Written:
    """Write one or more frames of one schema as Parquet or CSV, by the file's ending."""
    path = Path(out)
    write = {".parquet": _write_parquet, ".csv": _write_csv}.get(path.suffix.lower())
    if write is None:
        raise InputError(f"Cannot write {path}: end the name with .parquet or .csv.")
    with replacing(path) as draft:
        return Written(str(path), write(iter(parts), draft))


def _write_parquet(parts: "Iterator[pl.DataFrame]", path: Path) -> int:
    import pyarrow.parquet as pq

    first = next(parts).to_arrow()
    rows: int = first.num_rows
    with pq.ParquetWriter(path, first.schema, compression="zstd") as writer:
        writer.write_table(first)
        del first
        for part in parts:
            writer.write_table(part.to_arrow())
            rows += part.height
    return rows


def _write_csv(parts: "Iterator[pl.DataFrame]", path: Path) -> int:
    import polars as pl
    import polars.selectors as cs

    rows = 0
    with path.open("wb") as file:
        for number, part in enumerate(parts):
            flat = part.with_columns(cs.list().cast(pl.List(pl.String)).list.join(LIST_SEPARATOR))
            # A spreadsheet would run a cell that starts like a formula.
            safe = flat.with_columns(cs.string().str.replace(r"^('*[=+@\t\r-])", "'$1"))
            safe.write_csv(file, include_header=number == 0, datetime_format="%FT%T%.6f%:z")
            rows += part.height
    return rows
