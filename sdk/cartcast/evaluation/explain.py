"""`explain`: what drives the scores overall, and why one visitor has theirs."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from msgspec.structs import replace

from cartcast.baselines.classifiers import SEED, SESSION_MODELS, slug
from cartcast.baselines.starts import read_starts, settled_before
from cartcast.days import Day
from cartcast.evaluation.explain_results import (
    EventEffect,
    OverallExplanation,
    Reason,
    SessionShap,
    VisitorExplanation,
)
from cartcast.evaluation.input_names import CHOICES, readable
from cartcast.evaluation.shap import BASE, IS_OPEN, BlendTrees, StartTrees, TreeModel
from cartcast.events.coverage import read_coverage
from cartcast.events.shards import Shard
from cartcast.folder import ShopFolder
from cartcast.ingest.outputs import to_file
from cartcast.model.inputs import MODEL_FIELDS
from cartcast.model.scoring import score_events
from cartcast.versions import Versions
from cartcast.workers import Workers
from cartcast_core.bundle import Bundle
from cartcast_core.errors import InputError
from cartcast_core.schema import SESSION
from cartcast_core.scorer import Scorer

# Each costs one more run over the history, of which only the latest events are weighed.
EXPLAINED_EVENTS, WEIGHED_EVENTS = 100, 1000
EXPLAINED_SESSIONS = 100
_CLOCK = {"hour_sin": "%H:%M", "hour_cos": "%H:%M", "weekday": "%A", "weekend": "%A"}
_START_TREES = {slug(name): name for name in SESSION_MODELS if name.startswith("LightGBM")}


def explain(
    shop: ShopFolder,
    visitor_id: str | None,
    model: str | None,
    version: str | None,
    since: Day | None,
    out: str | Path | None,
) -> OverallExplanation | VisitorExplanation:
    start, shards = shop.start_of(since), shop.shards()
    trees = partial(_tree_model, shop.versions, shards, model, version)
    if visitor_id is None:
        name, found = trees()
        written = (
            to_file(shop, partial(_session_values, found, shards, start), out) if out else None
        )
        return OverallExplanation(name, found.drivers(), written)
    bundle, visitor = (
        shop.versions.read(version),
        shards[0].visitor(str(visitor_id)).even_if_tireless(),
    )
    explained = _explain_events(bundle, visitor)
    if not (model or out or bundle.info.tree_inputs):
        return explained
    name, found = trees()
    if out:
        to_file(shop, partial(_session_values, found, [visitor], start), out)
    return replace(explained, trees=name, sessions=_session_shap(found, visitor, start))


def _explain_events(bundle: Bundle, visitor: Shard) -> VisitorExplanation:
    visitor_id = str(visitor.low)
    events = visitor.events(MODEL_FIELDS)
    if events.is_empty():
        raise InputError(
            f"The shop has no visitor {visitor_id!r}. `cartcast score` lists the ids it has."
        )
    events = events.filter(pl.col("kind").is_in(bundle.info.kinds))
    is_open = events.select(IS_OPEN).to_series()
    if not is_open.any():
        raise InputError(
            f"Visitor {visitor_id!r} has no event that the model reads, other than at a purchase, "
            "so there is no score to explain. Choose another visitor."
        )
    history = events.head(is_open.arg_true()[-1] + 1)
    effects, band = _effects(Scorer(bundle), history, visitor.config.timezone)
    purchases = events.filter(kind="purchase", session_id=history["session_id"][-1])
    then_bought, version = not purchases.is_empty(), bundle.info.version
    return VisitorExplanation(
        visitor_id, version, effects[-1].p_purchase, band, then_bought, effects
    )


def _tree_model(
    versions: Versions, shards: list[Shard], model: str | None, version: str | None
) -> tuple[str, TreeModel]:
    workers = Workers()
    if model is None or slug(model) == "default":
        bundle = versions.read(version)
        return bundle.info.version, BlendTrees(bundle, shards, workers)
    if slug(model) not in _START_TREES:
        raise InputError(
            f"{model!r} has no SHAP values. Choose from default, {', '.join(_START_TREES)}."
        )
    name = _START_TREES[slug(model)]
    coverage = read_coverage(shards, workers)
    sessions = settled_before(read_starts(shards, coverage, workers), coverage.end)
    return name, StartTrees(SESSION_MODELS[name](sessions, SEED), sessions)


def _effects(scorer: Scorer, events: pl.DataFrame, timezone: str) -> tuple[list[EventEffect], str]:
    """For the latest events, and the band after the last."""
    scores = score_events(scorer, events)
    p_purchase = pl.col("p_purchase").cast(pl.Float64)
    shown = (
        scores.with_row_index("row")
        .with_columns(
            p_purchase,
            events["page"],
            pl.col("time").dt.convert_time_zone(timezone),
            change=p_purchase - p_purchase.shift(fill_value=scorer.info.prior[0]),
        )
        .tail(EXPLAINED_EVENTS)
    )
    # Each copy of the history passes for a visitor of its own. The first lacks no event.
    latest = events.with_row_index("place").tail(WEIGHED_EVENTS)
    copies = pl.concat(
        latest.filter(pl.col("place") != row).with_columns(visitor_id=pl.lit(f"{row + 1:09}"))
        for row in [-1, *shown["row"]]
    )
    whole, *without = score_events(scorer, copies, pl.col("visitor_id").is_last_distinct())[
        "p_purchase"
    ]
    shown = shown.with_columns(effect=whole - pl.Series(without or scorer.info.prior[:1]))
    effects = [EventEffect(*row) for row in shown.select(EventEffect.__struct_fields__).rows()]
    return effects, scores["band"][-1]


def _session_values(
    trees: TreeModel, shards: list[Shard], start: datetime | None
) -> Iterator[pl.DataFrame]:
    def values(shard: Shard) -> pl.DataFrame:
        rows, inputs = trees.sessions(shard, start)
        return rows.select(*SESSION, "time").hstack(trees.shap(inputs))

    return Workers().map(values, shards, "Explaining sessions")


def _session_shap(trees: TreeModel, visitor: Shard, start: datetime | None) -> list[SessionShap]:
    rows, inputs = trees.sessions(visitor, start)
    rows, inputs = rows.tail(EXPLAINED_SESSIONS), inputs[-EXPLAINED_SESSIONS:]
    rows = rows.with_columns(pl.col("time").dt.convert_time_zone(visitor.config.timezone))
    usual = trees.background.mean(0)
    sessions = []
    for row, numbers, shap in zip(
        rows.to_dicts(), inputs, trees.shap(inputs).to_dicts(), strict=True
    ):
        values = {
            readable(name): _in_words(name, row, number > mean)
            for name, number, mean in zip(trees.names, numbers, usual, strict=True)
        }
        reasons = [Reason(name, value, shap[name]) for name, value in values.items() if shap[name]]
        reasons.sort(key=lambda reason: -abs(reason.shap))
        sessions.append(SessionShap(row["session_id"], row["time"], shap[BASE], reasons))
    return sessions


def _in_words(name: str, row: dict[str, Any], is_high: bool) -> str:
    if name in _CLOCK:
        return format(row["time"], _CLOCK[name])
    if name in CHOICES:
        text = row.get("page" if name == "section" else name)
        return text if isinstance(text, str) else ""
    return "above average" if is_high else "below average"
