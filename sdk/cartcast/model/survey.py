"""A first pass over the shop: which days, kinds and values are there to learn from."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial

import polars as pl

from cartcast import health
from cartcast.model.inputs import MODEL_FIELDS
from cartcast.model.labels import Coverage
from cartcast.store.reading import SESSION
from cartcast.store.shards import Shard
from cartcast.workers import Workers
from cartcast_core.encoding import CONTEXT_FIELDS, VOCABULARIES, terms
from cartcast_core.errors import NotEnoughDataError
from cartcast_core.event import KINDS, PURCHASE_INSTANT

FEWEST_BUYING_SESSIONS = 50
# Rarer values teach noise, and could be one person's.
FEWEST_VISITORS = 30
LARGEST_VOCABULARY = 2000

# No tag knows these. They are read only for a shop with session totals alone, which has no tag.
_NOT_FROM_TAGS = ("campaign", "country")


@dataclass(frozen=True)
class Survey:
    funnel: pl.DataFrame
    coverage: Coverage
    kinds: tuple[str, ...]
    vocabularies: dict[str, list[str]]
    events: int
    events_of_buyers: int


@dataclass(frozen=True)
class _ShardSurvey:
    funnel: pl.DataFrame
    kinds: pl.DataFrame
    values: pl.DataFrame
    end: datetime | None


def events_before(shard: Shard, until: datetime | None) -> pl.DataFrame:
    events = shard.events(MODEL_FIELDS)
    return events if until is None else events.filter(pl.col("time") < until)


def survey(shards: list[Shard], until: datetime | None, workers: Workers) -> Survey:
    parts = list(workers.map(partial(_survey_shard, until), shards, "Surveying events"))
    funnel = health.add_up(part.funnel for part in parts)
    buying = int(funnel["purchase"].sum())
    if buying < FEWEST_BUYING_SESSIONS:
        raise NotEnoughDataError(
            f"Training needs {FEWEST_BUYING_SESSIONS} sessions with a purchase, and the shop has "
            f"{buying}{' before that day' if until else ''}. Load more days; `cartcast check` "
            "shows whether purchases are tracked."
        )
    kinds = pl.concat(part.kinds for part in parts).filter(pl.col("kind") != "other")
    present = set(kinds["kind"])
    values = pl.concat(part.values for part in parts)
    if "page_view" in present:
        values = values.filter(~pl.col("vocabulary").is_in(_NOT_FROM_TAGS))
    outages = health.outages(funnel).select("day", "kind").rows()
    end = max(part.end for part in parts if part.end)
    return Survey(
        funnel=funnel,
        coverage=Coverage(shards[0].config.timezone, end, funnel["day"].to_list(), outages),
        kinds=tuple(kind for kind in KINDS if kind in present),
        vocabularies=_vocabularies(values),
        events=int(kinds["events"].sum()),
        events_of_buyers=int(kinds["of_buyers"].sum()),
    )


def _survey_shard(until: datetime | None, shard: Shard) -> _ShardSurvey:
    events = events_before(shard, until)
    is_purchase = pl.col("kind") == "purchase"
    orders = events.filter(is_purchase).group_by(SESSION).agg(bought_at=pl.min("time"))
    is_buyer = pl.col("visitor_id").is_in(orders["visitor_id"].implode())
    kinds = events.group_by("kind").agg(events=pl.len(), of_buyers=is_buyer.sum())
    taught = (
        events.filter(pl.col("kind") != "other")
        .join(orders, on=SESSION, how="left")
        .filter((pl.col("time") < pl.col("bought_at") - PURCHASE_INSTANT).fill_null(True))
    )
    return _ShardSurvey(
        funnel=health.daily_funnel(events, shard.config.timezone),
        kinds=kinds,
        values=pl.concat(_term_visitors(taught, field) for field in ("page", *CONTEXT_FIELDS)),
        end=events.select(pl.col("time").filter(pl.col("kind") != "session_end").max()).item(),
    )


def _term_visitors(events: pl.DataFrame, field: str) -> pl.DataFrame:
    seen = events.select("visitor_id", text=field).drop_nulls().unique()
    lookup = pl.DataFrame(
        [(text, *term) for text in seen["text"].unique() for term in terms(field, text).items()],
        schema=dict.fromkeys(["text", "vocabulary", "term"], pl.String),
        orient="row",
    )
    return (
        seen.join(lookup, on="text")
        .group_by("vocabulary", "term")
        .agg(visitors=pl.n_unique("visitor_id"))
    )


def _vocabularies(values: pl.DataFrame) -> dict[str, list[str]]:
    common = (
        values.group_by("vocabulary", "term")
        .sum()
        .filter(pl.col("visitors") >= FEWEST_VISITORS)
        .sort("visitors", "term", descending=[True, False])
    )
    return {
        name: common.filter(vocabulary=name)["term"].head(LARGEST_VOCABULARY).to_list()
        for name in VOCABULARIES
    }
