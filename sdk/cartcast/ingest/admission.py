"""What may not enter the store: erased visitors, and days past the retention period."""

import hashlib
import secrets
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import msgspec
import polars as pl

from cartcast.output import write_bytes
from cartcast_connectors.batch import Batch
from cartcast_core.formats import ERASED

ERASED_FILE = "erased.json"


class Erased(msgspec.Struct):
    """Keyed hashes of erased ids. Each shop has its own key, so no two lists can be linked."""

    format: int = ERASED.version
    key: bytes = msgspec.field(default_factory=lambda: secrets.token_bytes(32))
    hashes: set[str] = set()

    def hash(self, visitor_id: str) -> str:
        return hashlib.blake2b(visitor_id.encode(), key=self.key, digest_size=16).hexdigest()


def read_erased(folder: Path) -> Erased:
    file = folder / ERASED_FILE
    return ERASED.read(file, Erased) if file.exists() else Erased()


def remember_erased(folder: Path, visitor_id: str) -> None:
    erased = read_erased(folder)
    erased.hashes.add(erased.hash(visitor_id))
    write_bytes(folder / ERASED_FILE, msgspec.json.encode(erased, order="deterministic"))


@dataclass(frozen=True)
class Admission:
    erased: Erased
    first_day: date | None = None

    def admit(self, batch: Batch) -> Batch:
        if self.first_day:
            batch = _without(batch, batch.rows["day"] < self.first_day, "past the retention period")
        if self.erased.hashes:
            ids = batch.rows["visitor_id"]
            gone = [one for one in ids.unique() if self.erased.hash(one) in self.erased.hashes]
            batch = _without(batch, ids.is_in(gone), "erased visitor")
        return batch


def _without(batch: Batch, is_out: pl.Series, reason: str) -> Batch:
    if not is_out.any():
        return batch
    left_out = {**batch.left_out, reason: int(is_out.sum())}
    return replace(batch, rows=batch.rows.filter(~is_out), left_out=left_out)
