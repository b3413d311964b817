"""Scores for a whole event table, from the same graph that answers requests."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cartcast.events.sessions import changes
from cartcast.model.inputs import encode_events, whole_visitors
from cartcast_core.bundle import OUTPUTS
from cartcast_core.schema import SESSION
from cartcast_core.scorer import Scorer

# Small enough that the graph's intermediate tables stay in the processor's cache.
EVENTS_PER_RUN = 2048


def score_events(
    scorer: Scorer, events: pl.DataFrame, wanted: pl.Expr | None = None
) -> pl.DataFrame:
    """A row for each event, or for each `wanted` one. Events are in the model's order.

    An event that the model ignores repeats the score before it. An output that it lacks is null.
    """
    info = scorer.info
    events = events.with_columns(wanted=True if wanted is None else wanted)
    events = events.filter(
        pl.col("visitor_id").is_in(pl.col("visitor_id").filter("wanted").implode())
    )
    is_read = pl.col("kind").is_in(info.kinds)
    is_scored = is_read & (pl.col("kind") != "session_end")
    purchase = pl.when(pl.col("kind") == "purchase").then(pl.col("row"))
    rows = events.with_row_index("row").with_columns(
        # The model's row that holds each event's score; -1 before a visitor's first.
        source=pl.when(is_scored)
        .then(is_read.cum_sum().cast(pl.Int64) - 1)
        .when(changes("visitor_id"))
        .then(-1)
        .forward_fill()
    )
    orders = rows.filter(kind="purchase").group_by(SESSION).agg(bought_row=purchase.min())
    rows = rows.filter("wanted").select(*SESSION, "time", "kind", "row", "source")
    rows = rows.join(orders, on=SESSION, how="left", maintain_order="left")

    at, places = np.unique(np.append(-1, rows["source"].to_numpy()), return_inverse=True)
    encoded = encode_events(events.filter(is_read), scorer.encoder)
    scores = np.vstack(
        [np.array([info.prior], np.float32), *run_in_parts(scorer, encoded, at[1:])]
    )[places[1:]]
    p_purchase = pl.col("p_purchase")
    band = (
        pl.when(pl.col("row") >= pl.col("bought_row"))
        .then(pl.lit("bought"))
        .when(p_purchase >= info.high_from)
        .then(pl.lit("high"))
        .when(p_purchase >= info.medium_from)
        .then(pl.lit("medium"))
        .otherwise(pl.lit("low"))
    )
    table = rows.hstack(pl.DataFrame(scores, schema=info.outputs, orient="row")).with_columns(
        pl.lit(None, pl.Float32).alias(name) for name in OUTPUTS if name not in info.outputs
    )
    return table.select(*SESSION, "time", "kind", OUTPUTS[0], band.alias("band"), *OUTPUTS[1:])


def run_in_parts(
    scorer: Scorer, events: NDArray[np.int64], at: NDArray[np.int64]
) -> list[NDArray[np.float32]]:
    is_new = events[:, scorer.info.inputs.index("new_visitor")]
    parts = (
        (start, stop, at[slice(*at.searchsorted([start, stop]))])
        for start, stop in whole_visitors(is_new, EVENTS_PER_RUN)
    )
    return [
        scorer.run(events[start:stop], rows - start) for start, stop, rows in parts if len(rows)
    ]
