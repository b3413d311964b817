"""The moments of a session at which models are judged, with what each said and what followed."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import partial

import polars as pl

from cartcast.events import sessions
from cartcast.events.coverage import Coverage
from cartcast.events.sessions import changes
from cartcast.events.shards import Shard
from cartcast.model.inputs import MODEL_FIELDS
from cartcast.model.labels import with_labels
from cartcast.model.scoring import score_events
from cartcast.workers import Workers
from cartcast_core.bundle import Bundle
from cartcast_core.schema import SESSION
from cartcast_core.scorer import Scorer

PAGES = (1, 3, 5, 10)
START, FIRST_CART = "session start", "first cart"
MOMENTS = (START, *(f"page {n}" for n in PAGES), FIRST_CART)

RULE = "rule"
RULE_IN_WORDS = "checkout first, then anyone who ever had a cart, then product viewers, then pages"
# What is known at a moment without any model.
KNOWN = (
    *("pages", "products", "carts", "checkouts", "seconds"),
    *("earlier_sessions", "earlier_pages", "earlier_carts", "earlier_purchases"),
    *("page", "device", "source", "medium"),
)
MOMENT_COLUMNS = (*SESSION, "time", "moment", "bought", "revenue", *KNOWN, RULE)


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
    return moments(shard.events(MODEL_FIELDS), whole, coverage, start=start, without_history=cut)


def moments(
    events: pl.DataFrame,
    scorers: Mapping[str, Scorer],
    coverage: Coverage,
    *,
    start: datetime,
    without_history: Mapping[str, Scorer] | None = None,
) -> pl.DataFrame:
    """A row for each of MOMENTS that a session reached from `start` on, if its outcome is known.

    The columns are MOMENT_COLUMNS, and each scorer's `p_purchase` under its name.

    Args:
        events: MODEL_FIELDS of whole visitors, in the model's order.
        without_history: Scorers that are shown each session alone, as on launch day.
    """
    is_recent = pl.col("visitor_id").filter(pl.col("time") >= start)
    events = events.filter(pl.col("visitor_id").is_in(is_recent.implode()))
    bought = with_labels(events, coverage)["purchase"]
    marked = with_moments(events).with_columns(bought=bought).with_row_index("event")
    is_judged = pl.col("bought").is_not_null() & (pl.col("time") >= start)
    events = marked.with_columns(is_judged=is_judged & pl.any_horizontal(MOMENTS))
    judged = events.filter("is_judged")

    scores = {name: _scores(scorer, events) for name, scorer in scorers.items()}
    if without_history:
        alone = events.filter(pl.col("is_judged").any().over(SESSION))
        alone = alone.sort(SESSION, maintain_order=True)
        alone = alone.with_columns(visitor_id=changes(*SESSION).cum_sum())
        order = alone.filter("is_judged")["event"].arg_sort()
        for name, scorer in without_history.items():
            scores[name] = _scores(scorer, alone)[order]

    return pl.concat(
        judged.with_columns(moment=pl.lit(moment, pl.Enum(MOMENTS)))
        .select(MOMENT_COLUMNS)
        .with_columns(**scores)
        .filter(judged[moment])
        for moment in MOMENTS
    )


def _scores(scorer: Scorer, events: pl.DataFrame) -> pl.Series:
    if not events["is_judged"].any():
        return pl.Series(dtype=pl.Float32)
    read = events.select(*MODEL_FIELDS, "is_judged")
    return score_events(scorer, read, pl.col("is_judged"))["p_purchase"]


def with_moments(events: pl.DataFrame) -> pl.DataFrame:
    """With KNOWN, RULE and a flag for each of MOMENTS."""
    kind, time = pl.col("kind"), pl.col("time")
    is_live = ~sessions.IS_END
    steps = {
        "pages": sessions.IS_PAGE,
        "products": kind == "product_view",
        "carts": kind == "add_to_cart",
        "checkouts": kind == "checkout",
    }
    events = events.with_columns(
        *(step.cum_sum().over(SESSION).alias(name) for name, step in steps.items()),
        (is_live & (pl.int_range(pl.len()) == 0).over(SESSION)).alias(START),
        seconds=(time - time.first().over(SESSION)).dt.total_seconds(),
        revenue=sessions.FACTS["revenue"].over(SESSION),
        ends_instant=is_live & ~(time.eq_missing(time.shift(-1)) & is_live.shift(-1)).over(SESSION),
    )
    events = sessions.with_earlier(events, "sessions", "pages", "carts", "purchases")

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
