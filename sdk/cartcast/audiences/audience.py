"""`audience`: the table of visitors, cut to what an ad or a mailing needs."""

import polars as pl

from cartcast.audiences.ranking import BANDS, rank_visitors
from cartcast.folder import ShopFolder
from cartcast.workers import Workers


def build_audience(shop: ShopFolder) -> pl.DataFrame:
    visitors = rank_visitors(shop.versions.read(), shop.shards(), Workers())
    audience = visitors.select(
        "visitor_id", "band", "p_purchase_7d", last_seen="time", user_id="user_id"
    )
    return audience.sort(pl.col("band").cast(pl.Enum(BANDS)), maintain_order=True)
