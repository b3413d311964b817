"""The usual shop, loaded and fitted once for all benchmarks of a run."""

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path

import cartcast
from benchmarks.harness import DATA
from cartcast.model.dataset import TrainingData, read_training_data
from cartcast.model.default import DefaultModel
from cartcast.model.export import to_bundles
from cartcast.model.protocol import Fitted
from cartcast.workers import Workers

EXPORT = DATA / "ga4-shop"


def scratch() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="cartcast-benchmark-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def empty_shop() -> cartcast.Shop:
    return cartcast.init(scratch(), timezone="UTC", currency="USD")


@cache
def loaded() -> tuple[cartcast.Shop, TrainingData]:
    shop = empty_shop()
    shop.load(EXPORT)
    return shop, read_training_data(shop.shards(), Workers())


@cache
def trained() -> tuple[cartcast.Shop, Fitted]:
    """The shop with a live default model, and that model as torch modules."""
    shop, data = loaded()
    fitted = DefaultModel().fit(data, 0)
    bundle = next(to_bundles(fitted, data, "default", 0))
    shop.versions.save(bundle)
    shop.versions.promote(bundle.info.version)
    return shop, fitted
