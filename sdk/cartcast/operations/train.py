"""`train`: a new version goes live unless days that it has not seen speak against it."""

from datetime import date, datetime, timedelta
from typing import Any

import msgspec
import polars as pl

from cartcast.days import Day, day_start
from cartcast.evaluation.metrics import BROKEN_AUC_DROP, difference, mean_over_moments
from cartcast.evaluation.models import find_model
from cartcast.evaluation.moments import shop_moments
from cartcast.events.coverage import Coverage
from cartcast.folder import ShopFolder
from cartcast.model.dataset import read_training_data
from cartcast.model.export import fit_bundles
from cartcast.model.protocol import Model
from cartcast.output import Result
from cartcast.stats import check_seed
from cartcast.versions import Versions
from cartcast.workers import Workers
from cartcast_core.bundle import Bundle


class TrainSummary(Result, frozen=True):
    """`validation` describes a twin of the version that was trained without the last days."""

    version: str
    model: str
    first_day: date
    last_day: date
    sessions: int
    buying_sessions: int
    validation: dict[str, Any]
    promoted: bool
    verdict: str

    def __str__(self) -> str:
        lines = [
            f"Trained {self.version} ({self.model}) on {self.sessions:,} sessions, "
            f"{self.buying_sessions:,} with a purchase, from {self.first_day} to {self.last_day}."
        ]
        if "auc" in self.validation:
            lines.append(
                f"On its last days, held out: AUC {self.validation['auc']:.3f} and PR-AUC "
                f"{self.validation['pr_auc']:.3f}, averaged over the early moments of a session."
            )
        return "\n".join([*lines, self.verdict])


def train(
    shop: ShopFolder,
    until: Day | None,
    model: str | Model,
    seed: int,
    force: bool,
    dask: str | None,
) -> TrainSummary:
    check_seed(seed)
    model, shards, workers = find_model(model), shop.shards(until), Workers(dask)
    data = read_training_data(shards, workers)
    new, twin = fit_bundles(model, data, seed)
    coverage, start = data.survey.coverage, data.validation_from()
    del data

    rival = None if force else _rival(shop.versions, new, start, coverage)
    bundles = {"new": twin} | ({"rival": rival} if rival else {})
    unseen = shop_moments(shards, bundles, coverage, workers, start=start)
    quality = {name: round(e.value, 4) for name, e in mean_over_moments(unseen, "new").items()}
    new.info.validation.update(quality)
    objection = _objection(unseen, rival, coverage) if rival else None

    with shop.locked():
        shop.versions.save(new)
        if not objection:
            shop.versions.promote(new.info.version)
    verdict = "It is now the live version."
    if objection:
        verdict = (
            f"It was NOT made live: {objection} Run `cartcast check` to look for broken tracking; "
            "`force=True` overrules this."
        )
    facts = msgspec.structs.asdict(new.info) | {"promoted": not objection, "verdict": verdict}
    return msgspec.convert(facts, TrainSummary)


def _rival(versions: Versions, new: Bundle, start: datetime, coverage: Coverage) -> Bundle | None:
    """The version to beat. Choosing another model, or no newer days, is no retraining.

    After nightly runs the live version has seen nearly all of the validation days, so the latest
    of its forerunners that has seen none stands in for it.
    """
    live = None
    for name in reversed(versions.live_history()):
        bundle = versions.read(name)
        live = live or bundle
        if live.info.model != new.info.model or live.info.last_day >= new.info.last_day:
            return None
        if bundle.info.model == new.info.model and _unseen_from(bundle, coverage) <= start:
            return bundle
    return live


def _unseen_from(bundle: Bundle, coverage: Coverage) -> datetime:
    return day_start(bundle.info.last_day + timedelta(days=1), coverage.timezone)


def _objection(moments: pl.DataFrame, rival: Bundle, coverage: Coverage) -> str | None:
    moments = moments.filter(pl.col("time") >= _unseen_from(rival, coverage))
    lead = mean_over_moments(moments, "new", minus="rival")
    if not lead:
        return None
    # Over all moments at once, it also shows scores that are too high early and too low late.
    bought, new, old = (moments[name].to_numpy() for name in ("bought", "new", "rival"))
    pooled = difference(bought, new, old, moments["visitor_id"])
    for gain in (lead["auc"], pooled["auc"]):
        if gain.high < 0:
            return (
                f"on days that neither has seen, its AUC less that of {rival.info.version} "
                f"is {gain:+.3f}."
            )
    # When the test days are broken too, both models fail alike and the comparison shows nothing.
    auc, usual = mean_over_moments(moments, "new")["auc"], rival.info.validation.get("auc", 0)
    if auc.high < usual - BROKEN_AUC_DROP:
        return f"its AUC on the last days is {auc:.3f}, where {usual:.3f} was usual for the shop."
    return None
