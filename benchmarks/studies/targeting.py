"""The targeting experiment with every method scored at page 3, the shop's live model included.

It trains nothing: run `cartcast train --until DAY` and the double_lstm study first.
"""

import sys
from collections.abc import Sequence

import numpy as np
import polars as pl

from benchmarks.studies import print_table, shop_and_test_day
from benchmarks.support.targeting_baselines import RANDOM, STATISTICAL, with_baselines
from cartcast.days import day_start
from cartcast.evaluation.metrics import measure
from cartcast.evaluation.moments import shop_moments
from cartcast.events.coverage import read_coverage
from cartcast.paper.targeting import target_by_chance, target_top
from cartcast.workers import Workers

VERSION_NAMES = {"time decay": "paper-decay", "linear": "paper"}
SHARES = (0.01, 0.05, 0.1, 0.2)
RESAMPLES = 400


def print_targeting(sessions: pl.DataFrame, names: Sequence[str]) -> None:
    buyers, revenue = sessions["bought"].sum(), sessions["revenue"].sum()
    print(f"{sessions.height:,} sessions, {buyers} with a purchase, revenue {revenue:,.0f}\n")
    rows = [
        [
            name,
            f"{found.true_positives:,.1f} ± {found.spread['true_positives']:.1f}",
            f"{found.false_positives:,.0f} ± {found.spread['false_positives']:.0f}",
            f"{found.break_even_cost:.2f} ± {found.spread['break_even_cost']:.2f}",
            f"{measure(sessions['bought'], sessions[name])['auc'].value:.3f}",
        ]
        for name, found in target_by_chance(sessions, names).items()
    ]
    print_table(["method", "true positives", "false positives", "break-even cost", "AUC"], rows)


def equal_numbers(sessions: pl.DataFrame, names: Sequence[str], count: int) -> list[str]:
    """Break-even costs, and the default's over the linear model's, resampled by visitor."""

    def ratio(sample: pl.DataFrame) -> float:
        ours, theirs = target_top(sample, ["default", "linear"], count=count).values()
        return ours.break_even_cost / max(theirs.break_even_cost, 1e-9)

    rng = np.random.default_rng(0)
    visitor, rows = sessions["visitor_id"].rank("dense").to_numpy() - 1, np.arange(sessions.height)
    copies = (rng.poisson(1, visitor.max() + 1)[visitor] for _ in range(RESAMPLES))
    low, high = np.quantile([ratio(sessions[rows.repeat(n)]) for n in copies], [0.025, 0.975])
    found = target_top(sessions, names, count=count).values()
    return [
        f"{count:,} ({count / sessions.height:.1%})",
        *(f"{one.break_even_cost:.2f} ({one.true_positives:.0f})" for one in found),
        f"{ratio(sessions):.2f} ({low:.2f} to {high:.2f})",
    ]


def main() -> None:
    shop, test_from = shop_and_test_day(__doc__)
    saved = {one.info.model: one for one in map(shop.versions.read, shop.versions.names())}
    bundles = {name: saved.get(model) for name, model in VERSION_NAMES.items()}
    bundles["default"] = shop.versions.read()
    for name, bundle in bundles.items():
        if bundle is None or bundle.info.last_day >= test_from:
            sys.exit(f"The shop has no {name} model from before {test_from}. {__doc__}")

    shards, workers = shop.shards(), Workers()
    start = day_start(test_from, shop.config.timezone)
    moments = shop_moments(shards, bundles, read_coverage(shards, workers), workers, start=start)
    sessions = with_baselines(moments.filter(moment="page 3"))
    names = [RANDOM, STATISTICAL, *bundles]
    print_targeting(sessions, names)
    # The first count is the number that the linear model targets by the published rule.
    counts = [sessions["linear"].sum(), *(share * sessions.height for share in SHARES)]
    print_table(
        ["targeted", *names, "default / linear"],
        (equal_numbers(sessions, names, round(count)) for count in counts),
    )


if __name__ == "__main__":
    main()
