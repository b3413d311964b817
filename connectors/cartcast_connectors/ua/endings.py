"""Rows for what Universal Analytics tells of a session without saying when it happened."""

from collections.abc import Mapping

import polars as pl

from cartcast_core.errors import InputError
from cartcast_core.schema import FIELD_TABLE, LIST_SEPARATOR, SESSION_TIMEOUT, STAGES

MOST_ORDERS_IN_A_SESSION = 1000
TOTALS = tuple(field.name for field in FIELD_TABLE if field.encoding in ("total", "stages"))


def stages(reached: Mapping[str, pl.Expr]) -> pl.Expr:
    """The `stages` field, from a condition for each of STAGES."""
    names = (pl.when(reached[stage]).then(pl.lit(stage)) for stage in STAGES)
    return pl.concat_str(names, separator=LIST_SEPARATOR, ignore_nulls=True)


def endings(sessions: pl.DataFrame) -> pl.DataFrame:
    """Each session's `session_end`, and a purchase at that time for each of its `orders`.

    `sessions` has event fields, with the last activity as `time`, and `orders` and `revenue`.
    """
    if (sessions["orders"] > MOST_ORDERS_IN_A_SESSION).any():
        raise InputError(
            f"a session has more than {MOST_ORDERS_IN_A_SESSION} transactions. "
            "Check that the column holds a count."
        )
    ends = sessions.with_columns(
        time=pl.col("time") + SESSION_TIMEOUT,
        kind=pl.lit("session_end"),
        name=pl.lit("session_end"),
    )
    purchases = (
        ends.filter(pl.col("orders") > 0)
        .drop(TOTALS, strict=False)
        .with_columns(nth=pl.int_ranges(1, pl.col("orders") + 1))
        .explode("nth")
        .with_columns(
            kind=pl.lit("purchase"),
            order_id=pl.format("ua-{}-{}", "session_id", "nth"),
            value=pl.col("revenue") / pl.col("orders"),
        )
    )
    return pl.concat([ends, purchases], how="diagonal")
