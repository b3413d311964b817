"""The usual shop, loaded and fitted once for all benchmarks of a run."""

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path

import cartcast
from benchmarks.harness import DATA
from cartcast.model.recipe import Fitted, TrainingData
from cartcast.model.training import read_training_data, recipe_of, to_bundle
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
    return shop, read_training_data(shop.shards(), None, Workers())


@cache
def trained() -> tuple[cartcast.Shop, Fitted]:
    """The shop with a live default model, and that model as torch modules."""
    shop, data = loaded()
    fitted = recipe_of("default", 0)(data, 0)
    bundle = to_bundle(fitted, data, shop.shards()[0], model="default", seed=0)
    shop.versions.save(bundle)
    shop.versions.promote(bundle.info.version)
    return shop, fitted
