"""`erase`: one visitor leaves everything that the shop keeps."""

import re
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from cartcast.audiences import ledger
from cartcast.deploy import history
from cartcast.events.store import Store
from cartcast.folder import ShopFolder
from cartcast.ingest.admission import remember_erased
from cartcast.output import Result, replacing
from cartcast_connectors.formats.saved_file import SavedFile
from cartcast_core.errors import InputError

_ID_COLUMNS = ("visitor_id", "user_pseudo_id", "fullVisitorId")
_OWN_FOLDERS = ("events", "models", "pulls")
_BYTES_AT_ONCE = 1 << 24


class Erasure(Result, frozen=True):
    """`still_in` lists files that someone put in the shop folder and that cartcast cannot edit."""

    rows: int
    files_rewritten: list[str]
    history: str
    still_in: list[str]

    @property
    def failure(self) -> str | None:
        return "The shop folder holds files that still name the visitor." if self.still_in else None

    def __str__(self) -> str:
        found = f"Erased {self.rows:,} events." if self.rows else "The store had no such visitor."
        return "\n".join(
            [
                f"{found} Later loads will leave this id out.",
                *(f"Removed the visitor's rows from {file}." for file in self.files_rewritten),
                self.history,
                *(
                    f"The id is still in {file}. Delete or edit that file."
                    for file in self.still_in
                ),
            ]
        )


def erase(shop: ShopFolder, visitor_id: str) -> Erasure:
    """Every step can be run again, so a killed or failed run is mended by repeating it."""
    if not (visitor_id := visitor_id.strip()):
        raise InputError("The visitor id is empty. Give the id as `cartcast events` shows it.")
    with shop.locked():
        remember_erased(shop.path, visitor_id)
        rows = _erase_from_store(shop.store, visitor_id)
        ledger.forget_visitor(shop.path, visitor_id)
        rewritten = [str(file) for file in _other_files(shop) if _drop_rows(file, visitor_id)]
        said = history.forget_visitor(shop, visitor_id)
        still_in = [str(file) for file in _other_files(shop) if _mentions(file, visitor_id)]
    return Erasure(rows, rewritten, said, still_in)


def _erase_from_store(store: Store, visitor_id: str) -> int:
    is_theirs = pl.col("visitor_id") == visitor_id
    files = store.files()
    days = set(store.scan(files).filter(is_theirs).select("connector", "day").collect().rows())
    old = [file for file in files if (file.partition.connector, file.partition.day) in days]
    rest = ((file, store.scan([file]).filter(~is_theirs).collect()) for file in old)
    new = [store.write(file.partition, rows) for file, rows in rest if rows.height]
    store.commit(add=new, remove=old)
    store.vacuum()
    return sum(file.rows for file in old) - sum(file.rows for file in new)


def _other_files(shop: ShopFolder) -> Iterator[Path]:
    """Exports, score tables and whatever else lies in the shop folder. Links lead out of it."""
    for file in sorted(shop.path.rglob("*")):
        is_own = file.relative_to(shop.path).parts[0] in _OWN_FOLDERS
        is_own |= file.is_relative_to(shop.store.uri)
        if file.is_file() and not is_own and file.resolve().is_relative_to(shop.path.resolve()):
            yield file


def _drop_rows(file: Path, visitor_id: str) -> bool:
    """From a Parquet or CSV table with a column of visitor ids."""
    is_parquet = file.suffix == ".parquet"
    if not is_parquet and file.suffix != ".csv":
        return False
    try:
        scan = pl.scan_parquet if is_parquet else pl.scan_csv
        table = scan(file, glob=False, **({} if is_parquet else {"infer_schema": False}))  # type: ignore[arg-type]
        columns = [name for name in table.collect_schema() if name in _ID_COLUMNS]
        is_theirs = pl.any_horizontal(False, pl.col(columns).cast(pl.String).eq_missing(visitor_id))
        if not columns or not table.select(is_theirs.any()).collect().item():
            return False
        with replacing(file) as draft:
            kept = table.filter(~is_theirs)
            kept.sink_parquet(draft) if is_parquet else kept.sink_csv(draft)
    except pl.exceptions.PolarsError:
        return False
    return True


def _mentions(file: Path, visitor_id: str) -> bool:
    whole_id = re.compile(rb"(?<![\w.-])" + re.escape(visitor_id.encode()) + rb"(?![\w-]|\.\w)")
    tail = b""
    with SavedFile(file).open() as content:
        while chunk := content.read(_BYTES_AT_ONCE):
            if whole_id.search(tail + chunk):
                return True
            tail = chunk[-2 * len(visitor_id) :]
    return False
