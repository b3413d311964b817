"""The default model before the independent yardstick, on Google's sample shops.

python -m benchmarks.studies.default_model [ga4] [ua-hits] [totals] [few-buyers]
"""

import runpy
import sys
from datetime import UTC, datetime
from functools import cache

import polars as pl

import cartcast
from benchmarks.harness import DATA
from benchmarks.support import shops
from cartcast.model.inputs import MODEL_FIELDS
from cartcast.model.scoring import score_events
from cartcast_core.schema import ARRIVAL, SESSION

# Each shop's folder and first test day.
SHOPS = {
    "ga4": ("ga4-shop", "2021-01-06"),
    "ua-hits": ("ua-shop-hits", "2016-09-17"),
    "totals": ("ua-shop-sessions", "2017-06-01"),
}
SEEDS = range(3)
YARDSTICK = runpy.run_path(str(DATA.parent / "yardstick" / "yardstick.py"))


@cache
def baselines(name: str) -> pl.DataFrame:
    """The yardstick's moments of the test days, with the scores of its trees and its rival."""
    folder, day = SHOPS[name]
    read = {"ga4": "read_ga4", "ua-hits": "read_ua_hits"}.get(name, "ua_moments")
    moments = YARDSTICK[read](DATA / folder)
    moments = moments if name == "totals" else YARDSTICK["event_moments"](moments)
    moments = moments.with_columns(is_train=pl.col("time") < YARDSTICK["day"](day))
    plain = moments if name == "totals" else moments.drop(YARDSTICK["ONLY_THE_RIVAL"], strict=False)
    trees = YARDSTICK["boosted_trees"](plain)
    rival = trees if plain is moments else YARDSTICK["boosted_trees"](moments)
    moments = moments.with_columns(trees=trees, rival=rival)
    return moments.filter(~pl.col("is_train"), pl.any_horizontal("^at .*$"))


def judge(title: str, name: str, scores: pl.DataFrame) -> None:
    scores.write_parquet(file := shops.scratch() / "scores.parquet")
    test = YARDSTICK["with_product_scores"](baselines(name), file)
    at = {moment: test.filter(moment) for moment in test.select("^at .*$").columns}
    result = {
        moment: {
            who: YARDSTICK["quality"](rows["bought"].to_numpy(), rows[who].to_numpy())
            for who in ("product", "rival", "trees")
        }
        for moment, rows in at.items()
    }
    auc = sum(one["product"]["auc"] for one in result.values()) / len(result)
    leads = (
        "{} {:+.4f} x{:.2f}".format(w, *YARDSTICK["lead"](result, w)) for w in ("rival", "trees")
    )
    levels = [rows["product"].mean() / rows["bought"].mean() for rows in at.values()]
    print(
        f"{title}: AUC {auc:.4f},",
        *leads,
        f"level {min(levels):.2f} to {max(levels):.2f}",
        flush=True,
    )


def loaded(events: object) -> cartcast.Shop:
    (shop := shops.empty_shop()).load(events)
    return shop


def cases(events: pl.DataFrame, is_late: pl.Expr) -> dict[str, pl.DataFrame]:
    is_changed = is_late & pl.col(ARRIVAL[0]).is_in(["(direct)", "<other>"])
    organic = zip(ARRIVAL, ("google", "organic"), strict=False)
    alone = events.with_columns(visitor_id=pl.concat_str(SESSION, separator="/"))
    return {
        "as it is": events,
        "new fields blank": events.with_columns(
            pl.lit(None, pl.String).alias(name) for name in (*ARRIVAL, "country")
        ),
        "relabelled": events.with_columns(
            pl.when(is_changed).then(pl.lit(new)).otherwise(name).alias(name)
            for name, new in organic
        ),
        "launch day": alone.sort("visitor_id", maintain_order=True),
    }


def by_seed(name: str) -> None:
    folder, day = SHOPS[name]
    shop = loaded(DATA / folder)
    is_late = pl.col("time") >= shop.start_of(day)
    tried = cases(pl.concat(shard.events(MODEL_FIELDS) for shard in shop.shards()), is_late)
    for seed in SEEDS[: 1 if name == "totals" else None]:
        shop.train(until=day, seed=seed, force=True)
        for case, events in list(tried.items())[: 1 if name == "totals" else None]:
            scores = score_events(shop.scorer(), events, is_late)
            visitor = pl.col("visitor_id").str.split("/").list.first()
            judge(f"{name}, seed {seed}, {case}", name, scores.with_columns(visitor))


def few_buyers() -> None:
    """A random share of the visitors, with 150 buying sessions before the test days."""
    whole = loaded(shops.EXPORT)
    events = whole.events().filter(pl.col("time") < datetime(2021, 1, 6, tzinfo=UTC))
    buys = pl.col("session_id").filter(pl.col("kind") == "purchase").n_unique()
    visitors = events.group_by("visitor_id", maintain_order=True).agg(buys=buys)
    for seed in SEEDS:
        drawn = visitors.sample(fraction=1, shuffle=True, seed=seed)
        drawn = drawn.filter(pl.col("buys").cum_sum() <= 150)
        small = loaded(events.join(drawn, on="visitor_id", how="semi"))
        version = small.train().version
        whole.versions.save(small.versions.read())
        scores = whole.score(every_event=True, since=SHOPS["ga4"][1], version=version)
        judge(f"150 buyers, draw {seed}", "ga4", scores)


if __name__ == "__main__":
    for study in sys.argv[1:] or [*SHOPS, "few-buyers"]:
        few_buyers() if study == "few-buyers" else by_seed(study)
