"""Offer records and orders become one row per visitor, from their first qualification on."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl

from cartcast.config import ShopConfig
from cartcast.events.coverage import Coverage, add_up, count_days
from cartcast.events.sessions import SESSION_FIELDS, local_day
from cartcast.events.shards import Shard
from cartcast.offers.money import before_discount, order_profit, paid
from cartcast.workers import Workers
from cartcast_core.schema import OWN_RECORD
from cartcast_functions.offers import RECORD_PATTERN


@dataclass(frozen=True)
class OfferHistory:
    """
    Attributes:
        records: `visitor_id`, `time`, `arm` and `offer`, each visitor's in time order.
        orders: `visitor_id`, `time` and `value`.
        end: The end of the data.
    """

    records: pl.DataFrame
    orders: pl.DataFrame
    end: datetime


def read_offer_history(shards: Sequence[Shard], workers: Workers) -> tuple[OfferHistory, Coverage]:
    records, orders, days = zip(*workers.map(_read, shards, "Reading events"), strict=True)
    coverage = add_up(days, shards[0].config.timezone)
    return OfferHistory(pl.concat(records), pl.concat(orders), coverage.end), coverage


def _read(shard: Shard) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    events = shard.events([*SESSION_FIELDS, "event_action", "value"])
    record = pl.coalesce(
        pl.when(pl.col(field).str.starts_with(OWN_RECORD)).then(field)
        for field in ("event_action", "name")
    )
    records = events.select("visitor_id", "time", record=record).drop_nulls()
    return (
        records.with_columns(pl.col("record").str.extract_groups(RECORD_PATTERN))
        .unnest("record")
        .drop_nulls(),
        events.filter(kind="purchase").select("visitor_id", "time", "value"),
        count_days(events, shard.config.timezone),
    )


def visitor_outcomes(history: OfferHistory, config: ShopConfig) -> pl.DataFrame:
    """A row for each visitor with a record outside shadow mode.

    `day`, `offer` and `is_offered` are those of the first record. `orders`, `revenue` and `profit`
    cover the window that starts there, and are final once `is_closed`. A visitor stays in their
    first arm: only those who come back can cross, so dropping them would drop likely buyers.
    """
    window = timedelta(days=config.experiment.window_days)
    time, start = pl.col("time"), pl.col("start")
    in_window = time.is_between(start, start + window, closed="left")
    records = history.records.filter(pl.col("arm") != "shadow")
    records = records.with_columns(start=time.min().over("visitor_id")).filter(in_window)
    costs = {offer.name: offer.cost_per_contact for offer in config.offers}
    cost = pl.col("offer").replace_strict(costs, default=0.0, return_dtype=pl.Float64)
    is_shown = pl.col("arm") == "offer"
    visitors = records.group_by("visitor_id").agg(
        pl.first("start", "offer"),
        is_offered=is_shown.first(),
        in_both_arms=pl.n_unique("arm") > 1,
        contact_cost=(cost * is_shown).sum(),
    )
    orders = history.orders.join(visitors.select("visitor_id", "start"), on="visitor_id")
    totals = (
        _priced(orders.filter(in_window), records.filter(is_shown), config)
        .group_by("visitor_id")
        .agg(pl.sum("revenue", "profit", "unvalued"), orders=pl.len().cast(pl.Float64))
    )
    return (
        visitors.join(totals, on="visitor_id", how="left")
        .fill_null(0)
        .with_columns(
            profit=pl.col("profit") - pl.col("contact_cost"),
            day=local_day(start, config.timezone),
            is_closed=start + window <= history.end,
        )
        .sort("visitor_id")
    )


def _priced(orders: pl.DataFrame, shown: pl.DataFrame, config: ShopConfig) -> pl.DataFrame:
    """Analytics does not say who used a code, so an order bears the costliest offer before it."""
    settings = config.experiment
    margin = settings.margin or 1.0
    value = pl.col("value")
    orders = orders.with_columns(
        value.fill_null(value.mean()).fill_null(0), unvalued=value.is_null()
    ).with_row_index("order")
    after_offer = orders.join(shown.select("visitor_id", "offer", shown_at="time"), on="visitor_id")
    after_offer = after_offer.filter(pl.col("shown_at") <= pl.col("time"))
    kept = ["order", "visitor_id", "unvalued"]
    prices = [orders.select(*kept, revenue=value, profit=value * margin, has_offer=False)]
    for offer in config.offers:
        full_price = value if settings.values_before_discount else before_discount(offer, value)
        prices.append(
            after_offer.filter(offer=offer.name).select(
                *kept,
                revenue=paid(offer, full_price),
                profit=order_profit(offer, full_price, margin),
                has_offer=True,
            )
        )
    return pl.concat(prices).sort(~pl.col("has_offer"), "profit").unique("order", keep="first")
