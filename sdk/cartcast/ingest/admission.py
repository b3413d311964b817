"""What may not enter the store: erased people, other sites, and rows too old or too new."""

import hashlib
import secrets
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import msgspec
import polars as pl

from cartcast.config import ShopConfig
from cartcast.events.reading import FUTURE, latest_time
from cartcast.output import write_bytes
from cartcast_connectors.batch import Batch
from cartcast_core.errors import InputError
from cartcast_core.formats import ERASED
from cartcast_core.schema import OWN_RECORD

ERASED_FILE = "erased.json"


class Erased(msgspec.Struct):
    """Keyed hashes of erased ids. Each shop has its own key, so no two lists can be linked.

    `unfinished` has, for an id that was still in some files, a hash of each one's content.
    """

    format: int = ERASED.version
    key: bytes = msgspec.field(default_factory=lambda: secrets.token_bytes(32))
    hashes: set[str] = set()
    unfinished: dict[str, set[str]] = {}

    def hash(self, text: str, column: str = "visitor_id") -> str:
        text = f"user\n{user_key(text)}" if column == "user_id" else text
        return hashlib.blake2b(text.encode(), key=self.key, digest_size=16).hexdigest()

    def among(self, ids: pl.Series, column: str) -> list[str]:
        return [one for one in ids.drop_nulls().unique() if self.hash(one, column) in self.hashes]

    def save(self, folder: Path) -> None:
        write_bytes(folder / ERASED_FILE, msgspec.json.encode(self, order="deterministic"))


def user_key(user_id: str) -> str:
    """A mail address is the same in any letter case."""
    return user_id.lower() if "@" in user_id else user_id


def read_erased(folder: Path) -> Erased:
    file = folder / ERASED_FILE
    return ERASED.read(file, Erased) if file.exists() else Erased()


@dataclass(frozen=True)
class Admission:
    """`first_day` is the first that retention keeps."""

    config: ShopConfig
    erased: Erased
    first_day: date | None = None

    def admit(self, batch: Batch) -> Batch:
        batch = _without(batch, pl.col("time") > latest_time(), FUTURE)
        prefix = f"{batch.connector}:"
        if sites := [s.removeprefix(prefix) for s in self.config.sites if s.startswith(prefix)]:
            batch = _without(batch, ~pl.col("site").is_in(sites), "not among the shop's sites")
        if self.first_day:
            is_old = pl.col("day") < self.first_day
            self.keep_experiments(batch.rows.lazy().filter(is_old))
            batch = _without(batch, is_old, "past the retention period")
        if self.erased.hashes:
            rows = batch.rows
            users = rows.filter(
                pl.col("user_id").is_in(self.erased.among(rows["user_id"], "user_id"))
            )
            gone = [*self.erased.among(rows["visitor_id"], "visitor_id"), *users["visitor_id"]]
            batch = _without(batch, pl.col("visitor_id").is_in(gone), "erased visitor")
        return batch

    def keep_experiments(self, expiring: pl.LazyFrame) -> None:
        """Refuse a retention that would take the beginning off a running experiment."""
        live = [offer.name for offer in self.config.offers if offer.mode == "live"]
        records = [f"{OWN_RECORD}{arm}_{name}" for name in live for arm in ("offer", "holdout")]
        if not (days := self.config.retention_days) or not live:
            return
        is_record = pl.any_horizontal(pl.col("name", "event_action").is_in(records))
        began = expiring.filter(is_record).select(pl.min("day")).collect().item()
        if began or days <= self.config.experiment.window_days:
            since = f", which began on {began}" if began else "'s window_days"
            raise InputError(
                f"retention_days = {days} is shorter than the running experiment{since}. Raise "
                'it, or end the experiment by setting mode = "off" on its offers.'
            )


def _without(batch: Batch, is_out: pl.Expr, reason: str) -> Batch:
    mask = batch.rows.select(is_out.fill_null(False)).to_series()
    if not mask.any():
        return batch
    left_out = {**batch.left_out, reason: int(mask.sum())}
    return replace(batch, rows=batch.rows.filter(~mask), left_out=left_out)
