"""What came after each event, and whether the data can be trusted to say so."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime, timedelta

import polars as pl

from cartcast.store.reading import SESSION
from cartcast_core.bundle import PATHS
from cartcast_core.event import PURCHASE_INSTANT, SESSION_TIMEOUT, STAGES

WEEK = timedelta(days=7)

_IS_END = pl.col("kind") == "session_end"


@dataclass(frozen=True)
class Coverage:
    """Where the data is whole: up to `end`, on `days`, but for the days of a step's outage."""

    timezone: str
    end: datetime
    days: Collection[date]
    outages: Collection[tuple[date, str]]

    def tracks(self, time: pl.Expr, *kinds: str) -> pl.Expr:
        broken = {day for day, kind in self.outages if kind in kinds}
        whole = pl.Series(sorted(set(self.days) - broken), dtype=pl.Date)
        day = time.dt.convert_time_zone(self.timezone).dt.date()
        return (time <= self.end) & day.is_in(whole.implode())


def path_of(product: bool, cart: bool, checkout: bool) -> int:
    """The place in PATHS of a session with these steps and no purchase."""
    if not product:
        return PATHS.index("visit")
    names = (("product", "direct_checkout"), ("cart", "cart_checkout"))
    return PATHS.index(names[cart][checkout])


def with_labels(events: pl.DataFrame, coverage: Coverage) -> pl.DataFrame:
    """Events in the model's order, with labels that are null where they are not known.

    `purchase` and each of STAGES: it is still to come in this session. `leave`: no event is.
    `later_purchase`: the session has no purchase, but the next seven days do. `path`: how a
    session with no purchase ends. `position`: the event's place in its session, from 1.
    No event has labels from just before its session's first purchase on.
    """
    time, row = pl.col("time"), pl.col("row")
    is_purchase = pl.col("kind") == "purchase"
    events = events.with_row_index("row").with_columns(
        ((pl.col("kind") == stage) | pl.col("stages").str.contains(stage, literal=True)).alias(
            f"is_{stage}"
        )
        for stage in STAGES
    )
    sessions = events.group_by(SESSION).agg(
        *(pl.when(f"is_{stage}").then(row).max().alias(f"last_{stage}") for stage in STAGES),
        first_row=row.min(),
        last_row=pl.when(~_IS_END).then(row).max(),
        last_time=pl.when(~_IS_END).then(time).max(),
        bought_at=pl.when(is_purchase).then(time).min(),
        all_hits=pl.max_horizontal(pl.max("hits"), pl.max("page_views"), 0),
    )
    events = events.join(sessions, on=SESSION, how="left", maintain_order="left").with_columns(
        next_purchase=pl.when(is_purchase).then(time).backward_fill(),
        next_buyer=pl.when(is_purchase).then("visitor_id").backward_fill(),
    )

    buys = pl.col("bought_at").is_not_null()
    is_over = coverage.tracks(pl.col("last_time") + SESSION_TIMEOUT, "purchase")
    is_known = (
        ~_IS_END
        & coverage.tracks(time, "purchase")
        & pl.when(buys).then(time < pl.col("bought_at") - PURCHASE_INSTANT).otherwise(is_over)
    )
    reaches = [pl.col(f"last_{stage}").is_not_null().cast(pl.Int8) for stage in STAGES]
    steps = reaches[0] + 2 * reaches[1] + 4 * reaches[2]
    paths = {bits: path_of(bool(bits & 1), bool(bits & 2), bool(bits & 4)) for bits in range(8)}
    week_is_known = [coverage.tracks(time + timedelta(days=n), "purchase") for n in range(1, 8)]
    buys_later = (pl.col("next_buyer") == pl.col("visitor_id")) & (
        pl.col("next_purchase") <= time + WEEK
    )
    labels = {
        "purchase": buys,
        "leave": pl.when(coverage.tracks(time, "page_view")).then(
            (row == pl.col("last_row")) & (pl.col("all_hits") <= 1)
        ),
        "later_purchase": pl.when(~buys, *week_is_known).then(buys_later.fill_null(False)),
        **{
            stage: pl.when(coverage.tracks(time, stage)).then(
                (pl.col(f"last_{stage}") > row).fill_null(False)
            )
            for stage in STAGES
        },
        "path": pl.when(~buys, coverage.tracks(time, *STAGES)).then(steps.replace_strict(paths)),
    }
    return events.select(
        pl.exclude("^(is_|last_|next_).*$", "row", "first_row", "bought_at", "all_hits"),
        *(pl.when(is_known).then(label).alias(name) for name, label in labels.items()),
        position=row - pl.col("first_row") + 1,
    )
