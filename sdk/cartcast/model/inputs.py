"""The event table as the model's rows of integers."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cartcast.events.sessions import changes
from cartcast_core.encoding import NUMBERS, TEXT_COLUMNS, Encoder
from cartcast_core.schema import RANK, SESSION

MODEL_FIELDS = (*SESSION, "time", "kind", "name", "connector", *TEXT_COLUMNS, *NUMBERS)


def encode_events(events: pl.DataFrame, encoder: Encoder) -> NDArray[np.int64]:
    """The graph's input for events in the model's order, all of kinds that it reads."""
    columns = [
        pl.col("time").dt.epoch("us"),
        changes("visitor_id").alias("new_visitor"),
        changes(*SESSION).alias("new_session"),
        pl.col("kind").replace_strict(RANK),
    ]
    for field, names in TEXT_COLUMNS.items():
        texts = events[field].drop_nulls().unique()
        ids = np.array([encoder.encode(field, text) for text in (None, *texts)])
        place = pl.col(field).cast(pl.Enum(texts)).to_physical().cast(pl.UInt32) + 1
        found = ids[events.select(place.fill_null(0)).to_series().to_numpy()]
        columns += [pl.lit(pl.Series(name, found[:, n])) for n, name in enumerate(names)]
    leading = events.select(columns).cast(pl.Int64).to_numpy(order="c")
    return encoder.rows(leading, events.select(*NUMBERS).cast(pl.Float64).to_numpy(order="c"))


def whole_visitors(is_new: NDArray[np.int64], rows: int) -> Iterator[tuple[int, int]]:
    """The start and the stop of each part of about `rows` events, cut between visitors."""
    bounds = np.append(np.flatnonzero(is_new), len(is_new))
    cuts = bounds[np.searchsorted(bounds, np.arange(0, len(is_new), rows))]
    return pairwise(np.unique(np.append(cuts, len(is_new))).tolist())
