"""One row per session, with what was known when it began."""

from collections.abc import Sequence
from datetime import datetime

import polars as pl

from cartcast.store.reading import SESSION, changes
from cartcast.store.shards import Shard
from cartcast.workers import Workers
from cartcast_core.event import PURCHASE_INSTANT, SESSION_TIMEOUT

_CONTEXT = ("visit_number", "device", "browser", "source", "medium", "campaign", "country")
FIELDS = (*SESSION, "time", "kind", "page_views", "hits", "duration_s", *_CONTEXT)

START_INPUTS = (*_CONTEXT, "weekday")
HISTORY_INPUTS = (
    *("earlier_sessions", "earlier_page_views", "earlier_hits", "earlier_seconds"),
    *("earlier_purchases", "days_away"),
)


def read_sessions(shards: Sequence[Shard], workers: Workers) -> pl.DataFrame:
    return pl.concat(workers.map(_shard_sessions, shards, "Reading sessions"))


def session_table(events: pl.DataFrame, timezone: str) -> pl.DataFrame:
    """From FIELDS of whole visitors, in the model's order.

    Beside the inputs are `time` (the start), `bought`, and `settled`: when `bought` became known.
    A session that opens with its purchase leaves nothing to predict, and has no row.
    """
    time, kind = pl.col("time"), pl.col("kind")
    is_end, is_purchase = kind == "session_end", kind == "purchase"
    # Totals stand for the events of a source that has none.
    steps = {
        "earlier_sessions": pl.col("is_first"),
        "earlier_page_views": (kind == "page_view") + pl.col("page_views").fill_null(0),
        "earlier_hits": ~kind.is_in(["session_start", "session_end", "purchase", "other"])
        + pl.col("hits").fill_null(0),
        "earlier_seconds": pl.when(changes(*SESSION) | is_end | is_purchase)
        .then(pl.col("duration_s").fill_null(0))
        .otherwise(time.diff().dt.total_seconds()),
        "earlier_purchases": is_purchase,
    }
    outcomes = events.group_by(SESSION).agg(
        bought_at=pl.when(is_purchase).then(time).min(),
        over_at=pl.when(is_end).then(time).otherwise(time + SESSION_TIMEOUT).max(),
    )
    # Totals run over events, not sessions: an earlier session may still be going on.
    starts = (
        events.with_columns(
            is_first=pl.struct(SESSION).is_first_distinct(), is_new=changes("visitor_id")
        )
        .with_columns(_visitor_total_before(step).alias(name) for name, step in steps.items())
        .filter(pl.col("is_first") & ~is_end)
        .with_columns(days_away=pl.when(~changes("visitor_id")).then(time.diff().dt.total_days()))
    )
    return (
        starts.join(outcomes, on=SESSION, maintain_order="left")
        .filter((time < pl.col("bought_at") - PURCHASE_INSTANT).fill_null(True))
        .with_columns(
            pl.col("days_away").fill_null(-1),
            bought=pl.col("bought_at").is_not_null(),
            settled=pl.coalesce("bought_at", "over_at"),
            weekday=time.dt.convert_time_zone(timezone).dt.weekday(),
        )
        .select(*SESSION, "time", "bought", "settled", *START_INPUTS, *HISTORY_INPUTS)
    )


def settled_before(sessions: pl.DataFrame, until: datetime) -> pl.DataFrame:
    """The sessions that a model trained at `until` may learn from."""
    return sessions.filter(pl.col("settled") < until)


def _shard_sessions(shard: Shard) -> pl.DataFrame:
    return session_table(shard.events(FIELDS), shard.config.timezone)


def _visitor_total_before(step: pl.Expr) -> pl.Expr:
    before = step.cast(pl.Int64).cum_sum().shift(fill_value=0)
    return before - pl.when("is_new").then(before).forward_fill()
