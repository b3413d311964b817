"""One row per visitor, likeliest buyer first."""

import polars as pl

from cartcast_core.bundle import ModelInfo


def rank_visitors(last_scores: pl.DataFrame, info: ModelInfo) -> pl.DataFrame:
    return last_scores.sort("p_purchase_7d", "visitor_id", descending=[True, False])
