"""Before an offer starts: what eight weeks can show, and at which scores it would pay."""

from dataclasses import replace
from datetime import timedelta
from functools import partial

import msgspec
import polars as pl

from cartcast.config import ShopConfig
from cartcast.offers.money import break_even_lift, suggest_thresholds
from cartcast.offers.outcomes import History, visitor_outcomes
from cartcast.offers.replay import replay_shard
from cartcast.offers.results import OfferPlan, Plan
from cartcast.offers.sequential import PLANNED_DAYS, reach
from cartcast.shop.folder import ShopFolder
from cartcast.workers import Workers
from cartcast_core.errors import InputError, NotEnoughDataError
from cartcast_functions.offers import Offer


def make_plan(shop: ShopFolder, history: History) -> Plan:
    """Replays the last eight weeks as if every offer that is not off had been live."""
    config = shop.config
    offers = [msgspec.structs.replace(o, mode="live") for o in config.offers if o.mode != "off"]
    if not offers:
        raise InputError(
            f"{shop.path / 'shop.toml'} has no offer to plan. Add an [[offers]] table."
        )
    window = config.experiment.window_days
    if window >= PLANNED_DAYS:
        raise InputError(f"With window_days = {window}, eight weeks show nothing. Shorten it.")
    start = history.end - timedelta(days=PLANNED_DAYS)
    # A day's last event may be a little earlier or later in the day than the very last.
    age_days = ((history.end - pl.col("time")).dt.total_hours() / 24).round()
    days = history.days.filter(age_days < PLANNED_DAYS)
    closed_days = days.filter(age_days >= window).height
    if not closed_days:
        raise NotEnoughDataError(f"A plan needs more than {window} days of events. Load more.")
    replay = partial(replay_shard, shop.versions.read(), offers, start)
    records = pl.concat(Workers().map(replay, shop.shards(), "Replaying offers"))

    def outcomes(records: pl.DataFrame) -> pl.DataFrame:
        return visitor_outcomes(replace(history, records=records), config).filter("is_closed")

    scale = (PLANNED_DAYS - window) / closed_days
    plans = [_plan(o, outcomes(records.filter(offer=o.name)), scale, config) for o in offers]
    return Plan(days.height, reach(outcomes(records), scale, config.experiment.holdout), plans)


def _plan(offer: Offer, visitors: pl.DataFrame, scale: float, config: ShopConfig) -> OfferPlan:
    reached = reach(visitors, scale, config.experiment.holdout)
    orders, revenue = float(visitors["orders"].sum()), float(visitors["revenue"].sum())
    if not (margin := config.experiment.margin) or revenue <= 0:
        return OfferPlan(offer.name, reached, None, [])
    return OfferPlan(
        offer.name,
        reached,
        break_even_lift(offer, revenue / orders, margin, orders / visitors.height),
        suggest_thresholds(offer, revenue / orders, margin),
    )
