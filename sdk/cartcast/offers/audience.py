"""Bands for audiences, which are used when the visit is over.

The live band says whether this visit will end in a purchase. Afterwards that is known, and the
question is whether the visitor will come back and buy.
"""

from datetime import timedelta
from functools import partial

import polars as pl

from cartcast.model.labels import WEEK
from cartcast.model.scoring import score_shard
from cartcast.shop.folder import ShopFolder
from cartcast.store.shards import Shard
from cartcast.workers import Workers
from cartcast_core.errors import NotEnoughDataError

LAPSED = "lapsed"
_BANDS = pl.Enum(["high", "medium", "low", LAPSED, "bought"])
_HIGH_SHARE, _MEDIUM_SHARE = 0.05, 0.15


def build_audience(shop: ShopFolder) -> pl.DataFrame:
    """`visitor_id`, `band`, `p_return_purchase` and `last_seen`, as of the shop's last event."""
    bundle, shards = shop.versions.read(), shop.shards()
    visitors = pl.concat(Workers().map(_last_activity, shards, "Reading events"))
    if visitors.is_empty():
        raise NotEnoughDataError("The filters in shop.toml leave no events. Loosen them.")
    end = visitors.select(pl.max("last_seen")).item()
    score = partial(score_shard, bundle, start=end - WEEK, every_event=False)
    scores = pl.concat(Workers().map(score, shards, "Scoring"))

    now, in_a_week = pl.col("p_purchase"), pl.col("p_purchase_7d")
    later = ((in_a_week - now) / (1 - now)).fill_nan(0).clip(0, 1)
    quiet = timedelta(days=shop.config.experiment.days_after_purchase)
    has_bought = (pl.col("last_order") > end - quiet) | (pl.col("live_band") == "bought")
    chance = pl.col("p_return_purchase")
    # Equal chances share a band, so a model that cannot tell visitors apart calls none high.
    place = chance.rank("max", descending=True) / chance.count()
    band = (
        pl.when("has_bought")
        .then(pl.lit("bought"))
        .when(chance.is_null())
        .then(pl.lit(LAPSED))
        .when(place <= _HIGH_SHARE)
        .then(pl.lit("high"))
        .when(place <= _HIGH_SHARE + _MEDIUM_SHARE)
        .then(pl.lit("medium"))
        .otherwise(pl.lit("low"))
    )
    return (
        visitors.join(
            scores.select("visitor_id", later=later, live_band="band"), on="visitor_id", how="left"
        )
        .with_columns(has_bought=has_bought.fill_null(False))
        .with_columns(p_return_purchase=pl.when(~pl.col("has_bought")).then("later"))
        .select("visitor_id", band.alias("band"), chance, "last_seen")
        .sort(pl.col("band").cast(_BANDS), -chance, "visitor_id")
    )


def _last_activity(shard: Shard) -> pl.DataFrame:
    events = shard.events(["visitor_id", "time", "kind"]).filter(pl.col("kind") != "session_end")
    order_time = pl.when(pl.col("kind") == "purchase").then("time")
    return events.group_by("visitor_id").agg(last_seen=pl.max("time"), last_order=order_time.max())
