"""What the published model learns to predict."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

Attribution = Literal["linear", "time decay"]
# What a session's weight is multiplied by with each later session.
_DECAY = {"linear": 1.0, "time decay": 0.5}


def attribute(
    paths: ArrayLike, is_first: ArrayLike, attribution: Attribution
) -> NDArray[np.float64]:
    """For each session, the weighted share of its visitor's sessions so far that took each path.

    Args:
        paths: A row for each session, with 1 for the path it took. Visitors lie end to end.
        is_first: Marks each visitor's first session.
    """
    sums = np.array(paths, dtype=float)
    weights = np.ones((len(sums), 1))
    goes_on = np.append(~np.asarray(is_first, bool), False)
    rows = np.flatnonzero(is_first)
    while len(rows := rows[goes_on[rows + 1]] + 1):
        sums[rows] += _DECAY[attribution] * sums[rows - 1]
        weights[rows] += _DECAY[attribution] * weights[rows - 1]
    return np.asarray(sums / weights)
