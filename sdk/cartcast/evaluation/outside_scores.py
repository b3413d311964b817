"""Scores that were made outside cartcast, matched to the moments of a comparison."""

from datetime import datetime
from typing import Any

import polars as pl

from cartcast.evaluation.moments import START
from cartcast_connectors.formats.delimited import as_frame
from cartcast_connectors.formats.values import to_ids, to_numbers, to_times
from cartcast_core.errors import InputError
from cartcast_core.schema import SESSION


def read_scores(name: str, table: Any, timezone: str) -> pl.DataFrame:
    """`visitor_id`, `time`, `score` and, if the table has it, `session_id`."""
    frame = as_frame(table)
    score = next((column for column in ("p_purchase", "score", name) if column in frame), None)
    if score is None or not {"visitor_id", "time"} <= set(frame.columns):
        raise InputError(f"The scores {name!r} need the columns visitor_id, time and p_purchase.")
    return pl.DataFrame(
        {
            **{key: to_ids(frame[key]) for key in SESSION if key in frame},
            "time": to_times(frame["time"], timezone),
            "score": to_numbers(frame[score]),
        }
    ).drop_nulls()


def at_moments(
    moments: pl.DataFrame, name: str, scores: pl.DataFrame, start: datetime
) -> pl.Series:
    """The latest score at or before each moment. Each moment from `start` on needs one."""
    keys = [key for key in SESSION if key in scores]
    rows = moments.select(*keys, "time", "moment").with_row_index().sort("time")
    scores = scores.sort("time", maintain_order=True)
    # Of one instant's events, a session's start is the first and any other moment the last.
    first = scores.unique([*keys, "time"], keep="first").rename({"score": "first"})
    found = (
        rows.join_asof(scores, on="time", by=keys, check_sortedness=False)
        .join(first, on=[*keys, "time"], how="left")
        .with_columns(score=pl.coalesce(pl.when(moment=START).then("first"), "score"))
    )
    if (lacking := found.filter(pl.col("time") >= start, pl.col("score").is_null())).height:
        visitor, time = lacking.sort("time").select("visitor_id", "time").row(0)
        raise InputError(
            f"The scores {name!r} miss {lacking.height:,} moments of the test days, the first of "
            f"visitor {visitor} at {time}. Score every row of `examples()` from {start} on."
        )
    return found.sort("index")["score"].alias(name)
