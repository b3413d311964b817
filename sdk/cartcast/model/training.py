"""From a shop's events to a checked, exported model."""

import hashlib
from collections.abc import Callable
from datetime import UTC, datetime
from pkgutil import resolve_name

import msgspec
import numpy as np
from numpy.typing import NDArray

from cartcast.model.examples import NOT_KNOWN, Examples, read_examples
from cartcast.model.recipe import Fitted, TrainingData, predict
from cartcast.model.survey import FEWEST_BUYING_SESSIONS, survey
from cartcast.store.shards import Shard
from cartcast.workers import Workers
from cartcast_core.bundle import HIGH_SHARE, MEDIUM_SHARE, Bundle, ModelInfo
from cartcast_core.errors import InputError, NotEnoughDataError
from cartcast_export.graph import export_graph

RECIPES = {
    "default": "cartcast.model.default:fit_blend",
    "lstm": "cartcast.model.default:fit_lstm",
    "paper": "cartcast.paper.recipe:fit_paper",
    "paper-standard": "cartcast.paper.recipe:fit_paper_standard",
    "paper-decay": "cartcast.paper.recipe:fit_paper_decay",
    "paper-decay-standard": "cartcast.paper.recipe:fit_paper_decay_standard",
}


def recipe_of(model: str, seed: int) -> Callable[[TrainingData, int], Fitted]:
    if model not in RECIPES:
        raise InputError(f"There is no model {model!r}. Choose from {', '.join(RECIPES)}.")
    if not 0 <= seed < 2**31:
        raise InputError(f"The seed {seed} is out of range. Choose one from 0 to 2147483647.")
    recipe: Callable[[TrainingData, int], Fitted] = resolve_name(RECIPES[model])
    return recipe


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
        validation={
            "from": datetime.fromtimestamp(data.validation_start() // 10**6, UTC).isoformat()
        },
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
