"""The store cut into ranges of visitors, each small enough to hold in memory."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import pairwise
from math import ceil

import polars as pl

from cartcast.config import ShopConfig
from cartcast.events.reading import NEEDED, to_events
from cartcast.events.sessions import is_from
from cartcast.events.store import DataFile, Store
from cartcast.workers import LOCAL_TASKS, Workers
from cartcast_connectors.batch import COARSENESS, EVENT_SCHEMA

SHARD_ROWS = 250_000


@dataclass(frozen=True)
class Shard:
    """The events, up to `until`, of the visitors whose id is at least `low` and below `high`."""

    store: Store
    files: Sequence[DataFile]
    config: ShopConfig
    low: str | None = None
    high: str | None = None
    until: datetime | None = None

    def visitor(self, visitor_id: str) -> "Shard":
        return replace(self, low=visitor_id, high=visitor_id + "\0")

    def events(self, columns: Sequence[str] = tuple(EVENT_SCHEMA)) -> pl.DataFrame:
        """The event table, in the model's order. Fewer columns read faster."""
        return self.read(columns)[0]

    def read(self, columns: Sequence[str]) -> tuple[pl.DataFrame, Counter[str]]:
        """The event table, and how many stored rows it leaves out, by reason."""
        rows = self.store.scan(self.files)
        if self.low is not None:
            rows = rows.filter(pl.col("visitor_id") >= self.low)
        if self.high is not None:
            rows = rows.filter(pl.col("visitor_id") < self.high)
        if len({file.partition.connector for file in self.files} & COARSENESS.keys()) > 1:
            coarseness = pl.col("connector").replace_strict(COARSENESS, default=None)
            finest = coarseness.min().over("visitor_id", "day")
            rows = rows.filter(coarseness.is_null() | (coarseness == finest))
        read = dict.fromkeys([*NEEDED, *columns])
        events, left_out = to_events(rows.select(*read).collect(), self.config)
        if self.until is not None:
            events = events.filter(pl.col("time") < self.until)
        return events.select(columns), left_out


def cut_at(shards: Sequence[Shard], until: datetime | None) -> list[Shard]:
    return [replace(shard, until=until) for shard in shards]


def cut_into_shards(store: Store, config: ShopConfig) -> list[Shard]:
    """At least one shard, in the order of visitor ids."""
    files = store.files()
    total = sum(file.rows for file in files)
    # Whole rounds, so that no thread sits idle during the last.
    count = 1 if total <= SHARD_ROWS else LOCAL_TASKS * ceil(total / SHARD_ROWS / LOCAL_TASKS)
    bounds: list[str | None] = []
    if count > 1:
        ids = store.scan(files).select("visitor_id").gather_every(ceil(total / count / 200))
        sample = ids.collect(engine="streaming").to_series().sort()
        bounds += sorted({sample[len(sample) * n // count] for n in range(1, count)})
    return [Shard(store, files, config, *ends) for ends in pairwise([None, *bounds, None])]


def read_events(
    shards: Sequence[Shard], start: datetime | None, visitor_id: str | None
) -> Iterator[pl.DataFrame]:
    shards = shards if visitor_id is None else [shards[0].visitor(visitor_id)]
    return Workers().map(partial(_from, start), shards, "Reading events")


def _from(start: datetime | None, shard: Shard) -> pl.DataFrame:
    return shard.events().filter(is_from(start))
