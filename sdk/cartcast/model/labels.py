"""What came after each event, and whether the data can be trusted to say so."""

import polars as pl

from cartcast.events.coverage import WEEK, Coverage
from cartcast.events.sessions import IS_END, IS_PURCHASE, before_purchase, session_table, shows
from cartcast_core.bundle import PATHS
from cartcast_core.schema import SESSION, STAGES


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
    given, events = events.columns, events.with_row_index("row")
    sessions = session_table(
        events,
        *("bought_at", "over_at"),
        **{f"last_{stage}": pl.when(shows(stage)).then(row).max() for stage in STAGES},
        first_row=row.min(),
        last_row=pl.when(~IS_END).then(row).max(),
        all_hits=pl.max_horizontal(pl.max("hits"), pl.max("page_views"), 0),
    )
    events = events.join(sessions, on=SESSION, how="left", maintain_order="left").with_columns(
        next_purchase=pl.when(IS_PURCHASE).then(time).backward_fill(),
        next_buyer=pl.when(IS_PURCHASE).then("visitor_id").backward_fill(),
    )

    buys = pl.col("bought_at").is_not_null()
    is_over = coverage.tracks(pl.col("over_at"), "purchase")
    is_known = (
        ~IS_END
        & coverage.tracks(time, "purchase")
        & pl.when(buys).then(before_purchase(pl.col("bought_at"))).otherwise(is_over)
    )
    reaches = [pl.col(f"last_{stage}").is_not_null().cast(pl.Int8) for stage in STAGES]
    steps = reaches[0] + 2 * reaches[1] + 4 * reaches[2]
    paths = {bits: path_of(bool(bits & 1), bool(bits & 2), bool(bits & 4)) for bits in range(8)}
    buys_later = (pl.col("next_buyer") == pl.col("visitor_id")) & (
        pl.col("next_purchase") <= time + WEEK
    )
    labels = {
        "purchase": buys,
        "leave": pl.when(coverage.tracks(time, "page_view")).then(
            (row == pl.col("last_row")) & (pl.col("all_hits") <= 1)
        ),
        "later_purchase": pl.when(~buys, coverage.tracks_week(time), coverage.sees_returns).then(
            buys_later.fill_null(False)
        ),
        **{
            stage: pl.when(coverage.tracks(time, stage)).then(
                (pl.col(f"last_{stage}") > row).fill_null(False)
            )
            for stage in STAGES
        },
        "path": pl.when(~buys, coverage.tracks(time, *STAGES)).then(steps.replace_strict(paths)),
    }
    return events.select(
        pl.col(given),
        *(pl.when(is_known).then(label).alias(name) for name, label in labels.items()),
        position=row - pl.col("first_row") + 1,
    )
