"""One row per visitor, likeliest buyer of the coming week first."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial

import polars as pl

from cartcast.events.coverage import WEEK, Coverage, add_up, count_days
from cartcast.events.sessions import IS_END, is_from
from cartcast.events.shards import Shard
from cartcast.model.inputs import MODEL_FIELDS
from cartcast.model.scoring import score_events
from cartcast.workers import Workers
from cartcast_core.bundle import Bundle
from cartcast_core.schema import SESSION_TIMEOUT
from cartcast_core.scorer import Scorer

# A return to buy grows less likely with the days away, about as 1 / (days + this).
_EARLY_DAYS = 0.25


def rank_visitors(
    bundle: Bundle, shards: Sequence[Shard], workers: Workers, start: datetime | None = None
) -> tuple[pl.DataFrame, Coverage]:
    """Bring `p_purchase_7d` from each visitor's last event to the end of the data, and sort by it.

    By then most sessions are known to have ended without a purchase, and some long ago.
    """
    scores, counted = zip(
        *workers.map(partial(_last_scores, bundle, start), shards, "Scoring"), strict=True
    )
    coverage = add_up(counted, shards[0].config.timezone)
    idle = (coverage.end - pl.col("time")).clip(timedelta(0))
    days = idle.dt.total_seconds() / 86_400
    now, week = pl.col("p_purchase"), pl.col("p_purchase_7d")
    after_session = (week - now) / (1 - now).clip(1e-6)
    chance = (
        pl.when(coverage.end - pl.col("last_purchase") < WEEK)
        .then(0)
        .when(idle <= SESSION_TIMEOUT)
        .then(week)
        .otherwise(after_session * _returns_in_week(days) / _returns_in_week(pl.lit(0.0)))
    )
    ranked = pl.concat(scores).with_columns(p_purchase_7d=chance.clip(0, 1).cast(pl.Float32))
    order = "p_purchase_7d" if "p_purchase_7d" in bundle.info.outputs else "p_purchase"
    return ranked.sort(
        order, "last_purchase", "visitor_id", descending=[True, False, False]
    ), coverage


def _last_scores(
    bundle: Bundle, start: datetime | None, shard: Shard
) -> tuple[pl.DataFrame, pl.DataFrame]:
    events = shard.events(MODEL_FIELDS)
    is_last = ~IS_END & pl.when(~IS_END).then("visitor_id").is_last_distinct()
    orders = events.filter(kind="purchase").group_by("visitor_id").agg(last_purchase=pl.max("time"))
    scores = score_events(Scorer(bundle), events, is_from(start) & is_last)
    scores = scores.join(orders, on="visitor_id", how="left", maintain_order="left")
    return scores, count_days(events, shard.config.timezone)


def _returns_in_week(days_away: pl.Expr) -> pl.Expr:
    return (WEEK.days / (days_away + _EARLY_DAYS)).log1p()
