"""One row per visitor, likeliest buyer of the coming week first."""

import polars as pl

from cartcast.model.labels import WEEK
from cartcast_core.event import SESSION_TIMEOUT

# A return to buy grows less likely with the days away, about as 1 / (days + this).
_EARLY_DAYS = 0.25


def rank_visitors(last_scores: pl.DataFrame) -> pl.DataFrame:
    """Bring `p_purchase_7d` from each visitor's last event to the end of the data, and sort by it.

    By then most sessions are known to have ended without a purchase, and some long ago.
    """
    idle = pl.max("time") - pl.col("time")
    days = idle.dt.total_seconds() / 86_400
    now, week = pl.col("p_purchase"), pl.col("p_purchase_7d")
    after_session = (week - now) / (1 - now).clip(1e-6)
    chance = (
        pl.when(pl.max("time") - pl.col("last_purchase") < WEEK)
        .then(0)
        .when(idle <= SESSION_TIMEOUT)
        .then(week)
        .otherwise(after_session * _returns_in_week(days) / _returns_in_week(pl.lit(0.0)))
    )
    ranked = last_scores.with_columns(p_purchase_7d=chance.clip(0, 1).cast(pl.Float32))
    return ranked.sort(
        "p_purchase_7d", "last_purchase", "visitor_id", descending=[True, False, False]
    )


def _returns_in_week(days_away: pl.Expr) -> pl.Expr:
    return (WEEK.days / (days_away + _EARLY_DAYS)).log1p()
