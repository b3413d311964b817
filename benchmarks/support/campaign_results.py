"""Simulated campaign results, at the return rates of the published example."""

from collections.abc import Mapping

import numpy as np
import polars as pl

# Hours until the mail, and what it recommends: Cross-sell, Social or None.
PUBLISHED_RATES = {
    "1C": 0.74,
    "1S": 0.59,
    "1N": 0.49,
    "2C": 0.59,
    "2S": 0.39,
    "2N": 0.29,
    "3C": 0.19,
    "3S": 0.19,
    "3N": 0.14,
}


def simulate_campaigns(
    rows: int, *, rates: Mapping[str, float] = PUBLISHED_RATES, seed: int = 0
) -> pl.DataFrame:
    """Campaigns are equally likely, and the cart's value has no effect."""
    rng = np.random.default_rng(seed)
    campaign = rng.integers(len(rates), size=rows)
    returned = rng.random(rows) < np.array(list(rates.values()))[campaign]
    return pl.DataFrame(
        {
            "customer": rng.integers(1_000_000, 2_000_000, rows),
            "campaign": pl.Series(list(rates)).gather(campaign),
            "cart_value": rng.integers(20, 321, rows),
            "returned": pl.Series(["N", "Y"]).gather(returned.astype(np.int64)),
        }
    )
