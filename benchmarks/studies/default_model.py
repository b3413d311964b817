"""The default model before the independent yardstick, on Google's two sample shops.

python -m benchmarks.studies.default_model [cut-offs] [totals] [launch-day] [few-buyers]
"""

import subprocess
import sys
import time
from datetime import UTC, datetime

import polars as pl

import cartcast
from benchmarks.harness import DATA
from benchmarks.support import shops

TEST_FROM = "2021-01-06"
SESSION = ["visitor_id", "session_id"]


def judge(title: str, scores: pl.DataFrame, test_from: str, layout: str = "ga4") -> None:
    file = shops.scratch() / "scores.parquet"
    scores.write_parquet(file)
    folder = shops.EXPORT if layout == "ga4" else DATA / "ua-shop-sessions"
    print(f"\n## {title}", flush=True)
    command = [sys.executable, DATA.parent / "yardstick" / "yardstick.py", layout, folder]
    subprocess.run([*command, "--test-from", test_from, "--scores", file], check=True)


def shop_of(events: object, until: str | None = None) -> cartcast.Shop:
    shop = shops.empty_shop()
    shop.load(events)
    if until:
        start = time.perf_counter()
        shop.train(until=until)
        print(f"\nTrained in {time.perf_counter() - start:.0f} s: {shop.scorer().info.settings}")
    return shop


def scores_of(events: cartcast.Shop, model: cartcast.Shop, since: str) -> pl.DataFrame:
    live = model.versions.read()
    events.versions.save(live)
    return events.score(every_event=True, since=since, version=live.info.version)


def cut_offs() -> None:
    for day in (TEST_FROM, "2020-12-30", "2020-12-23"):
        shop = shop_of(shops.EXPORT, day)
        judge(f"Test days from {day}", shop.score(every_event=True, since=day), day)


def totals() -> None:
    day = "2017-06-01"
    shop = shop_of(DATA / "ua-shop-sessions", day)
    judge("Session totals only", shop.score(every_event=True, since=day), day, "ua")


def launch_day() -> None:
    """Each session is made a visitor of its own."""
    usual = shop_of(shops.EXPORT, TEST_FROM)
    events = usual.events().with_columns(visitor_id=pl.concat_str(SESSION, separator="/"))
    alone = shop_of(events, TEST_FROM)
    for title, model in (("the usual model", usual), ("a model trained that way", alone)):
        scores = scores_of(alone, model, TEST_FROM)
        scores = scores.with_columns(pl.col("visitor_id").str.split("/").list.first())
        judge(f"Earlier sessions withheld, {title}", scores, TEST_FROM)


def few_buyers() -> None:
    """A random share of the visitors, with 150 buying sessions before the test days."""
    whole = shop_of(shops.EXPORT)
    events = whole.events().filter(pl.col("time") < datetime(2021, 1, 6, tzinfo=UTC))
    buys = pl.col("session_id").filter(pl.col("kind") == "purchase").n_unique()
    visitors = events.group_by("visitor_id", maintain_order=True).agg(buys=buys)
    for seed in range(3):
        drawn = visitors.sample(fraction=1, shuffle=True, seed=seed)
        drawn = drawn.filter(pl.col("buys").cum_sum() <= 150)
        small = shop_of(events.join(drawn, on="visitor_id", how="semi"), TEST_FROM)
        judge(f"150 buyers, draw {seed}", scores_of(whole, small, TEST_FROM), TEST_FROM)


if __name__ == "__main__":
    studies = {s.__name__.replace("_", "-"): s for s in (cut_offs, totals, launch_day, few_buyers)}
    for name in sys.argv[1:] or studies:
        studies[name]()
