"""What the browser tag's bound on history costs: python -m benchmarks.studies.tag_history SHOP.

Scores every event after the live model's last day with its whole history and with the bound.
"""

import json
import sys
from datetime import timedelta

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

import cartcast
from cartcast.days import day_start
from cartcast.events.coverage import read_coverage
from cartcast.model.inputs import encode_events
from cartcast.model.labels import with_labels
from cartcast.model.scoring import score_events
from cartcast.workers import Workers
from cartcast_core.encoding import COLUMN
from cartcast_core.schema import ARRIVAL

BOUNDS = (200, 300)
SENT = [
    *("session_id", "visit_number", "time", "kind", "name", "page", "product_id", "category"),
    *("value", "order_id", "device", "browser", "source", "medium"),
    *ARRIVAL,
]


def score_window(scorer, rows):
    rows = rows.copy()
    rows[0, [COLUMN["new_visitor"], COLUMN["new_session"]]] = 1
    return scorer.run(rows, np.array([len(rows) - 1]))[0, 0]


def request_bytes(events):
    rows = events.select(SENT).with_columns(pl.col("time").dt.epoch("ms")).to_dicts()
    sent = [{field: value for field, value in row.items() if value is not None} for row in rows]
    return len(json.dumps(sent, separators=(",", ":")))


def main(path):
    shop = cartcast.Shop(path)
    scorer = shop.scorer()
    start = day_start(scorer.info.last_day + timedelta(days=1), shop.config.timezone)
    coverage = read_coverage(shop.shards(), Workers())
    events = shop.events().filter(pl.col("kind").is_in(scorer.info.kinds))
    events = events.filter(pl.col("time").max().over("visitor_id") >= start)
    events = with_labels(events, coverage).with_columns(
        held=pl.int_range(1, pl.len() + 1).over("visitor_id")
    )
    is_judged = (pl.col("time") >= start) & pl.col("purchase").is_not_null()
    judged = events.select(is_judged).to_series().to_numpy()
    bought, held = events["purchase"].filter(judged).to_numpy(), events["held"].to_numpy()
    whole = score_events(scorer, events)["p_purchase"].to_numpy()
    encoded = encode_events(events, scorer.encoder)
    each = request_bytes(events.filter(judged)) / judged.sum()
    median, p99 = np.percentile(held[judged], [50, 99])
    print(f"{judged.sum():,} events, {each:.0f} bytes each; history {median:.0f}, p99 {p99:.0f}")
    print(f"whole history: AUC {roc_auc_score(bought, whole[judged]):.4f}")
    for bound in BOUNDS:
        cut = np.flatnonzero(judged & (held > bound))
        scores = whole.copy()
        scores[cut] = [score_window(scorer, encoded[row + 1 - bound : row + 1]) for row in cut]
        change = np.abs(scores - whole)[cut]
        print(
            f"bound {bound}: {bound * each / 1000:.0f} KB; cuts {len(cut) / judged.sum():.2%} of "
            f"scores, which move by {change.mean():.4f} on average and {change.max():.4f} at most; "
            f"AUC {roc_auc_score(bought, scores[judged]):.4f}"
        )
    for fields in (["visit_number"], ["source", "medium"]):
        blank = events.with_columns(pl.when(False).then(field).alias(field) for field in fields)
        scores = score_events(scorer, blank)["p_purchase"].to_numpy()[judged]
        print(
            f"without {' and '.join(fields)}: scores move by "
            f"{np.abs(scores - whole[judged]).mean():.4f}; AUC {roc_auc_score(bought, scores):.4f}"
        )


if __name__ == "__main__":
    main(sys.argv[1])
