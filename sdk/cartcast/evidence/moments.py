"""The moments of a session at which models are judged, with what each said and what followed."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import partial

import polars as pl

from cartcast import health
from cartcast.model.inputs import MODEL_FIELDS
from cartcast.model.labels import Coverage, with_labels
from cartcast.model.scoring import score_events
from cartcast.store.reading import SESSION, changes
from cartcast.store.shards import Shard
from cartcast.workers import Workers
from cartcast_core.bundle import Bundle
from cartcast_core.scorer import Scorer

PAGES = (1, 3, 5, 10)
START, FIRST_CART = "session start", "first cart"
MOMENTS = (START, *(f"page {n}" for n in PAGES), FIRST_CART)
MOMENT_FIELDS = (*MODEL_FIELDS, "name")

RULE = "rule"
RULE_IN_WORDS = "checkout first, then anyone who ever had a cart, then product viewers, then pages"
# What is known at a moment without any model.
FACTS = (
    *("pages", "products", "carts", "checkouts", "seconds"),
    *("earlier_sessions", "earlier_pages", "earlier_carts", "earlier_purchases"),
    *("page", "device", "source", "medium"),
)


def read_coverage(shards: Sequence[Shard], workers: Workers) -> tuple[Coverage, pl.DataFrame]:
    """Where the shop's data is whole, and its `health.daily_funnel`."""
    funnels, ends = zip(*workers.map(_funnel_and_end, shards, "Counting sessions"), strict=True)
    funnel = health.add_up(funnels)
    outages = health.outages(funnel).select("day", "kind").rows()
    end = max(end for end in ends if end)
    return Coverage(shards[0].config.timezone, end, funnel["day"].to_list(), outages), funnel


def _funnel_and_end(shard: Shard) -> tuple[pl.DataFrame, datetime | None]:
    events = shard.events(health.FUNNEL_COLUMNS).filter(pl.col("kind") != "session_end")
    return health.daily_funnel(events, shard.config.timezone), events.select(pl.max("time")).item()


def shop_moments(
    shards: Sequence[Shard],
    bundles: Mapping[str, Bundle],
    coverage: Coverage,
    workers: Workers,
    *,
    start: datetime,
    without_history: Mapping[str, Bundle] | None = None,
) -> pl.DataFrame:
    """`moments` for a whole shop."""
    read = partial(_shard_moments, bundles, without_history or {}, coverage, start)
    return pl.concat(workers.map(read, shards, "Scoring the test days"))


def _shard_moments(
    bundles: Mapping[str, Bundle],
    without_history: Mapping[str, Bundle],
    coverage: Coverage,
    start: datetime,
    shard: Shard,
) -> pl.DataFrame:
    whole, cut = ({name: Scorer(b) for name, b in of.items()} for of in (bundles, without_history))
    return moments(shard.events(MOMENT_FIELDS), whole, coverage, start=start, without_history=cut)


def moments(
    events: pl.DataFrame,
    scorers: Mapping[str, Scorer],
    coverage: Coverage,
    *,
    start: datetime,
    without_history: Mapping[str, Scorer] | None = None,
) -> pl.DataFrame:
    """A row for each of MOMENTS that a session reached from `start` on, if its outcome is known.

    The columns are `visitor_id`, `session_id`, `time`, `moment`, `bought`, `revenue` (of the
    session), FACTS, RULE, and each scorer's `p_purchase` under its name.

    Args:
        events: MOMENT_FIELDS of whole visitors, in the model's order.
        without_history: Scorers that are shown each session alone, as on launch day.
    """
    is_recent = pl.col("visitor_id").filter(pl.col("time") >= start)
    events = events.filter(pl.col("visitor_id").is_in(is_recent.implode()))
    bought = with_labels(events, coverage)["purchase"]
    marked = with_moments(events).with_columns(bought=bought).with_row_index("event")
    is_judged = pl.col("bought").is_not_null() & (pl.col("time") >= start)
    events = marked.with_columns(is_judged=is_judged & pl.any_horizontal(MOMENTS))
    judged = events.filter("is_judged")

    for name, scorer in scorers.items():
        judged = judged.with_columns(_scores(scorer, events).alias(name))
    if without_history:
        alone = events.filter(pl.col("is_judged").any().over(SESSION))
        alone = alone.sort(SESSION, maintain_order=True)
        alone = alone.with_columns(visitor_id=changes(*SESSION).cum_sum())
        order = alone.filter("is_judged")["event"].arg_sort()
        for name, scorer in without_history.items():
            judged = judged.with_columns(_scores(scorer, alone)[order].alias(name))

    kept = ["bought", "revenue", *FACTS, RULE, *scorers, *(without_history or ())]
    return pl.concat(
        judged.filter(moment).select(
            *SESSION, "time", pl.lit(moment, pl.Enum(MOMENTS)).alias("moment"), *kept
        )
        for moment in MOMENTS
    )


def _scores(scorer: Scorer, events: pl.DataFrame) -> pl.Series:
    if not events["is_judged"].any():
        return pl.Series(dtype=pl.Float32)
    read = events.select(*MODEL_FIELDS, "is_judged")
    return score_events(scorer, read, pl.col("is_judged"))["p_purchase"]


def with_moments(events: pl.DataFrame) -> pl.DataFrame:
    """With FACTS, RULE and a flag for each of MOMENTS."""
    kind, time = pl.col("kind"), pl.col("time")
    is_live = kind != "session_end"
    steps = {
        # A funnel rule may have given a page view another kind.
        "pages": (kind == "page_view") | pl.col("name").eq_missing("page_view"),
        "products": kind == "product_view",
        "carts": kind == "add_to_cart",
        "checkouts": kind == "checkout",
    }
    ended_with_cart = pl.col("stages").str.contains("add_to_cart").fill_null(False)
    totals = {
        "sessions": pl.col(START),
        "pages": steps["pages"] + pl.when(~is_live).then("page_views").fill_null(0),
        "carts": steps["carts"] | ended_with_cart,
        "purchases": kind == "purchase",
    }
    events = events.with_columns(
        *(step.cum_sum().over(SESSION).alias(name) for name, step in steps.items()),
        (is_live & (pl.int_range(pl.len()) == 0).over(SESSION)).alias(START),
        seconds=(time - time.first().over(SESSION)).dt.total_seconds(),
        revenue=pl.when(kind == "purchase").then("value").sum().over(SESSION),
        ends_instant=is_live & ~(time.eq_missing(time.shift(-1)) & is_live.shift(-1)).over(SESSION),
    )
    events = events.with_columns(
        (total.cum_sum() - total).over("visitor_id").alias(f"earlier_{name}")
        for name, total in totals.items()
    ).with_columns(pl.col("^earlier_.*$").first().over(SESSION))

    reached = {f"page {n}": pl.col("pages") >= n for n in PAGES} | {FIRST_CART: pl.col("carts") > 0}
    seen = pl.col("pages") + pl.col("earlier_pages")
    had_cart = pl.col("carts") + pl.col("earlier_carts") > 0
    rule = 4 * (pl.col("checkouts") > 0) + 2 * had_cart + (pl.col("products") > 0)
    # Events of one instant are sent together, so a moment is the last of them.
    at = {moment: is_so & pl.col("ends_instant") for moment, is_so in reached.items()}
    return events.with_columns(
        (rule + seen / (seen + 1)).alias(RULE),
        *((is_so & (is_so.cum_sum().over(SESSION) == 1)).alias(m) for m, is_so in at.items()),
    )
