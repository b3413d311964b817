"""The models of a comparison, none of which has seen the test days."""

import re
from collections.abc import Sequence
from datetime import date, datetime
from functools import cache, partial

import polars as pl

from cartcast.days import day_start
from cartcast.model.labels import Coverage
from cartcast.model.training import RECIPES, read_training_data, recipe_of, to_bundle
from cartcast.model.versions import Versions
from cartcast.paper.classifiers import SESSION_MODELS
from cartcast.paper.sessions import read_sessions
from cartcast.paper.start_scores import score_starts
from cartcast.store.reading import SESSION
from cartcast.store.shards import Shard
from cartcast.workers import Workers
from cartcast_core.bundle import Bundle
from cartcast_core.errors import CartcastError, InputError

MODELS = (*RECIPES, *SESSION_MODELS)
SEED = 0


def slug(name: str) -> str:
    return re.sub(r"[\s_]+", "-", name.strip().lower())


def chosen_models(wanted: str | Sequence[str] | None, live: str) -> list[str]:
    """The MODELS that a list, or a text with commas, names. `session-start` names all of those.

    With no wish it is all, but of the paper's variants only the `live` one.
    """
    if wanted is None:
        return [name for name in MODELS if name == live or not name.startswith("paper-")]
    known = {slug(name): [name] for name in MODELS} | {"session-start": list(SESSION_MODELS)}
    names = (wanted if isinstance(wanted, str) else ",".join(wanted)).split(",")
    for name in names:
        if slug(name) not in known:
            raise InputError(f"There is no model {name!r}. Choose from {', '.join(known)}.")
    return [model for model in MODELS if any(model in known[slug(name)] for name in names)]


def event_models(
    names: Sequence[str], shards: list[Shard], versions: Versions, test_from: date, workers: Workers
) -> tuple[dict[str, Bundle], dict[str, CartcastError]]:
    """Those of `names` that score every event, and why any could not be trained."""
    config = shards[0].config
    live = versions.live_history()[-1:]
    stored = sorted(
        map(versions.read, versions.names()),
        key=lambda bundle: (bundle.info.version in live, bundle.info.last_day),
    )
    unseen = {
        bundle.info.model: bundle
        for bundle in stored
        if bundle.info.last_day < test_from and bundle.info.rules == config.rules
    }
    until = day_start(test_from, config.timezone)
    data = cache(partial(read_training_data, shards, until, workers))
    bundles, failures = {}, {}
    for name in filter(RECIPES.__contains__, names):
        try:
            bundles[name] = unseen.get(name) or to_bundle(
                recipe_of(name, SEED)(data(), SEED), data(), shards[0], model=name, seed=SEED
            )
        except CartcastError as error:
            failures[name] = error
    return bundles, failures


def with_session_models(
    moments: pl.DataFrame,
    names: Sequence[str],
    shards: list[Shard],
    coverage: Coverage,
    start: datetime,
    workers: Workers,
) -> tuple[pl.DataFrame, dict[str, float]]:
    """Adds a column for each of `names` that scores a session's start, and gives its threshold."""
    if not (names := [name for name in names if name in SESSION_MODELS]):
        return moments, {}
    found = score_starts(tracked_sessions(shards, coverage, workers), start, names=names, seed=SEED)
    scores = found.sessions.select(*SESSION, *names)
    return moments.join(scores, on=SESSION, how="left", maintain_order="left"), found.thresholds


def tracked_sessions(shards: list[Shard], coverage: Coverage, workers: Workers) -> pl.DataFrame:
    """The session table, less the days on which purchases were not tracked."""
    return read_sessions(shards, workers).filter(coverage.tracks(pl.col("time"), "purchase"))
