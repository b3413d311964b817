"""Reports of the Reporting API v4 become events, whether saved or just fetched."""

from collections.abc import Iterable

import polars as pl

from cartcast_connectors.arrivals import as_attributed
from cartcast_connectors.batch import Batch, Locale, make_batch
from cartcast_connectors.google.minutes import MINUTE, timed
from cartcast_connectors.ua.endings import endings, stages
from cartcast_connectors.ua.replies import NAMED_IDS
from cartcast_core.errors import InputError
from cartcast_core.schema import SESSION

_RENAMED = {
    **NAMED_IDS,
    "dateHourMinute": "minute",
    "pagePath": "page",
    "transactionId": "order_id",
    "deviceCategory": "device",
    "sessionCount": "visit_number",
}
_CONTEXT = ("device", "browser", "source", "medium", "campaign", "country", "visit_number")
_COUNTED = {
    "pageviews": "page_view",
    "searchResultViews": "search",
    "productDetailViews": "product_view",
    "productAddsToCart": "add_to_cart",
    "productRemovesFromCart": "remove_from_cart",
    "productCheckouts": "checkout",
    "transactions": "purchase",
}
_STAGES = {"product_view": "PRODUCT_VIEW", "add_to_cart": "ADD_TO_CART", "checkout": "CHECKOUT"}


def to_batch(
    tables: list[pl.DataFrame], ids: dict[str, str], locale: Locale, *, notes: Iterable[str] = ()
) -> Batch:
    """`ids` renames the dimensions that hold `visitor_id` and `session_id`."""
    tables = [table.rename(_RENAMED | ids, strict=False) for table in tables]
    tables = [table for table in tables if "visitor_id" in table]
    by_minute = [table for table in tables if set(MINUTE) <= set(table.columns)]
    by_session = [table for table in tables if "session_id" in table and "minute" not in table]
    if not (counts := _counts(by_minute)):
        raise InputError(
            "no report in it has both ga:dateHourMinute and a count such as ga:pageviews, so its "
            "sessions have no time. Put all of a day's replies in one file, as a JSON array."
        )
    if list(counts) == ["purchase"]:
        raise InputError(
            "it has orders but no other hits, and so only buyers. "
            "Put all of a day's replies in one file, as a JSON array."
        )
    counted = pl.concat(counts.values(), how="diagonal")
    counted = pl.concat([pl.DataFrame(schema={"page": pl.String}), counted], how="diagonal")
    notes = list(notes)
    if "purchase" not in counts and counted["page"].count():
        counted = counted.with_columns(page=pl.lit(None, pl.String))
        notes.append(
            "These reports do not time purchases, so their pages were left out: "
            "a thank-you page would give the purchase away."
        )
    starts = counted.sort("minute").unique(SESSION, keep="first").select(MINUTE)
    starts = starts.with_columns(kind=pl.lit("session_start"), count=pl.lit(1, pl.Int64))
    events = timed(pl.concat([starts, counted], how="diagonal"), locale.timezone)
    events = events.select(
        *(
            name
            for name in (*SESSION, "time", "kind", "page", "order_id", "value")
            if name in events
        ),
        day=pl.col("wall").dt.date(),
    )
    rows = pl.concat([events, _endings(events, by_session)], how="diagonal")
    for table in sorted(tables, key=lambda table: ("session_id" not in table, "minute" in table)):
        keys = [key for key in SESSION if key in table]
        # A visitor's row says nothing of which visit this is.
        fields = [name for name in _CONTEXT[: None if len(keys) == 2 else -1] if name in table]
        if fields := [name for name in fields if name not in rows]:
            context = table.select(*keys, *fields).sort(fields).unique(keys, keep="first")
            rows = rows.join(context, on=keys, how="left")
    if "visit_number" in rows:
        rows = rows.with_columns(pl.col("visit_number").cast(pl.Int64, strict=False))
    return make_batch(
        "ua_api", as_attributed(rows).with_columns(zone=pl.lit(locale.timezone)), notes=tuple(notes)
    )


def _counts(tables: list[pl.DataFrame]) -> dict[str, pl.DataFrame]:
    """Each kind's events, from the most detailed report that counts them."""
    counts: dict[str, pl.DataFrame] = {}
    for table in sorted(tables, key=lambda table: ("order_id" in table, "page" in table)):
        if "order_id" in table and "transactions" not in table:
            table = table.with_columns(transactions=1)
        if "timeOnPage" in table and "pageviews" not in table and "page_view" not in counts:
            table = table.with_columns(pageviews=1)
        for metric, kind in _COUNTED.items():
            if metric in table:
                counts[kind] = _counted(table, metric, kind)
    return counts


def _counted(table: pl.DataFrame, metric: str, kind: str) -> pl.DataFrame:
    details = [pl.col(name) for name in ("page",) if name in table]
    if kind == "purchase":
        details += [pl.col("order_id")] if "order_id" in table else []
        if "transactionRevenue" in table:
            details.append((pl.col("transactionRevenue") / pl.col(metric)).alias("value"))
    # A checkout step counts each product in the cart.
    count = pl.col(metric).clip(0, 1 if kind == "checkout" else None).cast(pl.Int64)
    rows = table.filter(pl.col(metric) > 0)
    return rows.select(*MINUTE, *details, kind=pl.lit(kind), count=count)


def _endings(events: pl.DataFrame, tables: list[pl.DataFrame]) -> pl.DataFrame:
    """Stages and purchases that are stated for a whole session and that no timed event shows."""
    none = pl.lit(0.0)
    facts = [events.select(*SESSION, stage=pl.lit(""), orders=none, revenue=none).clear()]
    for table in tables:
        stage = pl.col("shoppingStage") if "shoppingStage" in table else pl.lit("")
        keys = [*SESSION, "shoppingStage"] if "shoppingStage" in table else SESSION
        orders, revenue = (
            pl.sum(name).over(keys) if name in table else none
            for name in ("transactions", "transactionRevenue")
        )
        facts.append(table.select(*SESSION, stage=stage, orders=orders, revenue=revenue))
    stated = (
        pl.concat(facts)
        .group_by(SESSION)
        .agg(
            pl.max("orders", "revenue"),
            bought=(pl.col("stage") == "TRANSACTION").any(),
            **{stage: (pl.col("stage") == name).any() for stage, name in _STAGES.items()},
        )
    )
    seen = events.group_by(SESSION).agg(pl.max("time", "day"), kinds=pl.col("kind").unique())
    has = pl.col("kinds").list.contains
    orders = pl.max_horizontal("orders", pl.col("bought") | (pl.col("revenue") > 0))
    sessions = stated.join(seen, on=SESSION).select(
        *SESSION,
        "time",
        "day",
        stages=stages({stage: pl.col(stage) for stage in _STAGES}),
        orders=pl.when(has("purchase")).then(0).otherwise(orders).cast(pl.Int64),
        revenue=pl.when(pl.col("revenue") > 0).then("revenue"),
    )
    return endings(sessions.filter((pl.col("stages") != "") | (pl.col("orders") > 0)))
