"""Intervals, thresholds and logistic regression, for every step that needs one."""

from collections.abc import Sequence
from math import hypot, sqrt

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from cartcast_core.errors import InputError

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

_Z = 1.959964


class Estimate(msgspec.Struct, frozen=True):
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**31:
        raise InputError(f"The seed {seed} is out of range. Choose one from 0 to 2147483647.")


def rate_interval(successes: float, trials: float) -> tuple[float, float]:
    """Wilson's score interval."""
    middle = (successes + _Z**2 / 2) / (trials + _Z**2)
    half = _Z * sqrt(successes * (1 - successes / trials) + _Z**2 / 4) / (trials + _Z**2)
    return max(0.0, middle - half), min(1.0, middle + half)


def difference_interval(one: tuple[int, int], other: tuple[int, int]) -> tuple[float, float]:
    """Newcombe's interval for one rate less the other; each is (successes, trials)."""
    rate, base = one[0] / one[1], other[0] / other[1]
    (low, high), (base_low, base_high) = rate_interval(*one), rate_interval(*other)
    return (
        rate - base - hypot(rate - low, base_high - base),
        rate - base + hypot(high - rate, base - base_low),
    )


def best_threshold(bought: ArrayLike, score: ArrayLike) -> float:
    """The least score to call a purchase that gives these rows their highest F1."""
    buys = np.asarray(bought, bool)
    levels, level = np.unique(-np.asarray(score, float), return_inverse=True)
    found, reached = np.bincount(level, buys).cumsum(), np.bincount(level).cumsum()
    return float(-levels[np.argmax(found / (reached + buys.sum()))])


def fit_logistic(
    features: Floats,
    successes: Floats,
    trials: Floats,
    *,
    expected: Sequence[float],
    spread: Sequence[float],
    offset: float = 0,
    bounds: list[tuple[float | None, float | None]] | None = None,
) -> tuple[Floats, float]:
    """Each feature's effect on the log-odds, and the loss with them.

    Before the data, each effect is believed to be `expected`, give or take its `spread`.
    """
    from scipy.optimize import minimize

    def loss(effects: Floats) -> tuple[float, Floats]:
        log_odds = offset + features @ effects
        softplus = np.logaddexp(0, log_odds)
        pull = (effects - expected) / np.square(spread)
        total = (trials * softplus - successes * log_odds).sum() + pull @ (effects - expected) / 2
        return total, (trials * np.exp(log_odds - softplus) - successes) @ features + pull

    found = minimize(loss, expected, jac=True, bounds=bounds)
    return found.x, float(found.fun)
