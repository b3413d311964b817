"""Takes people out of a Parquet or CSV table that has a column of their ids."""

from collections.abc import Callable
from pathlib import Path

import polars as pl

from cartcast.output import replacing

# Of some ids, and the field that they are in, those that are to go.
Pick = Callable[[pl.Series, str], list[str]]

_FIELDS = dict.fromkeys(["visitor_id", "user_pseudo_id", "fullVisitorId"], "visitor_id")
_FIELDS["user_id"] = "user_id"


def is_one_of(table: pl.LazyFrame, pick: Pick) -> pl.Expr:
    found = []
    for name in _FIELDS.keys() & set(table.collect_schema()):
        ids = pl.col(name).cast(pl.String)
        picked = pick(table.select(ids.unique().drop_nulls()).collect().to_series(), _FIELDS[name])
        found += [ids.is_in(picked).fill_null(False)] if picked else []
    return pl.any_horizontal(False, *found)


def drop_rows(file: Path, pick: Pick) -> int:
    """How many went. Any other file stays as it is."""
    is_parquet = file.suffix.lower() == ".parquet"
    if not is_parquet and file.suffix.lower() != ".csv":
        return 0
    try:
        if is_parquet:
            table = pl.scan_parquet(file, glob=False, hive_partitioning=False)
        else:
            table = pl.scan_csv(file, glob=False, infer_schema=False)
        is_theirs = is_one_of(table, pick)
        if count := int(table.select(is_theirs.sum()).collect().item()):
            with replacing(file) as draft:
                kept = table.filter(~is_theirs)
                kept.sink_parquet(draft) if is_parquet else kept.sink_csv(draft)
    except pl.exceptions.PolarsError:
        return 0
    return count
