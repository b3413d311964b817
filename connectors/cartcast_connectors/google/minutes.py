"""Times for events that a reporting API gives only as counts by the minute."""

from datetime import timedelta

import polars as pl

from cartcast_connectors.batch import UTC_TIME
from cartcast_core.schema import RANK, SESSION, SESSION_TIMEOUT

MINUTE = [*SESSION, "minute"]
MOST_REPEATS = 1000

_ONE_MINUTE = timedelta(minutes=1)
_LAST_SECOND = timedelta(seconds=59)


def timed(counts: pl.DataFrame, timezone: str) -> pl.DataFrame:
    """One row with a `time` for each counted event.

    `counts` has event fields, `minute` (YYYYMMDDHHMM on the wall clock), `count` and optionally
    `stamp`, a time sent by the browser.

    A minute's order is lost, so its events all fall in its last second, a microsecond apart.
    None is then known before it happened, repeats stay distinct, and whatever shares a minute
    with a purchase is within PURCHASE_INSTANT of it, where training does not look.
    """
    rows = counts if "stamp" in counts else counts.with_columns(stamp=pl.lit(None, UTC_TIME))
    rows = _with_thanks_beside_purchase(_with_utc_start(rows, timezone))
    rows = rows.with_columns(repeat=pl.int_ranges(pl.col("count").clip(0, MOST_REPEATS)))
    rows = rows.explode("repeat", empty_as_null=False, keep_nulls=False)

    minute = [*SESSION, "start"]
    fits = pl.col("stamp").is_between("start", pl.col("start") + _ONE_MINUTE, closed="left")
    rows = rows.with_columns(stamp=pl.when(fits).then("stamp"))
    # Stamps count only if the whole funnel has them: an unstamped purchase would fall long after
    # its stamped thank-you page. Google's own events never carry one.
    is_stamped = pl.col("stamp").is_not_null() | pl.col("kind").is_in(["session_start", "other"])
    stamp = pl.when(kind="session_start").then(pl.min("stamp").over(minute)).otherwise("stamp")
    rows = rows.with_columns(
        base=pl.coalesce(
            pl.when(is_stamped.all().over(minute)).then(stamp), pl.col("start") + _LAST_SECOND
        ),
        rank=pl.col("kind").replace_strict(RANK),
    )
    details = [name for name in ("page", "name", "order_id") if name in rows]
    rows = rows.sort("visitor_id", "base", "session_id", "rank", *details, maintain_order=True)
    place = pl.int_range(pl.len()).over("visitor_id", "base")
    return rows.with_columns(time=pl.col("base") + pl.duration(microseconds=place))


def _with_utc_start(rows: pl.DataFrame, timezone: str) -> pl.DataFrame:
    wall = pl.col("wall")
    rows = rows.with_columns(wall=pl.col("minute").str.to_datetime("%Y%m%d%H%M", time_unit="us"))

    def utc(wall: pl.Expr, ambiguous: str) -> pl.Expr:
        local = wall.dt.replace_time_zone(
            timezone, ambiguous=pl.lit(ambiguous), non_existent="null"
        )
        return local.dt.convert_time_zone("UTC")

    rows = rows.with_columns(first=utc(wall, "earliest"), second=utc(wall, "latest"))
    start = pl.coalesce("first", utc(wall + timedelta(hours=1), "earliest"))
    is_twice = pl.col("first") != pl.col("second")
    if rows.select(is_twice.any()).item():
        # In the hour that the clocks repeat, a minute is the second of its name if the session
        # could not otherwise have stayed alive until its later minutes.
        rows = rows.sort("wall")
        times_out = (pl.col("first").shift(-1) - pl.col("first")) > SESSION_TIMEOUT
        is_second = times_out.fill_null(False).cum_max(reverse=True).over(SESSION)
        by_stamp = pl.col("stamp") >= pl.col("second")
        start = pl.when(is_twice, pl.coalesce(by_stamp, is_second)).then("second").otherwise(start)
    return rows.with_columns(start=start)


def _with_thanks_beside_purchase(rows: pl.DataFrame) -> pl.DataFrame:
    """A thank-you page can load in one minute and send its purchase in the next."""
    place = [*SESSION, "page", "start"]
    late = (
        rows.filter(kind="purchase")
        .join(rows.filter(kind="page_view"), on=place, how="anti")
        .select(*SESSION, "page", start=pl.col("start") - _ONE_MINUTE, is_early=True)
        .unique()
    )
    moves = pl.col("is_early") & ~pl.col("kind").is_in(["session_start", "purchase"])
    return rows.join(late, on=place, how="left", maintain_order="left").with_columns(
        start=pl.when(moves).then(pl.col("start") + _ONE_MINUTE).otherwise("start")
    )
