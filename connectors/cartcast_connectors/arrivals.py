"""Each source's rows get their arrival by the one rule that tags follow too."""

import polars as pl

from cartcast_core.arrivals import arrival_of
from cartcast_core.schema import ARRIVAL

_GIVEN = ("url", "referrer", "source", "medium", "campaign")


def with_arrivals(rows: pl.DataFrame, **given: pl.Expr | str) -> pl.DataFrame:
    """`given` has the arguments of `arrival_of`. A row with none of them gets no arrival."""
    columns = {name: given.get(name, pl.lit(None)) for name in _GIVEN}
    known = rows.with_columns(**columns).select(pl.col(_GIVEN).cast(pl.String))
    cases = known.unique().filter(pl.any_horizontal(pl.all().is_not_null()))
    schema = dict.fromkeys(ARRIVAL, pl.String)
    found = cases.hstack(pl.DataFrame([arrival_of(*c) for c in cases.rows()], schema, orient="row"))
    joined = known.join(found, _GIVEN, "left", nulls_equal=True, maintain_order="left")
    return rows.with_columns(joined.select(ARRIVAL))


def origin(url: pl.Expr) -> pl.Expr:
    return url.str.extract(r"^([^/]*//[^/?#]*)")


def as_attributed(rows: pl.DataFrame) -> pl.DataFrame:
    """For a source that tells only the session's source, medium and campaign."""
    return with_arrivals(rows, **{name: name for name in _GIVEN[2:] if name in rows})
