"""Scoring every event, beside a loop that asks the same model only for each visitor's last."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

import msgspec
import polars as pl

from benchmarks.harness import Comparison, race
from benchmarks.support import shops
from cartcast.model.inputs import MODEL_FIELDS
from cartcast.model.scoring import score_events
from cartcast_core.schema import Event
from cartcast_core.timeline import in_order


def run() -> Iterator[Comparison]:
    shop, _ = shops.trained()
    scorer = shop.scorer()

    def from_the_store():
        events = pl.concat(shard.events(MODEL_FIELDS) for shard in shop.shards())
        events = events.filter(pl.col("kind").is_in(scorer.info.kinds))
        visitors = groupby(events.iter_rows(named=True), itemgetter("visitor_id"))
        return [scorer.score(rows) for _, rows in visitors]

    times = race(lambda: shop.score(every_event=True), from_the_store, rounds=1)
    yield Comparison("`score --every-event`, 125,094 visitors", "one call per visitor", *times, 10)

    events = shop.shards()[0].events(MODEL_FIELDS).filter(pl.col("kind").is_in(scorer.info.kinds))
    visitors = [
        msgspec.convert(rows.to_dicts(), list[Event]) for rows in events.partition_by("visitor_id")
    ]
    times = race(
        lambda: score_events(scorer, events),
        lambda: [scorer.reply(in_order(visitor)) for visitor in visitors],
        rounds=2,
    )
    job = f"the model alone on one thread, {len(visitors):,} visitors"
    yield Comparison(job, "one call per visitor", *times)
