"""Accuracy as the double LSTM paper counts it."""

import numpy as np
from numpy.typing import ArrayLike

ACCURACY_BANDS = ((0.5, 2.0), (0.8, 1.25))


def band_accuracy(predicted: ArrayLike, actual: ArrayLike, band: tuple[float, float]) -> float:
    """The share of predictions from `band[0]` to `band[1]` times the actual value.

    Shares and counts give the same answer. Actual values of 0 are left out: their band is empty.
    """
    guess, truth = np.asarray(predicted, float), np.asarray(actual, float)
    ratio = guess[truth > 0] / truth[truth > 0]
    return float(((band[0] <= ratio) & (ratio <= band[1])).mean())
