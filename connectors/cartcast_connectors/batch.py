"""What every connector makes: batches of rows in the event schema."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from cartcast_core.pages import page_of
from cartcast_core.schema import FIELD_TABLE, PUSHED_EVENT

UTC_TIME = pl.Datetime("us", "UTC")

_DTYPES = {"time": UTC_TIME, "money": pl.Float64(), "count": pl.Int64()}
EVENT_SCHEMA = pl.Schema({f.name: _DTYPES.get(f.type, pl.String()) for f in FIELD_TABLE})

# Where two routes to one analytics tool hold the same visitor's day, only the finer is read.
COARSENESS = {"ga4": 0, "ua": 0, "ua_activity": 1, "ga4_api": 2, "ua_api": 2, "ua_totals": 3}

_NO_VALUE = ["", "(not set)"]


@dataclass(frozen=True)
class Locale:
    """The shop's IANA time zone and ISO currency code."""

    timezone: str
    currency: str


@dataclass(frozen=True)
class Batch:
    """Rows from one connector. Build it with `make_batch`.

    Attributes:
        connector: Lower-case letters, digits and `_`; with `day`, the partition of the store.
        rows: The columns of EVENT_SCHEMA, and `day`, the source's own date for the row.
        replaces: What a stored copy gives way to: the same `event`; the whole `session`, for
            sources that number sessions across visitors and keep changing them; or the whole
            `day`, when one load brings all of it.
        left_out: Source rows that gave no event, counted by reason.
        notes: Sentences for the user about what the source could not give.
    """

    connector: str
    rows: pl.DataFrame
    replaces: Literal["event", "session", "day"] = "event"
    left_out: Mapping[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def make_batch(
    connector: str,
    rows: pl.DataFrame,
    *,
    replaces: Literal["event", "session", "day"] = "event",
    left_out: Mapping[str, int] | None = None,
    notes: tuple[str, ...] = (),
) -> Batch:
    """Complete a connector's rows: all columns, null for no value, and pages in place of URLs.

    `rows` needs `visitor_id`, `time` and `kind`; `day` defaults to the UTC date. Rows with no
    visitor id are counted and left out.

    A fact known only once its session is over goes on a row with the name `session_end`, timed
    SESSION_TIMEOUT after the last activity. Reading moves it to before the next session.
    """
    day = pl.col("day") if "day" in rows else pl.lit(None, pl.Date)
    rows = rows.select(_column(rows, name) for name in EVENT_SCHEMA).with_columns(
        day=rows.select(pl.coalesce(day, pl.col("time").dt.date())).to_series()
    )
    counts = dict(left_out or {})
    if anonymous := rows["visitor_id"].null_count():
        counts["no visitor id"] = counts.get("no visitor id", 0) + anonymous
        rows = rows.drop_nulls("visitor_id")
    if pushed := int((rows["name"] == PUSHED_EVENT).sum()):
        counts["sent by cartcast push"] = pushed
        rows = rows.filter(pl.col("name").ne_missing(PUSHED_EVENT))
    urls = rows["page"].drop_nulls().unique()
    pages = pl.Series([page_of(url) for url in urls], dtype=pl.String)
    rows = rows.with_columns(pl.col("page").replace(urls, pages))
    return Batch(connector, rows, replaces, {why: n for why, n in counts.items() if n}, notes)


def _column(rows: pl.DataFrame, name: str) -> pl.Expr:
    dtype = EVENT_SCHEMA[name]
    if name not in rows:
        return pl.lit(None, dtype).alias(name)
    column = pl.col(name).cast(dtype)
    if dtype == pl.String:
        return pl.when(*(column != blank for blank in _NO_VALUE)).then(column).alias(name)
    return pl.when(column.is_finite()).then(column).alias(name) if dtype == pl.Float64 else column
