"""The event table as the model's rows of integers."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cartcast.store.reading import SESSION, changes
from cartcast_core.encoding import COLUMNS, LARGEST_NUMBER, NUMBERS, TEXT_COLUMNS, Encoder
from cartcast_core.event import RANK

MODEL_FIELDS = (*SESSION, "time", "kind", *TEXT_COLUMNS, *NUMBERS)
_TOTALS = ("page_views", "hits", "duration_s")


def encode_events(events: pl.DataFrame, encoder: Encoder) -> NDArray[np.int64]:
    """Rows of COLUMNS for events in the model's order, all of kinds that it reads."""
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
    for field, scale in NUMBERS.items():
        number = (pl.col(field) * scale).clip(0, LARGEST_NUMBER).round()
        applies = pl.col("kind") == "session_end" if field in _TOTALS else pl.lit(True)
        columns.append(pl.when(applies).then(number).fill_null(0).alias(field))
    return events.select(columns).select(COLUMNS).cast(pl.Int64).to_numpy(order="c", writable=True)
