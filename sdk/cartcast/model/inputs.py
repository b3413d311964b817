"""The event table as the model's rows of integers."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cartcast.events.sessions import changes
from cartcast_core.encoding import COLUMN, LEADING, NUMBERS, TEXT_COLUMNS, Encoder
from cartcast_core.schema import RANK, SESSION

MODEL_FIELDS = (*SESSION, "time", "kind", "name", "connector", *TEXT_COLUMNS, *NUMBERS)


def encode_events(events: pl.DataFrame, encoder: Encoder) -> NDArray[np.int64]:
    """The graph's input for events in the model's order, all of kinds that it reads."""
    leading = np.zeros((events.height, LEADING), np.int64, order="F")
    flags = changes("visitor_id").alias("new_visitor"), changes(*SESSION).alias("new_session")
    for column in events.select(
        pl.col("time").dt.epoch("us"), *flags, pl.col("kind").replace_strict(RANK)
    ):
        leading[:, COLUMN[column.name]] = column.to_numpy()
    for field, names in TEXT_COLUMNS.items():
        if encoder.reads(field) and events[field].count():
            # Most fields stay the same for many rows.
            runs = events[field].rle().struct.unnest()
            texts = runs["value"].drop_nulls().unique()
            ids = np.array([encoder.encode(field, text) for text in (None, *texts)])
            place = runs["value"].cast(pl.Enum(texts)).to_physical().cast(pl.UInt32) + 1
            found = ids[place.fill_null(0).to_numpy()].repeat(runs["len"].to_numpy(), axis=0)
            leading[:, [COLUMN[name] for name in names]] = found
    return encoder.rows(leading, events.select(*NUMBERS).cast(pl.Float64).to_numpy())


def whole_visitors(is_new: NDArray[np.int64], rows: int) -> Iterator[tuple[int, int]]:
    """The start and the stop of each part of about `rows` events, cut between visitors."""
    bounds = np.append(np.flatnonzero(is_new), len(is_new))
    cuts = bounds[np.searchsorted(bounds, np.arange(0, len(is_new), rows))]
    return pairwise(np.unique(np.append(cuts, len(is_new))).tolist())
