"""Bands for audiences, which are used when the visit is over.

The live band says whether this visit will end in a purchase. Afterwards that is known, and the
question is whether the visitor will come back and buy.
"""

from datetime import timedelta

import polars as pl

from cartcast.audiences.ranking import rank_visitors
from cartcast.events.coverage import WEEK
from cartcast.folder import ShopFolder
from cartcast.workers import Workers
from cartcast_core.bundle import HIGH_SHARE, MEDIUM_SHARE

LAPSED = "lapsed"
_BANDS = pl.Enum(["high", "medium", "low", LAPSED, "bought"])


def build_audience(shop: ShopFolder) -> pl.DataFrame:
    """`visitor_id`, `band`, `p_purchase_7d` and `last_seen`, as of the shop's last event."""
    bundle = shop.versions.read()
    bundle.info.require("p_purchase_7d", "an audience")
    visitors, coverage = rank_visitors(bundle, shop.shards(), Workers())
    end, chance = coverage.end, pl.col("p_purchase_7d")
    quiet = max(WEEK, timedelta(days=shop.config.experiment.days_after_purchase))
    has_bought = (end - pl.col("last_purchase") < quiet).fill_null(False)
    ranked = pl.when(~has_bought, end - pl.col("time") <= WEEK).then(chance)
    # Equal chances share a band, so a model that cannot tell visitors apart calls none high.
    place = ranked.rank("max", descending=True) / ranked.count()
    band = (
        pl.when(has_bought)
        .then(pl.lit("bought"))
        .when(place.is_null())
        .then(pl.lit(LAPSED))
        .when(place <= HIGH_SHARE)
        .then(pl.lit("high"))
        .when(place <= HIGH_SHARE + MEDIUM_SHARE)
        .then(pl.lit("medium"))
        .otherwise(pl.lit("low"))
    )
    audience = visitors.select("visitor_id", band.alias("band"), chance, last_seen="time")
    return audience.sort(pl.col("band").cast(_BANDS), maintain_order=True)
