"""Before an offer starts: what eight weeks can show, and at which scores it would pay."""

from dataclasses import replace
from datetime import timedelta
from functools import partial

import msgspec
import polars as pl

from cartcast.config import ShopConfig
from cartcast.days import day_start
from cartcast.events.coverage import Coverage
from cartcast.events.shards import Shard
from cartcast.offers.money import break_even_lift, suggest_thresholds
from cartcast.offers.outcomes import OfferHistory, visitor_outcomes
from cartcast.offers.replay import replay_shard
from cartcast.offers.results import OfferPlan, Plan
from cartcast.offers.sequential import PLANNED_DAYS, reach
from cartcast.versions import Versions
from cartcast.workers import Workers
from cartcast_core.errors import InputError, NotEnoughDataError
from cartcast_functions.offers import Offer, check_outputs


def make_plan(
    versions: Versions, shards: list[Shard], history: OfferHistory, coverage: Coverage
) -> Plan:
    """Replays the last eight weeks as if every offer that is not off had been live."""
    config = shards[0].config
    offers = [msgspec.structs.replace(o, mode="live") for o in config.offers if o.mode != "off"]
    if not offers:
        raise InputError("shop.toml has no offer to plan. Add an [[offers]] table.")
    window = config.experiment.window_days
    if window >= PLANNED_DAYS:
        raise InputError(f"With window_days = {window}, eight weeks show nothing. Shorten it.")
    start = history.end - timedelta(days=PLANNED_DAYS)
    # Each day counts from its end, which for the last is the end of the data.
    ends = (day_start(day + timedelta(1), config.timezone) for day in coverage.days)
    ages = [max(0, round((history.end - end) / timedelta(1))) for end in ends]
    ages = [age for age in ages if age < PLANNED_DAYS]
    closed_days = sum(age >= window for age in ages)
    if not closed_days:
        raise NotEnoughDataError(f"A plan needs more than {window} days of events. Load more.")
    bundle = versions.read()
    check_outputs(offers, bundle.info)
    replay = partial(replay_shard, bundle, offers, start)
    records = pl.concat(Workers().map(replay, shards, "Replaying offers"))

    def outcomes(records: pl.DataFrame) -> pl.DataFrame:
        return visitor_outcomes(replace(history, records=records), config).filter("is_closed")

    scale = (PLANNED_DAYS - window) / closed_days
    plans = [_plan(o, outcomes(records.filter(offer=o.name)), scale, config) for o in offers]
    return Plan(len(ages), reach(outcomes(records), scale, config.experiment.holdout), plans)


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
