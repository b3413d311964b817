"""`compare`: every model and the one-line rule, judged on the same unseen days."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl

from cartcast.days import Day, day_start, parse_day
from cartcast.evaluation import periods
from cartcast.evaluation.compare_results import LAUNCH_DAY, Comparison, Contender
from cartcast.evaluation.contenders import Wanted, chosen_models, event_models, with_session_models
from cartcast.evaluation.judging import close_up, judge
from cartcast.evaluation.kept import keep, live_model, state_of
from cartcast.evaluation.metrics import estimates
from cartcast.evaluation.moments import MOMENT_COLUMNS, MOMENTS, RULE, START, shop_moments
from cartcast.evaluation.outside_scores import at_moments, read_scores
from cartcast.evaluation.shap import BlendTrees
from cartcast.evaluation.verdict import verdict
from cartcast.events.coverage import read_coverage
from cartcast.folder import ShopFolder
from cartcast.workers import Workers
from cartcast_core.errors import InputError


def compare_models(
    shop: ShopFolder,
    since: Day | None,
    wanted: Wanted,
    scores: Mapping[str, Any] | None,
    dask: str | None,
) -> Comparison:
    test_from, workers = None if since is None else parse_day(since), Workers(dask)
    live_kind, timezone = live_model(shop), shop.config.timezone
    chosen, at_start = chosen_models(wanted, live_kind)
    outside = {name: read_scores(name, table, timezone) for name, table in (scores or {}).items()}
    _check_names([*chosen, *at_start, *outside])
    state, shards, versions = state_of(shop), shop.shards(), shop.versions
    coverage = read_coverage(shards, workers)
    funnel, live = coverage.funnel, versions.live()
    if test_from is None:
        twin = versions.twin(live.version) if live else None
        seen_until = [one.last_day for one in (live, twin.info if twin else None) if one]
        test_from = periods.first_test_day(funnel, *seen_until)
    periods.check_test_days(funnel, test_from)
    tuning = day_start(periods.first_threshold_day(funnel, test_from), timezone)
    start = day_start(test_from, timezone)

    bundles, failures = event_models(chosen, shards, versions, test_from, workers)
    if "default" in failures or (failures and not (bundles or at_start or outside)):
        raise next(iter(failures.values()))
    alone = {LAUNCH_DAY: bundles["default"]} if "default" in bundles else {}
    rows = shop_moments(shards, bundles, coverage, workers, start=tuning, without_history=alone)
    rows, thresholds = with_session_models(rows, at_start, shards, coverage, start, workers)
    rows = rows.with_columns(at_moments(rows, *named, start) for named in outside.items())

    infos = {name: bundle.info for name, bundle in (bundles | alone).items()}
    every_event = sorted([*infos, *outside], key=lambda name: name not in ("default", *alone))
    test, earlier = rows.filter(pl.col("time") >= start), rows.filter(pl.col("time") < start)
    judging = (judge(moment, test, earlier, every_event, thresholds) for moment in MOMENTS)
    if not (judged := list(filter(None, judging))):
        raise periods.too_few(test_from, int(test.filter(moment=START)["bought"].sum()))

    models = []
    for name in dict.fromkeys(name for _, aucs in judged for name in aucs):
        pairs = np.mean([(aucs[name], aucs[RULE]) for _, aucs in judged if name in aucs], axis=0)
        means = estimates({"auc": pairs[0], "auc_over_rule": pairs[0] - pairs[1]})
        info = infos.get(name)
        stored = info.version if info and info.version in versions.names() else None
        last_day = test_from - timedelta(1) if name in at_start else None
        models.append(Contender(name, stored, info.last_day if info else last_day, **means))
    moments = [moment for moment, _ in judged]
    subject = live_kind if live_kind in bundles else models[0].name
    detail = close_up(subject, moments, test)
    comparison = Comparison(
        test_from,
        funnel["day"][-1],
        verdict(models, moments, detail, live.version if live else None),
        models,
        moments,
        detail,
        BlendTrees(bundles["default"], shards, workers).drivers() if alone else [],
        [f"{name} is left out. {error}" for name, error in failures.items()]
        + [f"{name} was scored elsewhere: check that it saw no test day." for name in outside],
    )
    keep(shop, state, comparison)
    return comparison


def _check_names(names: list[str]) -> None:
    if not names:
        raise InputError("There is nothing to compare. Name a model, or pass `scores`.")
    for name in names:
        if names.count(name) > 1 or name in (*MOMENT_COLUMNS, LAUNCH_DAY):
            raise InputError(f"The name {name!r} is taken in a comparison. Choose another.")
