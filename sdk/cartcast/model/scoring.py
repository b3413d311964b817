"""Scores for a whole event table, from the same graph that answers requests."""

from datetime import datetime

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cartcast.model.inputs import MODEL_FIELDS, encode_events
from cartcast.store.reading import SESSION, changes
from cartcast.store.shards import Shard
from cartcast_core.bundle import OUTPUTS, Bundle
from cartcast_core.encoding import COLUMN
from cartcast_core.scorer import Scorer

# Small enough that the graph's intermediate tables stay in the processor's cache.
EVENTS_PER_RUN = 2048


def score_shard(
    bundle: Bundle, shard: Shard, *, start: datetime | None, every_event: bool
) -> pl.DataFrame:
    """Scores from `start` on: of each event, or of each visitor's last."""
    events = shard.events(MODEL_FIELDS)
    wanted = pl.lit(True) if start is None else pl.col("time") >= start
    if every_event:
        return score_events(Scorer(bundle), events, wanted)
    is_active = pl.col("kind") != "session_end"
    is_last = is_active & pl.when(is_active).then("visitor_id").is_last_distinct()
    orders = events.filter(kind="purchase").group_by("visitor_id").agg(last_purchase=pl.max("time"))
    scores = score_events(Scorer(bundle), events, wanted & is_last)
    return scores.join(orders, on="visitor_id", how="left", maintain_order="left")


def score_events(
    scorer: Scorer, events: pl.DataFrame, wanted: pl.Expr | None = None
) -> pl.DataFrame:
    """A row for each event, or for each `wanted` one. Events are in the model's order.

    An event that the model ignores repeats the score before it.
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
    table = rows.hstack(pl.DataFrame(scores, schema=OUTPUTS, orient="row"))
    return table.select(*SESSION, "time", "kind", OUTPUTS[0], band.alias("band"), *OUTPUTS[1:])


def run_in_parts(
    scorer: Scorer, events: NDArray[np.int64], at: NDArray[np.int64]
) -> list[NDArray[np.float32]]:
    starts = np.append(np.flatnonzero(events[:, COLUMN["new_visitor"]]), len(events))
    cuts = starts[np.searchsorted(starts, np.arange(0, len(events), EVENTS_PER_RUN))]
    cuts = np.unique(np.append(cuts, len(events)))
    parts = np.split(at, np.searchsorted(at, cuts[1:-1]))
    return [
        scorer.run(events[start:stop], rows - start)
        for start, stop, rows in zip(cuts, cuts[1:], parts, strict=False)
        if len(rows)
    ]
