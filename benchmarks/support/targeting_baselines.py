"""The two ways of targeting that the double LSTM paper compares its model with."""

import numpy as np
import polars as pl

RANDOM, STATISTICAL = "random", "statistical"
_NOISE = 0.1


def with_baselines(sessions: pl.DataFrame, *, seed: int = 0) -> pl.DataFrame:
    """Add the chances RANDOM and STATISTICAL, from `earlier_purchases` and `earlier_sessions`."""
    # Not the stream that `target_by_chance` draws from, or it would meet its own numbers.
    rng = np.random.default_rng(seed).spawn(1)[0]
    share = pl.col("earlier_purchases") / pl.col("earlier_sessions").clip(1)
    noise = pl.Series(rng.uniform(-_NOISE, _NOISE, sessions.height))
    return sessions.with_columns(
        pl.Series(RANDOM, rng.random(sessions.height)),
        (share + noise).clip(0, 1).alias(STATISTICAL),
    )
