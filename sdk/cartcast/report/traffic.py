"""A shop's funnel, and its conversion by channel, device and week."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import polars as pl

from cartcast import health
from cartcast.insights.intervals import rate_interval
from cartcast.store.reading import SESSION
from cartcast.store.shards import Shard
from cartcast.workers import Workers
from cartcast_core.event import STAGES

STEP_NAMES = {
    "sessions": "Sessions",
    "product_view": "Viewed a product",
    "add_to_cart": "Added to the cart",
    "checkout": "Began the checkout",
    "purchase": "Bought",
}
MOST_ROWS, MOST_WEEKS = 8, 26
_FIELDS = (*health.FUNNEL_COLUMNS, "stages", "value", "source", "medium", "device")


@dataclass(frozen=True)
class Conversion:
    label: str
    sessions: int
    buyers: int

    @property
    def rate(self) -> float:
        return self.buyers / self.sessions

    @property
    def interval(self) -> tuple[float, float]:
        return rate_interval(self.buyers, self.sessions)


@dataclass(frozen=True)
class Traffic:
    """`funnel` counts sessions, and leaves out the steps that the data never shows."""

    first_day: date
    last_day: date
    revenue: float
    funnel: dict[str, int]
    channels: list[Conversion]
    devices: list[Conversion]
    weeks: list[Conversion]
    outages: dict[str, list[date]]


def read_traffic(shards: Sequence[Shard], workers: Workers) -> Traffic:
    parts, funnels = zip(*workers.map(_count, shards, "Counting sessions"), strict=True)
    counts = pl.concat(parts)
    totals = counts.select(pl.sum(*STEP_NAMES, "revenue")).row(0, named=True)
    weeks = _totals(counts, pl.col("day").dt.truncate("1w")).sort("label").tail(MOST_WEEKS)
    outages = health.outages(health.add_up(funnels)).group_by("kind", maintain_order=True)
    return Traffic(
        **counts.select(first_day=pl.min("day"), last_day=pl.max("day")).row(0, named=True),
        revenue=totals["revenue"],
        funnel={
            name: totals[step]
            for step, name in STEP_NAMES.items()
            if totals[step] or step not in STAGES
        },
        channels=_largest(counts, "channel"),
        devices=_largest(counts, "device"),
        weeks=[Conversion(str(monday), *rest) for monday, *rest in weeks.rows()],
        outages=dict(outages.agg("day").rows()),
    )


def _count(shard: Shard) -> tuple[pl.DataFrame, pl.DataFrame]:
    events, kind, timezone = shard.events(_FIELDS), pl.col("kind"), shard.config.timezone
    sessions = events.group_by(SESSION).agg(
        *(
            ((kind == step) | pl.col("stages").str.contains(step)).any().alias(step)
            for step in (*STAGES, "purchase")
        ),
        pl.col("source", "medium", "device").first(ignore_nulls=True),
        pl.min("time"),
        revenue=pl.when(kind == "purchase").then("value").sum(),
    )
    channel = pl.concat_str("source", "medium", separator=" / ", ignore_nulls=True)
    counts = sessions.group_by(
        "device", channel=channel, day=pl.col("time").dt.convert_time_zone(timezone).dt.date()
    ).agg(pl.sum(*STAGES, "purchase", "revenue"), sessions=pl.len())
    return counts, health.daily_funnel(events, timezone)


def _totals(counts: pl.DataFrame, label: pl.Expr) -> pl.DataFrame:
    return counts.group_by(label=label).agg(pl.sum("sessions", "purchase"))


def _largest(counts: pl.DataFrame, column: str) -> list[Conversion]:
    """Empty if the data lacks the column."""
    label = pl.col(column).replace("", None)
    if not counts.select(label.count()).item():
        return []
    totals = _totals(counts, label.fill_null("Not known"))
    rows = totals.sort("sessions", "label", descending=[True, False]).rows()
    if len(rows) > MOST_ROWS:
        _, sessions, buyers = zip(*rows[MOST_ROWS - 1 :], strict=True)
        rows[MOST_ROWS - 1 :] = [(f"{len(sessions):,} others", sum(sessions), sum(buyers))]
    return [Conversion(*row) for row in rows]
