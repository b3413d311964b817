"""What one event says also holds for later ones: a session's arrival, and the shop's own fields."""

from collections.abc import Sequence

import polars as pl

from cartcast.events.sessions import changes
from cartcast_connectors.batch import own_fields
from cartcast_core.own_fields import own_values
from cartcast_core.schema import ARRIVAL, SESSION


def carried_on(events: pl.DataFrame, own_names: Sequence[str]) -> pl.DataFrame:
    """Of these columns, `events` may lack any."""
    if ARRIVAL[0] in events and events[ARRIVAL[0]].count():
        events = _with_arrivals(events)
    if own_names and "fields" in events and events["fields"].count():
        texts = events["fields"].drop_nulls().unique()
        values = [own_values(text) for text in texts]

        def latest(name: str) -> pl.Expr:
            own = pl.Series([one.get(name) for one in values], dtype=pl.String, strict=False)
            return pl.col("fields").replace_strict(texts, own).forward_fill().over("visitor_id")

        events = events.with_columns(own_fields({name: latest(name) for name in own_names}))
    return events


def _with_arrivals(events: pl.DataFrame) -> pl.DataFrame:
    """The first that a session names, from that instant on. Sessions may interleave in runs."""
    rows = events.select(
        "time", run=changes(*SESSION).cum_sum() - 1, names=pl.col(ARRIVAL[0]).is_not_null()
    ).with_row_index("row")
    naming = rows.filter("names").filter(changes("run")).select("run", first="row")
    runs = events.select(SESSION).filter(changes(*SESSION)).with_row_index("run")
    runs = runs.join(naming, on="run", how="left", maintain_order="left")
    first = runs.select(pl.min("first").over(SESSION)).to_series().gather(rows["run"])
    known = rows.select(
        pl.when(pl.col("time") >= pl.col("time").gather(first)).then(first)
    ).to_series()
    return events.with_columns(events[name].gather(known) for name in ARRIVAL if name in events)
