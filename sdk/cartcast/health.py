"""The funnel by day, and the days on which tracking of one of its steps was broken."""

from collections.abc import Iterable

import polars as pl

from cartcast.store.reading import SESSION

STEPS = ("page_view", "product_view", "add_to_cart", "checkout", "purchase")
FUNNEL_COLUMNS = (*SESSION, "time", "kind")

# A quiet holiday halves a rate; an outage cuts it further, and further than chance could.
OUTAGE_SHARE = 1 / 3
OUTAGE_CHANCE = 1e-4


def daily_funnel(events: pl.DataFrame, timezone: str) -> pl.DataFrame:
    """Per day of a session's start: `sessions`, and how many of them reached each step."""
    sessions = (
        events.filter(pl.col("kind") != "session_end")
        .group_by(SESSION)
        .agg(pl.min("time"), *((pl.col("kind") == step).any().alias(step) for step in STEPS))
    )
    day = pl.col("time").dt.convert_time_zone(timezone).dt.date().alias("day")
    return sessions.group_by(day).agg(pl.len().alias("sessions"), pl.col(STEPS).sum())


def add_up(funnels: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """The shop's funnel from its shards'."""
    return pl.concat(funnels).group_by("day").sum().sort("day")


def outages(funnel: pl.DataFrame) -> pl.DataFrame:
    """`day`, `kind`, and the sessions `seen` with that kind against those `expected`."""
    from scipy.special import pdtr

    steps = funnel.unpivot(
        STEPS, index=["day", "sessions"], variable_name="kind", value_name="seen"
    )
    # Only days with the step set its usual rate, so that a long outage does not become the norm.
    tracked = pl.col("seen") > 0
    usual = pl.min_horizontal(
        (pl.col("seen") / pl.col("sessions")).filter(tracked).median(),
        pl.col("seen").sum() / pl.col("sessions").filter(tracked).sum(),
    )
    steps = steps.with_columns(expected=(usual.over("kind") * pl.col("sessions")).fill_nan(0))
    # A small shop has days with no order anyway, so days with none are also judged as one run.
    steps = steps.sort("kind", "day").with_columns(run=pl.struct("kind", tracked).rle_id())
    silent = pl.sum("sessions").over("run")
    rate_elsewhere = pl.sum("seen").over("kind") / (pl.sum("sessions").over("kind") - silent)
    steps = steps.with_columns(in_run=pl.when(~tracked).then(rate_elsewhere * silent).fill_nan(0))
    expected = steps.select(pl.max_horizontal("expected", "in_run")).to_series().fill_null(0)
    chance = pl.Series(pdtr(steps["seen"].to_numpy(), expected.to_numpy()))
    is_out = (pl.col("seen") < OUTAGE_SHARE * expected) & (chance < OUTAGE_CHANCE)
    return steps.filter(is_out).select("day", "kind", "seen", "expected").sort("day", "kind")
