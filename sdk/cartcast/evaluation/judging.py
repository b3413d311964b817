"""From the scores at each moment to the figures of a comparison."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
import polars.selectors as cs

from cartcast.evaluation.compare_results import CloseUp, Measures, Moment, ScoreGroup
from cartcast.evaluation.input_names import KNOWN_NAMES
from cartcast.evaluation.leaks import AUC_BEFORE_VISIT, AUC_DURING_VISIT, alarms
from cartcast.evaluation.metrics import estimates, gains, resample
from cartcast.evaluation.moments import KNOWN, RULE, START
from cartcast.evaluation.periods import FEWEST_TEST_BUYERS
from cartcast.stats import Floats, best_threshold

# Early enough to act, and late enough to know something.
_CLOSE_UP_AT = ("page 3", "page 1", START)
# Most buyers have high scores, so the groups narrow toward the top.
_GROUP_EDGES = (0.5, 0.7, 0.8, 0.9, 0.95, 0.99)


def judge(
    moment: str,
    test: pl.DataFrame,
    earlier: pl.DataFrame,
    every_event: Sequence[str],
    at_start: Mapping[str, float],
) -> tuple[Moment, dict[str, Floats]] | None:
    """The results, and each model's draws of AUC. None if the moment has too few sessions.

    Args:
        earlier: The moments of the days that choose the thresholds.
        every_event: The models that score every event.
        at_start: Those that score only a session's start, with their own thresholds.
    """
    thresholds: dict[str, float | None] = dict(at_start) if moment == START else {}
    models = [*every_event, *thresholds]
    test, earlier = test.filter(moment=moment), earlier.filter(moment=moment)
    test = test.drop_nulls(models)
    buyers = int(test["bought"].sum())
    if not models or min(buyers, test.height - buyers) < FEWEST_TEST_BUYERS:
        return None
    for name in (*every_event, RULE):
        bought, score = earlier.select("bought", name).drop_nulls()
        thresholds[name] = best_threshold(bought, score) if bought.any() else None
    draws = {
        name: resample(test["bought"], test[name], test["visitor_id"], threshold=thresholds[name])
        for name in (*models, RULE)
    }
    del draws[RULE]["calibration"]
    results = {
        name: Measures(
            threshold=thresholds[name],
            **estimates(found | {"auc_over_rule": found["auc"] - draws[RULE]["auc"]}),
        )
        for name, found in draws.items()
    }
    from_auc = AUC_BEFORE_VISIT if moment == START else AUC_DURING_VISIT
    raised = alarms(test.select(KNOWN).rename(KNOWN_NAMES), test["bought"], from_auc=from_auc)
    aucs = {name: found["auc"] for name, found in draws.items()}
    return Moment(moment, test.height, buyers, results, raised), aucs


def close_up(model: str, moments: Sequence[Moment], test: pl.DataFrame) -> CloseUp:
    """At the latest early moment that most buyers reach."""
    scored = [moment for moment in moments if model in moment.results]
    reached = {moment.name for moment in scored if moment.buyers > scored[0].buyers / 2}
    moment = next((name for name in _CLOSE_UP_AT if name in reached), scored[0].name)
    rows = test.filter(moment=moment).drop_nulls(model)

    edges = np.quantile(rows[model].to_numpy(), _GROUP_EDGES)
    groups = (
        rows.group_by(pl.Series("group", edges.searchsorted(rows[model].to_numpy())))
        .agg(mean_score=pl.mean(model), sessions=pl.len(), buyers=pl.sum("bought"))
        .sort("group")
        .drop("group")
    )
    numbers = rows.select(KNOWN).select(cs.numeric()).with_columns(rows["bought"])
    varied = [column.rank() for column in numbers if column.n_unique() > 1]
    matrix = np.atleast_2d(np.corrcoef(varied)).round(3).tolist()
    shares = np.linspace(0, 1, 101)
    return CloseUp(
        model,
        moment,
        gains(rows["bought"], rows[model], shares).round(4).tolist(),
        gains(rows["bought"], rows[RULE], shares).round(4).tolist(),
        [ScoreGroup(*row) for row in groups.iter_rows()],
        rows.select(pl.col("revenue").filter("bought").mean()).item(),
        {KNOWN_NAMES.get(c.name, "Bought"): row for c, row in zip(varied, matrix, strict=True)},
    )
