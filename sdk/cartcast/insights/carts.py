"""Abandoned carts: one row for each person who has left one."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

import polars as pl

from cartcast.insights.cart_history import replay
from cartcast.insights.return_chance import return_chance
from cartcast.insights.shop_baskets import listed
from cartcast.store.reading import SESSION
from cartcast.store.shards import Shard
from cartcast.workers import Workers
from cartcast_core.event import SESSION_TIMEOUT

CART_COLUMNS = (
    *SESSION,
    "time",
    "kind",
    "name",
    "user_id",
    "value",
    "product_id",
    "products",
    "stages",
)
_CHECKOUT_KINDS = ("checkout", "shipping", "payment")
_CART_KINDS = ("add_to_cart", "remove_from_cart", "cart_view", *_CHECKOUT_KINDS, "purchase")
_IS_END = pl.col("kind") == "session_end"


@dataclass(frozen=True)
class CartEvents:
    """What a shard says about carts, and the last activity in each hour that had any."""

    events: pl.DataFrame
    activity: pl.Series


def cart_events(events: pl.DataFrame) -> CartEvents:
    """Cart events and the ends of each visit, for visitors with a cart or a user id."""
    is_cart = pl.col("kind").is_in(_CART_KINDS) | (
        _IS_END & pl.col("stages").str.contains("add_to_cart")
    )
    times = events.filter(~_IS_END, pl.col("name").ne_missing("session_end")).select("time")
    activity = times.group_by(hour=pl.col("time").dt.truncate("1h")).max()["time"]
    matters = (is_cart | pl.col("user_id").is_not_null()).any().over("visitor_id")
    events = events.filter(matters).with_columns(
        pl.col("user_id").forward_fill().backward_fill().over("visitor_id"),
        # A session's end is recorded late. What it tells was so at the last activity.
        time=pl.when(_IS_END)
        .then(pl.coalesce(pl.col("time").filter(~_IS_END).max().over(SESSION), "time"))
        .otherwise("time"),
    )
    visit = pl.struct(*SESSION, "user_id")
    kept = events.filter(is_cart | visit.is_first_distinct() | visit.is_last_distinct()).select(
        *SESSION,
        "user_id",
        "time",
        "value",
        kind=pl.when(is_cart).then("kind"),
        products=listed("product_id", "products"),
        at_checkout=pl.col("kind").is_in(_CHECKOUT_KINDS)
        | pl.col("stages").str.contains("checkout").fill_null(False),
    )
    return CartEvents(kept, activity)


def read_carts(shards: Sequence[Shard], at: datetime | None) -> list[CartEvents]:
    return list(Workers().map(partial(_read, at), shards, "Finding carts"))


def _read(at: datetime | None, shard: Shard) -> CartEvents:
    events = shard.events(CART_COLUMNS)
    return cart_events(events if at is None else events.filter(pl.col("time") < at))


def abandoned_carts(
    parts: Sequence[CartEvents], *, at: datetime | None = None, max_age_days: float | None = None
) -> pl.DataFrame:
    """The carts that stand at `at`, or else at the shop's last activity; the youngest first."""
    activity = pl.concat(part.activity for part in parts).sort()
    pauses = replay(pl.concat(part.events for part in parts))
    since = pl.lit(at or activity.max(), pauses.schema["left_at"])
    hour = timedelta(hours=1)
    carts = pauses.filter(
        pl.col("back_at").is_null(), since - pl.col("last_seen") >= SESSION_TIMEOUT
    ).with_columns(
        age_hours=(since - pl.col("left_at")) / hour,
        idle_hours=(since - pl.col("last_seen")) / hour,
    )
    if max_age_days is not None:
        carts = carts.filter(pl.col("age_hours") <= 24 * max_age_days)
    return carts.select(
        "user_id",
        *SESSION,
        "left_at",
        "last_seen",
        pl.col("age_hours").round(2),
        pl.col("value").round(2),
        "value_is_estimate",
        "products",
        "reached_checkout",
        "bought_before",
        p_return=return_chance(pauses, carts, activity),
    ).sort("left_at", "visitor_id", "user_id", descending=[True, False, False])
