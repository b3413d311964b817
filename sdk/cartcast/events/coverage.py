"""Coverage: the days that a shop's data holds, those with broken tracking, and where it ends."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from itertools import accumulate, pairwise

import polars as pl

from cartcast.events.sessions import SESSION_FIELDS, STEPS, local_day, session_table
from cartcast.events.shards import Shard
from cartcast.workers import Workers
from cartcast_core.errors import NotEnoughDataError

WEEK = timedelta(days=7)
# A quiet holiday halves a rate; an outage cuts it further, and further than chance could.
OUTAGE_SHARE = 1 / 3
OUTAGE_CHANCE = 1e-4
# With cookies, a tenth of a shop's sessions or more are returns.
FEWEST_RETURNS = 0.01
_ENOUGH_SESSIONS = 200
_STRAY_SHARE, _STRAY_GAP = 0.05, timedelta(days=30)


@dataclass(frozen=True)
class Coverage:
    """
    Attributes:
        end: The end of the data: the last activity of any visitor.
        funnel: For each `day` on which any began, the `sessions` and how many reached each step.
        outages: The `day` and `kind` of each step that was seen far less than expected.
        stray_days: Days that lie apart at either end, with next to no sessions. Those come from
            wrong clocks, and count for nothing here.
        sees_returns: Visitors keep their id from one day to the next. Without cookies they don't.
    """

    timezone: str
    end: datetime
    funnel: pl.DataFrame
    outages: pl.DataFrame
    stray_days: Sequence[date] = ()
    sees_returns: bool = True

    @property
    def days(self) -> list[date]:
        return self.funnel["day"].to_list()

    @property
    def missing_days(self) -> list[date]:
        gaps = pairwise(self.days)
        return [day + timedelta(n) for day, later in gaps for n in range(1, (later - day).days)]

    def total(self, column: str) -> int:
        return int(self.funnel[column].sum())

    def outage_days(self) -> dict[str, list[date]]:
        return dict(self.outages.group_by("kind", maintain_order=True).agg("day").rows())

    def tracks(self, time: pl.Expr, *kinds: str) -> pl.Expr:
        """The data holds this time, and these steps were being tracked."""
        broken = self.outages.filter(pl.col("kind").is_in(kinds))
        whole = self.funnel.join(broken, on="day", how="anti")["day"]
        return (time <= self.end) & local_day(time, self.timezone).is_in(whole.implode())

    def tracks_week(self, start: pl.Expr) -> pl.Expr:
        """Any purchase of the next seven days would be in the data."""
        later = (start + timedelta(days=n + 1) for n in range(WEEK.days))
        return pl.all_horizontal(self.tracks(time, "purchase") for time in later)


def read_coverage(shards: Sequence[Shard], workers: Workers) -> Coverage:
    parts = workers.map(_shard_days, shards, "Counting sessions")
    return add_up(parts, shards[0].config.timezone)


def _shard_days(shard: Shard) -> pl.DataFrame:
    return count_days(shard.events(SESSION_FIELDS), shard.config.timezone)


def count_days(events: pl.DataFrame, timezone: str) -> pl.DataFrame:
    """One shard's part of the coverage, from its SESSION_FIELDS."""
    sessions = session_table(events, "start", "last_seen", *STEPS).drop_nulls("start")
    sessions = sessions.with_columns(day=local_day(pl.col("start"), timezone))
    # A cookieless id can outlast midnight, and so only a later day is a return.
    is_back = pl.col("start") - pl.min("start").over("visitor_id") > timedelta(days=1)
    return (
        sessions.with_columns(returns=is_back)
        .group_by("day")
        .agg(pl.len().alias("sessions"), pl.sum(*STEPS, "returns"), pl.max("last_seen"))
    )


def add_up(parts: Iterable[pl.DataFrame], timezone: str, *, or_empty: bool = False) -> Coverage:
    """From each shard's `count_days`."""
    days = pl.concat(parts)
    if days.is_empty() and not or_empty:
        raise NotEnoughDataError(
            "No events are left. Choose a later day, or loosen the filters in shop.toml."
        )
    days = days.group_by("day").agg(pl.exclude("last_seen").sum(), pl.max("last_seen")).sort("day")
    stray = _stray_days(days["day"].to_list(), days["sessions"].to_list())
    days = days.filter(~pl.col("day").is_in(pl.Series(stray, dtype=pl.Date).implode()))
    end = days.select(pl.max("last_seen")).item() or datetime.fromtimestamp(0, UTC)
    funnel = days.drop("last_seen", "returns")
    # Nobody can be back on the first two days.
    later = int(days["sessions"].slice(2).sum())
    sees_returns = later < _ENOUGH_SESSIONS or days["returns"].sum() > FEWEST_RETURNS * later
    return Coverage(timezone, end, funnel, outages(funnel), stray, sees_returns)


def _stray_days(days: list[date], sessions: list[int]) -> list[date]:
    """Those beyond a long gap, which would have held far more sessions than they do."""
    total = sum(sessions)
    # By session, so that many stray days do not become the usual day.
    ranked = sorted(sessions)
    usual = next(
        (n for n, below in zip(ranked, accumulate(ranked), strict=True) if 2 * below >= total), 0
    )
    stray: set[date] = set()
    for place, (before, (day, later)) in enumerate(
        zip(accumulate(sessions), pairwise(days), strict=False), 1
    ):
        if later - day > _STRAY_GAP and (later - day).days * usual >= _ENOUGH_SESSIONS:
            for beyond, count in ((days[:place], before), (days[place:], total - before)):
                if count <= min(max(2, _STRAY_SHARE * usual * len(beyond)), total / 100):
                    stray.update(beyond)
    return sorted(stray)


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
