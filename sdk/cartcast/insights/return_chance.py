"""The chance that a cart's owner buys within a week unprompted, from the shop's earlier carts."""

from datetime import timedelta

import numpy as np
import polars as pl
from numpy.typing import NDArray

HORIZON = timedelta(days=7)
FEWEST_CARTS = 30

_FACTS = ("reached_checkout", "bought_before", "returning", "untouched")
# Each earlier cart is looked at after these hours, for as long as its owner stayed away.
_IDLE_HOURS = (0.5, 2, 6, 24, 72, 168, 336, 720, 2160)
# Seasons change, so an outcome counts half for every two weeks of its age.
_HALF_LIFE = timedelta(days=14)
_SHRINKAGE = 1.0

Floats = NDArray[np.float64]


def return_chance(pauses: pl.DataFrame, carts: pl.DataFrame, activity: pl.Series) -> pl.Series:
    """A chance for each of `carts`; null if too few earlier carts have a known outcome.

    Only looks with a whole week of data after them count. Counting younger ones would take
    "not yet" for "no", or keep the quick buyers alone. `activity` holds sorted times of events,
    one at least for each hour with any.
    """
    idle = pl.DataFrame({"idle_hours": pl.Series(_IDLE_HOURS, dtype=pl.Float64, strict=False)})
    look = pl.col("last_seen") + pl.duration(minutes=(pl.col("idle_hours") * 60).cast(int))
    settled_for = pl.lit(activity.max(), pauses.schema["last_seen"]) - (look + HORIZON)
    looks = (
        pauses.select(*_FACTS, "last_seen", "back_at", "bought_at")
        .join(idle, how="cross")
        .filter((pl.col("back_at") > look).fill_null(True), settled_for >= timedelta(0))
        .with_columns(
            look=look,
            weight=0.5 ** (settled_for / _HALF_LIFE),
            bought=(pl.col("bought_at") <= look + HORIZON).fill_null(False),
        )
    )
    if not _are_enough(looks):
        return pl.repeat(None, carts.height, dtype=pl.Float64, eager=True)
    # A small shop has silent days of its own, and then must do with the weeks that it has.
    if _are_enough(whole_weeks := looks.filter(~_meets_a_gap(looks["look"], activity))):
        looks = whole_weeks
    weight = pl.col("weight") / pl.col("weight").mean()
    cells = (
        looks.with_columns(weight)
        .group_by(*_FACTS, "idle_hours", maintain_order=True)
        .agg(pl.sum("weight"), bought=(pl.col("weight") * pl.col("bought")).sum())
    )
    effects = _fit(_features(cells), cells["bought"].to_numpy(), cells["weight"].to_numpy())
    return pl.Series(_chance(_features(carts) @ effects)).round(5)


def _are_enough(looks: pl.DataFrame) -> bool:
    return (looks["idle_hours"] == _IDLE_HOURS[0]).sum() >= FEWEST_CARTS


def _meets_a_gap(starts: pl.Series, activity: pl.Series) -> pl.Series:
    """Whether the week from each start lacks a day of data, and with it that day's purchases."""
    is_gap = activity.diff() > timedelta(days=1)
    gap_starts, gap_ends = activity.shift().filter(is_gap), activity.filter(is_gap)
    return gap_starts.search_sorted(starts + HORIZON) > gap_ends.search_sorted(starts)


def _features(carts: pl.DataFrame) -> Floats:
    """A constant, the facts, and idle time: one steady slope, and a bend at each look."""
    steps = np.arange(len(_IDLE_HOURS))
    step = np.interp(np.log(carts["idle_hours"].to_numpy()), np.log(_IDLE_HOURS), steps)
    bends = np.clip(step[:, None] - steps[:-1], 0, 1)
    return np.column_stack([np.ones(carts.height), carts.select(_FACTS).to_numpy(), step, bends])


def _fit(features: Floats, bought: Floats, looks: Floats) -> Floats:
    """Logistic regression by Newton's method, with effects shrunk towards none."""
    shrinkage = np.diag([0.01, *[_SHRINKAGE] * (features.shape[1] - 1)])
    effects = np.zeros(features.shape[1])
    for _ in range(30):
        chance = _chance(features @ effects)
        slope = features.T @ (bought - looks * chance) - shrinkage @ effects
        curvature = (features.T * looks * chance * (1 - chance)) @ features + shrinkage
        effects += np.linalg.solve(curvature, slope)
    return effects


def _chance(log_odds: Floats) -> Floats:
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2)
