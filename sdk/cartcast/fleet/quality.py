"""One figure for a model's quality on some days."""

import numpy as np
import polars as pl

from cartcast.evidence.metrics import Estimate, estimates, resample

# Weeks differ by a few hundredths of AUC. A fall by this much is a fault in the data.
BROKEN_AUC_DROP = 0.1
# Of each outcome at a moment. With fewer, a bootstrap interval is far too narrow.
FEWEST_SESSIONS = 5


def mean_over_moments(
    moments: pl.DataFrame, scorer: str, *, minus: str | None = None
) -> dict[str, Estimate]:
    """Each measure, or its paired difference from another scorer's. Empty on too few buyers."""
    draws = []
    for _, rows in moments.sort("moment", maintain_order=True).group_by(
        "moment", maintain_order=True
    ):
        bought, visitor = rows["bought"].to_numpy(), rows["visitor_id"]
        if min(bought.sum(), (~bought).sum()) >= FEWEST_SESSIONS:
            ours = resample(bought, rows[scorer].to_numpy(), visitor)
            theirs = resample(bought, rows[minus].to_numpy(), visitor) if minus else {}
            draws.append({name: values - theirs.get(name, 0) for name, values in ours.items()})
    if not draws:
        return {}
    return estimates({name: np.mean([one[name] for one in draws], axis=0) for name in draws[0]})
