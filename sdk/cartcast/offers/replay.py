"""Who would have qualified for the offers, by the function's own rules, in stored visits."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import polars as pl

from cartcast.events.shards import Shard
from cartcast.model.inputs import MODEL_FIELDS
from cartcast.model.scoring import score_events
from cartcast_connectors.batch import UTC_TIME
from cartcast_core.bundle import Bundle
from cartcast_core.scorer import Scorer
from cartcast_functions.offers import ExperimentSettings, Offer, Progress, qualifying_offer

_RECORD = pl.Schema({"visitor_id": pl.String(), "time": pl.Int64(), "offer": pl.String()})


def replay_shard(
    bundle: Bundle, offers: Sequence[Offer], start: datetime, shard: Shard
) -> pl.DataFrame:
    """The records of offers that start at `start`, with everyone held out, as in fact they were."""
    # A tag asks for a score at neither of these.
    is_sent = ~pl.col("kind").is_in(["other", "session_end"])
    is_active = (pl.col("time") >= start).any().over("visitor_id")
    scores = score_events(Scorer(bundle), shard.events(MODEL_FIELDS), is_sent & is_active)
    scores = scores.select(
        *("visitor_id", "session_id", "kind", "band", "p_purchase", "p_leave"),
        time=pl.col("time").dt.epoch("us"),
        has_started=pl.col("time") >= start,
    )
    found = list(_qualifications(scores, offers, shard.config.experiment))
    records = pl.DataFrame(found, _RECORD, orient="row")
    return records.with_columns(pl.col("time").cast(UTC_TIME), arm=pl.lit("holdout"))


def _qualifications(
    scores: pl.DataFrame, offers: Sequence[Offer], settings: ExperimentSettings
) -> Iterator[tuple[str, int, str]]:
    visitor, visit = None, Progress()
    seen: dict[str, list[float]] = {}
    for row in scores.iter_rows(named=True):
        if row["visitor_id"] != visitor:
            visitor, visit, seen = row["visitor_id"], Progress(), {}
        visit.add(row["time"], row["kind"], row["session_id"])
        if row["has_started"] and (offer := qualifying_offer(offers, settings, visit, row, seen)):
            seen.setdefault(offer.name, []).append(visit.now_ms)
            yield row["visitor_id"], row["time"], offer.name
