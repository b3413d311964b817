"""The store cut into ranges of visitors, each small enough to hold in memory."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil

import polars as pl

from cartcast.config import ShopConfig
from cartcast.store.reading import NEEDED, to_events
from cartcast.store.table import DataFile, Store
from cartcast.workers import LOCAL_TASKS
from cartcast_connectors.rows import COARSENESS, EVENT_SCHEMA

SHARD_ROWS = 250_000


@dataclass(frozen=True)
class Shard:
    """All events of the visitors whose id is at least `low` and below `high`."""

    store: Store
    files: Sequence[DataFile]
    config: ShopConfig
    low: str | None = None
    high: str | None = None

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
        return events.select(columns), left_out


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
