"""The Data API's counts by visitor, session and minute become events."""

import polars as pl

from cartcast_connectors.arrivals import as_attributed
from cartcast_connectors.batch import UTC_TIME
from cartcast_connectors.google.minutes import MINUTE, timed
from cartcast_core.schema import GA4_KINDS, LIST_SEPARATOR, SESSION

ITEM_METRICS = {
    "itemsViewed": "product_view",
    "itemsAddedToCart": "add_to_cart",
    "itemsCheckedOut": "checkout",
    "itemsPurchased": "purchase",
}


def rebuild(
    events: pl.DataFrame,
    orders: pl.DataFrame,
    context: pl.DataFrame,
    items: pl.DataFrame | None,
    timezone: str,
) -> pl.DataFrame:
    """The four reports, with their columns named as event fields."""
    events = events.with_columns(kind=pl.col("name").replace_strict(GA4_KINDS, default="other"))
    if "stamp" in events:
        milliseconds = pl.col("stamp").str.extract(r"^\D*(\d{13})$").cast(pl.Int64)
        events = events.with_columns(stamp=(milliseconds * 1000).cast(UTC_TIME))
    is_purchase = pl.col("kind") == "purchase"
    sent = events.filter(is_purchase).drop("count", "value").unique(MINUTE, maintain_order=True)
    purchases = orders.join(sent, on=MINUTE, nulls_equal=True)
    counts = pl.concat([events.filter(~is_purchase), purchases], how="diagonal").with_columns(
        value=pl.when(pl.col("value") > 0).then(pl.col("value") / pl.col("count")),
        count=pl.col("count").cast(pl.Int64),
    )
    rows = timed(counts, timezone)
    if items is not None:
        rows = _with_products(rows, items)
    # A session has a row for each of its sources and devices; the busiest stands for it.
    busiest = context.sort("count", maintain_order=True).unique(SESSION, keep="last")
    return rows.join(as_attributed(busiest).drop("count"), on=SESSION, how="left")


def _with_products(rows: pl.DataFrame, items: pl.DataFrame) -> pl.DataFrame:
    """An event gets its products only where the minute leaves no doubt about them."""
    keys = [*MINUTE, "kind"]
    acted_on = (
        items.unpivot(list(ITEM_METRICS), index=[*MINUTE, "product"], variable_name="kind")
        .filter(pl.col("value") > 0)
        .with_columns(pl.col("kind").replace(ITEM_METRICS))
        .group_by(keys)
        .agg(pl.col("product").drop_nulls().sort())
    )
    is_one = pl.col("product").list.len() == 1
    is_basket = ~is_one & (pl.len().over(keys) == 1) & (pl.col("kind") != "product_view")
    return rows.join(acted_on, on=keys, how="left").with_columns(
        product_id=pl.when(is_one).then(pl.col("product").list.first()),
        products=pl.when(is_basket).then(pl.col("product").list.join(LIST_SEPARATOR)),
    )
