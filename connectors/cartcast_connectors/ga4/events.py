"""Rows of the GA4 BigQuery export, nested as Google writes them, become events."""

import polars as pl

from cartcast_connectors.batch import APP, UTC_TIME, Batch, Locale, make_batch
from cartcast_connectors.formats.nested import entries, leaf, product_fields
from cartcast_core.errors import InputError
from cartcast_core.schema import BASKET_KINDS, GA4_KINDS

# All that is read of an export. Every leaf is taken as text first, since JSON exports quote
# their integers and an empty Parquet column can have any type.
FIELDS = (
    "event_date",
    "event_timestamp",
    "event_name",
    "event_value_in_usd",
    "user_pseudo_id",
    "user_id",
    "stream_id",
    "platform",
    "device.category",
    "device.browser",
    "device.web_info.browser",
    "geo.country",
    "traffic_source.source",
    "traffic_source.medium",
    "traffic_source.name",
    "ecommerce.transaction_id",
    "ecommerce.purchase_revenue",
    "ecommerce.purchase_revenue_in_usd",
)
ITEM_FIELDS = ("item_id", "item_name", "item_category", "price", "quantity")
PARAM_SLOTS = ("string_value", "int_value", "double_value", "float_value")
PARAMS = (
    "ga_session_id",
    "ga_session_number",
    "page_location",
    "transaction_id",
    "value",
    "currency",
    "firebase_screen",
    "firebase_screen_class",
)


def to_batch(export: pl.LazyFrame, locale: Locale, *, is_intraday: bool) -> Batch:
    """Fields that the export lacks are null."""
    schema = export.collect_schema()
    lists = [name for name in ("event_params", "items") if isinstance(schema.get(name), pl.List)]
    table = export.select(*(leaf(schema, path).alias(path) for path in FIELDS), *lists).collect(
        engine="in-memory"
    )
    table = table.with_columns(kind=pl.col("event_name").replace_strict(GA4_KINDS, default="other"))
    table = table.with_columns(*_params(table), *_items(table))

    is_purchase = pl.col("kind") == "purchase"
    in_usd = pl.coalesce(
        pl.when(is_purchase).then(_number("ecommerce.purchase_revenue_in_usd")),
        _number("event_value_in_usd"),
    )
    as_sent = pl.coalesce(
        pl.when(is_purchase).then(_number("ecommerce.purchase_revenue")), _number("value"), "amount"
    )
    is_foreign = (pl.col("currency").str.to_uppercase() != locale.currency).fill_null(False)
    converted = in_usd if locale.currency == "USD" else pl.lit(None, pl.Float64)
    screen = pl.coalesce("firebase_screen", "firebase_screen_class")
    is_app = pl.col("platform").str.to_uppercase() != "WEB"
    rows = table.select(
        "kind",
        "product_id",
        "category",
        "products",
        "categories",
        "user_id",
        visitor_id="user_pseudo_id",
        session_id="ga_session_id",
        time=pl.col("event_timestamp").cast(pl.Int64, strict=False).cast(UTC_TIME),
        day=pl.col("event_date").cast(pl.String).str.to_date("%Y%m%d", strict=False),
        name="event_name",
        page=pl.coalesce("page_location", "/" + screen.str.strip_prefix("/")),
        site=pl.when(is_app).then(APP + pl.col("stream_id")).otherwise("stream_id"),
        provisional=is_intraday,
        value=pl.when(is_foreign).then(converted).otherwise(as_sent),
        order_id=pl.when(is_purchase).then(
            pl.coalesce(_known(pl.col("ecommerce.transaction_id")), "transaction_id")
        ),
        visit_number=_number("ga_session_number").cast(pl.Int64, strict=False),
        device="device.category",
        browser=pl.coalesce("device.web_info.browser", "device.browser"),
        source="traffic_source.source",
        medium="traffic_source.medium",
        campaign="traffic_source.name",
        country="geo.country",
        unconverted=is_purchase & is_foreign & converted.is_null(),
    )
    if timeless := rows["time"].null_count():
        raise InputError(
            f"{timeless} rows have no event_timestamp in microseconds. Export the table unchanged."
        )
    note = f"Orders in a currency other than {locale.currency} were kept without a value."
    return make_batch("ga4", rows, notes=(note,) if rows["unconverted"].any() else ())


def _number(column: str) -> pl.Expr:
    return pl.col(column).cast(pl.Float64, strict=False)


def _known(text: pl.Expr) -> pl.Expr:
    return pl.when(text != "(not set)", text != "").then(text)


def _spread(values: pl.Series, rows: pl.Series, height: int) -> pl.Series:
    """A column of `height` nulls with `values` at `rows`."""
    places = pl.repeat(None, height, dtype=pl.UInt32, eager=True)
    return values.gather(places.scatter(rows, pl.int_range(len(rows), eager=True)))


def _params(table: pl.DataFrame) -> list[pl.Series]:
    records = entries(table, "event_params")
    key = leaf(records.schema, "key")
    string, integer, *floats = (leaf(records.schema, f"value.{slot}") for slot in PARAM_SLOTS)
    # A value's slot follows what was sent, so a whole number may arrive as 12.0.
    text = pl.coalesce(string, integer, pl.coalesce(floats).str.strip_suffix(".0"))
    found = pl.collect_all(
        records.lazy().filter(key == name).select("row", text.alias(name)) for name in PARAMS
    )
    return [_spread(param.to_series(1), param["row"], table.height) for param in found]


def _items(table: pl.DataFrame) -> list[pl.Series]:
    if "items" in table:
        is_read = (pl.col("items").list.len() == 1) | pl.col("kind").is_in(BASKET_KINDS)
        table = table.select(pl.when(is_read).then("items"))
    records = entries(table, "items")
    fields = records.with_columns(leaf(records.schema, name).alias(name) for name in ITEM_FIELDS)
    items = fields.select(
        "row",
        product=pl.coalesce(_known(pl.col("item_id")), _known(pl.col("item_name"))),
        category=_known(pl.col("item_category")),
        amount=_number("price") * _number("quantity").fill_null(1),
    )
    events = product_fields(items)
    return [_spread(column, events["row"], table.height) for column in events.drop("row")]
