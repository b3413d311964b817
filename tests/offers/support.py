"""Simulated experiments as records and orders, with a known effect."""

from datetime import timedelta

import numpy as np
import polars as pl

from cartcast.config import ShopConfig
from cartcast.offers.outcomes import OfferHistory
from cartcast_functions.offers import ExperimentSettings, Offer
from tests.support import NOON

START = NOON - timedelta(hours=12)


def config_of(*offers, **experiment):
    settings = ExperimentSettings(**{"margin": 0.4, **experiment})
    return ShopConfig("UTC", "EUR", offers=offers or (Offer(name="tea"),), experiment=settings)


def simulate_history(seed, *, daily=100, days=56, rate=0.03, lift=0.0, holdout=0.5, sigma=1.0):
    """`rate` and `holdout` may be lists with a value for each day. Orders come up to days late."""
    rng = np.random.default_rng(seed)
    day = np.repeat(np.arange(days), rng.poisson(daily, days))
    is_offered = rng.random(len(day)) >= np.broadcast_to(holdout, days)[day]
    keenness = np.broadcast_to(rate, days)[day] * rng.gamma(0.5, 2, len(day))
    buyer = np.repeat(np.arange(len(day)), rng.poisson(keenness * (1 + lift * is_offered)))
    entered = day + rng.random(len(day))
    ids = pl.Series("visitor_id", np.arange(len(day))).cast(pl.String)
    records = pl.DataFrame(ids).with_columns(
        time=_times(entered),
        arm=pl.Series(np.where(is_offered, "offer", "holdout")),
        offer=pl.lit("tea"),
    )
    orders = pl.DataFrame(ids[buyer]).with_columns(
        time=_times(entered[buyer] + 6 * rng.random(len(buyer)) ** 4),
        value=rng.lognormal(4, sigma, len(buyer)),
    )
    end = START + timedelta(days=days)
    return OfferHistory(records, orders.filter(pl.col("time") < end), end)


def _times(days):
    return START + pl.duration(microseconds=pl.Series((days * 86_400e6).astype(np.int64)))
