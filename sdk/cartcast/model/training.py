"""`train`: from a shop's events to a checked, exported model version."""

import hashlib
from collections.abc import Callable
from datetime import UTC, datetime
from pkgutil import resolve_name
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, roc_auc_score

from cartcast.model.examples import NOT_KNOWN, Examples, read_examples
from cartcast.model.recipe import Fitted, TrainingData, predict
from cartcast.model.survey import FEWEST_BUYING_SESSIONS, survey
from cartcast.store.shards import Shard
from cartcast.workers import Workers
from cartcast_core.bundle import Bundle, ModelInfo
from cartcast_core.errors import InputError, NotEnoughDataError
from cartcast_export.graph import export_graph

RECIPES = {
    "default": "cartcast.model.default:fit_blend",
    "lstm": "cartcast.model.default:fit_lstm",
    "paper": "cartcast.paper.recipe:fit_paper",
}
HIGH_SHARE, MEDIUM_SHARE = 0.05, 0.15


def train_model(
    shards: list[Shard], *, until: datetime | None, model: str, seed: int, workers: Workers
) -> Bundle:
    """Learn from the events before `until`. Nothing is stored."""
    if model not in RECIPES:
        raise InputError(f"There is no model {model!r}. Choose from {', '.join(RECIPES)}.")
    if not 0 <= seed < 2**31:
        raise InputError(f"The seed {seed} is out of range. Choose one from 0 to 2147483647.")
    data = read_training_data(shards, until, workers)
    recipe: Callable[[TrainingData, int], Fitted] = resolve_name(RECIPES[model])
    return to_bundle(recipe(data, seed), data, shards[0], model=model, seed=seed)


def read_training_data(
    shards: list[Shard], until: datetime | None, workers: Workers
) -> TrainingData:
    found = survey(shards, until, workers)
    examples = read_examples(shards, until, found, workers)
    outcomes = examples.label("purchase")[examples.position == 1]
    if min((outcomes == 1).sum(), (outcomes == 0).sum()) < FEWEST_BUYING_SESSIONS / 2:
        raise NotEnoughDataError(
            f"Only {(outcomes == 1).sum()} sessions show what came before their purchase, and "
            f"{(outcomes == 0).sum()} ended without one. Load all events, not only orders."
        )
    return TrainingData(examples, found)


def to_bundle(fitted: Fitted, data: TrainingData, shard: Shard, *, model: str, seed: int) -> Bundle:
    graph = export_graph(fitted.module, _samples(data.examples))
    validation = data.validation()
    scores = predict(fitted.held_out, validation)
    known = validation[validation.label("purchase") != NOT_KNOWN]
    shares = [1 - HIGH_SHARE - MEDIUM_SHARE, 1 - HIGH_SHARE]
    medium, high = np.quantile(scores[:, 0], shares, weights=known.weight, method="inverted_cdf")
    prior = np.average(scores, axis=0, weights=known.weight * (known.position == 1) + 1e-12)
    funnel = data.survey.funnel
    info = ModelInfo(
        version="",
        model=model,
        calibrated=fitted.calibrated,
        seed=seed,
        first_day=funnel["day"][0],
        last_day=funnel["day"][-1],
        sessions=int(funnel["sessions"].sum()),
        buying_sessions=int(funnel["purchase"].sum()),
        kinds=data.survey.kinds,
        vocabularies=data.survey.vocabularies,
        rules=shard.config.rules,
        prior=tuple(prior.astype(np.float32).tolist()),
        high_from=float(high),
        medium_from=float(medium),
        settings=fitted.settings,
        validation=_quality(scores[:, 0], known, data.validation_start()),
    )
    digest = hashlib.sha256(graph + msgspec.json.encode(info)).hexdigest()
    return Bundle(msgspec.structs.replace(info, version=f"{info.last_day}-{digest[:8]}"), graph)


def _samples(examples: Examples) -> list[NDArray[np.int64]]:
    """A single event, the longest history and streams of many visitors."""
    bounds = examples.visitor_bounds()
    longest = bounds[np.diff(bounds).argmax()]
    return [
        examples.events[start : start + n]
        for start, n in ((0, 1), (0, 2), (0, 17), (longest, 3000), (0, 500))
    ]


def _quality(p_purchase: NDArray[np.float32], known: Examples, start: int) -> dict[str, Any]:
    """Each session counts once, spread evenly over its events."""
    buys = known.label("purchase") == 1
    run = (known.position == 1).cumsum()
    weight = known.weight / np.bincount(run)[run]
    has_both = 0 < buys.sum() < len(buys)
    return {
        "from": datetime.fromtimestamp(start // 1_000_000, UTC).isoformat(),
        "buying_sessions": round(float(weight[buys].sum())),
        "purchase_rate": round(float(np.average(buys, weights=weight)), 5),
        "mean_score": round(float(np.average(p_purchase, weights=weight)), 5),
        **{
            name: round(float(measure(buys, p_purchase, sample_weight=weight)), 4)
            for name, measure in (("auc", roc_auc_score), ("pr_auc", average_precision_score))
            if has_both
        },
    }
