"""The session-start models, trained before a day and scored from it on."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from cartcast.baselines.classifiers import FEWEST_OF_A_CLASS, SESSION_MODELS
from cartcast.baselines.starts import settled_before
from cartcast.stats import best_threshold
from cartcast.workers import Workers
from cartcast_core.errors import NotEnoughDataError

# Of the training buyers, the last ones, on whose days the thresholds are chosen.
_VALIDATION_SHARE = 0.2


@dataclass(frozen=True)
class StartScores:
    """
    Attributes:
        sessions: The session table from the first test day on, with a column for each model.
        thresholds: Each model's best for F1 on the last training days, when fitted without them.
    """

    sessions: pl.DataFrame
    thresholds: dict[str, float]


def score_starts(
    sessions: pl.DataFrame,
    start: datetime,
    *,
    names: Sequence[str] = tuple(SESSION_MODELS),
    seed: int = 0,
) -> StartScores:
    """Fit the named SESSION_MODELS on what was known at `start`, and score later sessions."""
    training, test = settled_before(sessions, start), sessions.filter(pl.col("time") >= start)
    bought_in = training.filter("bought")["time"].sort()
    if len(bought_in) < 2 * FEWEST_OF_A_CLASS or test.is_empty():
        raise NotEnoughDataError(
            f"{len(bought_in)} sessions have a purchase before {start:%Y-%m-%d}, and {test.height} "
            "sessions follow. Load more days, or choose another first test day."
        )
    cut = bought_in[int(len(bought_in) * (1 - _VALIDATION_SHARE))]
    earlier, validation = settled_before(training, cut), training.filter(pl.col("time") >= cut)

    def fit(name: str) -> tuple[float, pl.Series]:
        held_out = SESSION_MODELS[name](earlier, seed).predict(validation)
        scores = pl.Series(name, SESSION_MODELS[name](training, seed).predict(test))
        return best_threshold(validation["bought"], held_out), scores

    fitted = Workers().map(fit, names, "Fitting session-start models")
    thresholds, scores = zip(*fitted, strict=True)
    return StartScores(test.with_columns(scores), dict(zip(names, thresholds, strict=True)))
