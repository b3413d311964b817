"""`compare`: every model and the one-line rule, judged on the same unseen days."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from cartcast.days import day_start
from cartcast.evidence.comparison import LAUNCH_DAY, Comparison, Model, keep, live_model, state_of
from cartcast.evidence.contenders import chosen_models, event_models, with_session_models
from cartcast.evidence.judging import close_up, judge
from cartcast.evidence.metrics import estimates
from cartcast.evidence.moments import MOMENTS, RULE, START, read_coverage, shop_moments
from cartcast.evidence.periods import (
    FEWEST_TEST_BUYERS,
    buyers_from,
    first_test_day,
    first_threshold_day,
)
from cartcast.evidence.shap import BlendTrees
from cartcast.evidence.verdict import verdict
from cartcast.workers import Workers
from cartcast_core.errors import NotEnoughDataError

if TYPE_CHECKING:
    from cartcast.shop.folder import ShopFolder


def compare_models(
    shop: "ShopFolder", test_from: date | None, wanted: str | Sequence[str] | None, workers: Workers
) -> Comparison:
    live_kind = live_model(shop)
    names = chosen_models(wanted, live_kind)
    state, shards, versions = state_of(shop), shop.shards(), shop.versions
    live = versions.read().info if versions.live_history() else None
    coverage, funnel = read_coverage(shards, workers)
    test_from = test_from or first_test_day(funnel, live.last_day if live else None)
    _check_days(funnel, test_from)
    tuning, start = (
        day_start(day, coverage.timezone)
        for day in (first_threshold_day(funnel, test_from), test_from)
    )

    bundles, failures = event_models(names, shards, versions, test_from, workers)
    if len(failures) == len(names) or "default" in failures:
        raise next(iter(failures.values()))
    alone = {LAUNCH_DAY: bundles["default"]} if "default" in bundles else {}
    rows = shop_moments(shards, bundles, coverage, workers, start=tuning, without_history=alone)
    rows, thresholds = with_session_models(rows, names, shards, coverage, start, workers)

    every_event = sorted([*bundles, *alone], key=lambda name: not name.startswith("default"))
    test, earlier = rows.filter(pl.col("time") >= start), rows.filter(pl.col("time") < start)
    judged = [
        found
        for moment in MOMENTS
        if (found := judge(moment, test, earlier, every_event, thresholds))
    ]
    if not judged:
        raise _too_few(test_from, int(test.filter(moment=START)["bought"].sum()))

    models = []
    for name in dict.fromkeys(name for _, aucs in judged for name in aucs):
        pairs = np.mean([(aucs[name], aucs[RULE]) for _, aucs in judged if name in aucs], axis=0)
        means = estimates({"auc": pairs[0], "auc_over_rule": pairs[0] - pairs[1]})
        info = (bundles | alone)[name].info if name in every_event else None
        stored = info.version if info and info.version in versions.names() else None
        last_day = info.last_day if info else None if name == RULE else test_from - timedelta(1)
        models.append(Model(name, stored, last_day, **means))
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
        [f"{name} is left out. {error}" for name, error in failures.items()],
    )
    keep(shop, state, comparison)
    return comparison


def _check_days(funnel: pl.DataFrame, test_from: date) -> None:
    first, last = funnel["day"][0], funnel["day"][-1]
    if not first < test_from <= last:
        raise NotEnoughDataError(
            f"The shop's events run from {first} to {last}, so testing from {test_from} leaves "
            "nothing to learn from or nothing to test on. Choose a day in between."
        )
    if (buyers := buyers_from(funnel, test_from)) < FEWEST_TEST_BUYERS:
        raise _too_few(test_from, buyers)


def _too_few(test_from: date, buyers: int) -> NotEnoughDataError:
    return NotEnoughDataError(
        f"A test needs {FEWEST_TEST_BUYERS} sessions with a purchase and as many without, and "
        f"from {test_from} on {buyers} have a purchase. Test from an earlier day, or load more."
    )
