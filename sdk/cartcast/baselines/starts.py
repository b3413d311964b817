"""One row per session, with what was known when it began."""

from collections.abc import Sequence
from datetime import datetime

import polars as pl

from cartcast.events.coverage import Coverage
from cartcast.events.sessions import IS_END, before_purchase, changes, session_table, with_earlier
from cartcast.events.shards import Shard
from cartcast.workers import Workers
from cartcast_core.schema import SESSION

_CONTEXT = ("visit_number", "device", "browser", "source", "medium", "campaign", "country")
_EARLIER = ("sessions", "pages", "hits", "seconds", "purchases")
FIELDS = (*SESSION, "time", "kind", "name", "page_views", "hits", "duration_s", *_CONTEXT)

START_INPUTS = (*_CONTEXT, "weekday")
HISTORY_INPUTS = (*(f"earlier_{total}" for total in _EARLIER), "days_away")


def read_starts(shards: Sequence[Shard], coverage: Coverage, workers: Workers) -> pl.DataFrame:
    """Less the days on which purchases were not tracked."""
    starts = pl.concat(workers.map(_shard_starts, shards, "Reading sessions"))
    return starts.filter(coverage.tracks(pl.col("time"), "purchase"))


def start_table(events: pl.DataFrame, timezone: str) -> pl.DataFrame:
    """From FIELDS of whole visitors, in the model's order.

    Beside the inputs are `time` (the start), `bought`, and `settled`: when `bought` became known.
    A session that opens with its purchase leaves nothing to predict, and has no row.
    """
    time = pl.col("time")
    starts = (
        with_earlier(events, *_EARLIER)
        .filter(pl.struct(SESSION).is_first_distinct() & ~IS_END)
        .with_columns(days_away=pl.when(~changes("visitor_id")).then(time.diff().dt.total_days()))
    )
    return (
        starts.join(
            session_table(events, "bought_at", "over_at"), on=SESSION, maintain_order="left"
        )
        .filter(before_purchase(pl.col("bought_at")))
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


def _shard_starts(shard: Shard) -> pl.DataFrame:
    return start_table(shard.events(FIELDS), shard.config.timezone)
