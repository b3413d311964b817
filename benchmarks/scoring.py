"""Scoring every event of many visitors, beside one call of the same graph for each visitor."""

from collections.abc import Iterator

import msgspec
import numpy as np
import polars as pl

from benchmarks.harness import Comparison, race
from benchmarks.support import shops
from cartcast.model.inputs import MODEL_FIELDS
from cartcast.model.scoring import score_events
from cartcast_core.event import Event
from cartcast_core.timeline import in_order


def run() -> Iterator[Comparison]:
    shop, _ = shops.trained()
    scorer = shop.scorer()
    events = shop.shards()[0].events(MODEL_FIELDS).filter(pl.col("kind").is_in(scorer.info.kinds))
    # The peer's events are split and typed before the clock starts.
    visitors = [
        msgspec.convert(rows.to_dicts(), list[Event]) for rows in events.partition_by("visitor_id")
    ]

    def one_call_each():
        encoded = (scorer.encode(in_order(visitor)) for visitor in visitors)
        return [scorer.run(rows, np.arange(len(rows))) for rows in encoded]

    times = race(lambda: score_events(scorer, events), one_call_each, rounds=2)
    yield Comparison(f"scoring {len(visitors):,} visitors", "one call per visitor", *times, 10)
