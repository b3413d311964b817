"""The chance that a cart's owner buys within a week unprompted, from the shop's earlier carts."""

from datetime import timedelta

import numpy as np
import polars as pl
from scipy.special import expit

from cartcast.events.coverage import WEEK, Coverage
from cartcast.stats import Floats, fit_logistic

FEWEST_CARTS = 30

_FACTS = ("reached_checkout", "bought_before", "returning", "untouched")
# Each earlier cart is looked at after these hours, for as long as its owner stayed away.
_IDLE_HOURS = (0.5, 2, 6, 24, 72, 168, 336, 720, 2160)
# Seasons change, so an outcome counts half for every two weeks of its age.
_HALF_LIFE = timedelta(days=14)


def return_chance(pauses: pl.DataFrame, carts: pl.DataFrame, coverage: Coverage) -> pl.Series:
    """A chance for each of `carts`; null if too few earlier carts have a known outcome.

    Only looks with a whole week of data after them count. Counting younger ones would take
    "not yet" for "no", or keep the quick buyers alone.
    """
    idle = pl.DataFrame({"idle_hours": pl.Series(_IDLE_HOURS, dtype=pl.Float64, strict=False)})
    look = pl.col("last_seen") + pl.duration(minutes=(pl.col("idle_hours") * 60).cast(int))
    settled_for = pl.lit(coverage.end, pauses.schema["last_seen"]) - (look + WEEK)
    looks = (
        pauses.select(*_FACTS, "last_seen", "back_at", "bought_at")
        .join(idle, how="cross")
        .filter((pl.col("back_at") > look).fill_null(True), settled_for >= timedelta(0))
        .with_columns(
            look=look,
            weight=0.5 ** (settled_for / _HALF_LIFE),
            bought=(pl.col("bought_at") <= look + WEEK).fill_null(False),
        )
    )
    if not _are_enough(looks):
        return pl.repeat(None, carts.height, dtype=pl.Float64, eager=True)
    # A small shop has silent days of its own, and then must do with the weeks that it has.
    if _are_enough(whole_weeks := looks.filter(coverage.tracks_week(pl.col("look")))):
        looks = whole_weeks
    weight = pl.col("weight") / pl.col("weight").mean()
    cells = (
        looks.with_columns(weight)
        .group_by(*_FACTS, "idle_hours", maintain_order=True)
        .agg(pl.sum("weight"), bought=(pl.col("weight") * pl.col("bought")).sum())
    )
    features, bought, trials = (
        _features(cells),
        cells["bought"].to_numpy(),
        cells["weight"].to_numpy(),
    )
    # All effects but the constant are shrunk towards none.
    spread = [10, *[1] * (features.shape[1] - 1)]
    effects, _ = fit_logistic(features, bought, trials, expected=[0] * len(spread), spread=spread)
    return pl.Series(expit(_features(carts) @ effects)).round(5)


def _are_enough(looks: pl.DataFrame) -> bool:
    return (looks["idle_hours"] == _IDLE_HOURS[0]).sum() >= FEWEST_CARTS


def _features(carts: pl.DataFrame) -> Floats:
    """A constant, the facts, and idle time: one steady slope, and a bend at each look."""
    steps = np.arange(len(_IDLE_HOURS))
    step = np.interp(np.log(carts["idle_hours"].to_numpy()), np.log(_IDLE_HOURS), steps)
    bends = np.clip(step[:, None] - steps[:-1], 0, 1)
    return np.column_stack([np.ones(carts.height), carts.select(_FACTS).to_numpy(), step, bends])
