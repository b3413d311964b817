"""A tree over simulated campaign rows, beside scikit-learn's on one-hot columns."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from sklearn.tree import DecisionTreeClassifier

import cartcast
from benchmarks.harness import Comparison, race
from benchmarks.support.campaign_results import simulate_campaigns


def with_scikit_learn(table: pl.DataFrame) -> None:
    """It stops at gains of the size of noise, and so grows about as many leaves as ours."""
    features = table.select("campaign", "cart_value").to_dummies("campaign").cast(pl.Float32)
    tree = DecisionTreeClassifier(min_samples_leaf=20, min_impurity_decrease=10 / table.height)
    tree.fit(features.to_numpy(), (table["returned"] == "Y").to_numpy())


def _from_csv(path: Path) -> None:
    with_scikit_learn(pl.read_csv(path))


def run() -> Iterator[Comparison]:
    peer = "scikit-learn on one-hot columns"
    for rows, rounds, goal in ((10_000, 5, None), (1_000_000, 3, 2), (10_000_000, 1, 2)):
        table = simulate_campaigns(rows)
        runners = partial(cartcast.campaigns, table), partial(with_scikit_learn, table)
        yield Comparison(f"campaigns, {rows:,} rows", peer, *race(*runners, rounds=rounds), goal)
    with TemporaryDirectory() as folder:
        path = Path(folder, "results.csv")
        table.write_csv(path)
        times = race(partial(cartcast.campaigns, path), partial(_from_csv, path), rounds=1)
        yield Comparison(f"campaigns, {rows:,} rows from CSV", peer, *times, goal)
