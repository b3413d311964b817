"""`score`: a row for each stored event, or for each visitor."""

from collections.abc import Iterable
from datetime import datetime
from functools import partial

import polars as pl

from cartcast.audiences.ranking import rank_visitors
from cartcast.days import Day
from cartcast.events.sessions import is_from
from cartcast.events.shards import Shard
from cartcast.folder import ShopFolder
from cartcast.model.inputs import MODEL_FIELDS
from cartcast.model.scoring import score_events
from cartcast.workers import Workers
from cartcast_core.bundle import Bundle
from cartcast_core.scorer import Scorer


def score(
    shop: ShopFolder, every_event: bool, since: Day | None, version: str | None, dask: str | None
) -> Iterable[pl.DataFrame]:
    start, bundle, workers = shop.start_of(since), shop.versions.read(version), Workers(dask)
    if every_event:
        return workers.map(partial(_score_shard, bundle, start), shop.shards(), "Scoring")
    return [rank_visitors(bundle, shop.shards(), workers).filter(is_from(start))]


def _score_shard(bundle: Bundle, start: datetime | None, shard: Shard) -> pl.DataFrame:
    return score_events(Scorer(bundle), shard.events(MODEL_FIELDS), is_from(start))
