"""`status`: is a shop's data fresh and whole, and is its model still right?"""

from datetime import UTC, date, datetime, timedelta
from itertools import groupby
from zoneinfo import ZoneInfo

import msgspec
import polars as pl

from cartcast.days import day_start
from cartcast.evidence.metrics import Estimate
from cartcast.evidence.moments import START, read_coverage, shop_moments
from cartcast.fleet.quality import BROKEN_AUC_DROP, mean_over_moments
from cartcast.model.labels import Coverage
from cartcast.shop.folder import ShopFolder
from cartcast.workers import Workers

# GA4's daily table may arrive two days late.
OLDEST_DATA_DAYS = 3
# An older gap or outage is named but is no longer something to act on.
RECENT = timedelta(days=14)
# The population stability index that is commonly taken for a large shift.
LARGE_DRIFT = 0.25
_DRIFTING = ("device", "source", "medium", "page", "score")


class ShopStatus(msgspec.Struct, kw_only=True):
    """`problems` need attention; `notes` do not. Quality is that of the days since training."""

    last_day: date
    data_age_days: int
    model: str | None = None
    auc: Estimate | None = None
    calibration: Estimate | None = None
    drift: float | None = None
    missing_days: list[date]
    outages: list[tuple[date, str]]
    problems: list[str] = []
    notes: list[str] = []


def shop_status(shop: ShopFolder, now: datetime | None = None) -> ShopStatus:
    coverage, _ = read_coverage(shop.shards(), Workers())
    first, last = min(coverage.days), max(coverage.days)
    today = (now or datetime.now(UTC)).astimezone(ZoneInfo(coverage.timezone)).date()
    status = ShopStatus(
        last_day=last,
        data_age_days=(today - last).days,
        missing_days=sorted(set(pl.date_range(first, last, eager=True)) - set(coverage.days)),
        outages=sorted(coverage.outages),
    )
    if status.data_age_days > OLDEST_DATA_DAYS:
        status.problems.append(f"the newest events are {status.data_age_days:,} days old")
    breaks = {"no events": status.missing_days}
    for day, kind in status.outages:
        breaks.setdefault(f"{kind} outage", []).append(day)
    for what, days in breaks.items():
        for start, end in _spans(days):
            when = f"on {start}" if start == end else f"from {start} to {end}"
            (status.problems if last - end < RECENT else status.notes).append(f"{what} {when}")
    if shop.versions.live_history():
        _judge_model(shop, coverage, status)
    else:
        status.problems.append("no model yet")
    return status


def _spans(days: list[date]) -> list[tuple[date, date]]:
    runs = groupby(enumerate(days), lambda entry: entry[1].toordinal() - entry[0])
    return [(run[0][1], run[-1][1]) for run in (list(entries) for _, entries in runs)]


def _judge_model(shop: ShopFolder, coverage: Coverage, status: ShopStatus) -> None:
    live = shop.versions.read()
    status.model = live.info.version
    for name in set(shop.versions.names()) - set(shop.versions.live_history()):
        if name[:10] == str(status.last_day) > str(live.info.last_day):
            status.problems.append(f"the newest version, {name}, is not live")
    if status.last_day <= live.info.last_day:
        return
    trained = day_start(live.info.last_day + timedelta(days=1), coverage.timezone)
    moments = shop_moments(
        shop.shards(), {"score": live}, coverage, Workers(), start=trained - RECENT
    )
    moments = moments.with_columns(is_new=pl.col("time") >= trained)

    quality = mean_over_moments(moments.filter("is_new"), "score")
    status.auc, status.calibration = quality.get("auc"), quality.get("calibration")
    usual = live.info.validation.get("auc", 0)
    if status.auc and status.auc.high < usual - BROKEN_AUC_DROP:
        status.problems.append(f"AUC fell from {usual:.3f} to {status.auc:.3f}")
    level = status.calibration
    if live.info.calibrated and level and (level.low > 1.5 or level.high < 1 / 1.5):
        status.problems.append(f"scores are {level:.2f} times the true rate")

    starts = moments.filter(moment=START).with_columns(pl.col("score").log(2).floor())
    if starts["is_new"].n_unique() == 2:
        status.drift, field = max((_drift(starts, field), field) for field in _DRIFTING)
        if status.drift > LARGE_DRIFT:
            status.problems.append(f"the mix of {field} has shifted (PSI {status.drift:.2f})")


def _drift(sessions: pl.DataFrame, field: str) -> float:
    """The population stability index over the commonest values, less what chance gives."""
    counts = sessions.group_by(field).agg(new=pl.sum("is_new"), old=(~pl.col("is_new")).sum())
    rank = (pl.col("new") + pl.col("old")).rank("min", descending=True)
    counts = counts.group_by(pl.when(rank <= 10).then(field)).agg(pl.sum("new", "old"))
    new, old = (counts[period] + 0.5 for period in ("new", "old"))
    by_chance = (counts.height - 1) * (1 / float(new.sum()) + 1 / float(old.sum()))
    new, old = new / new.sum(), old / old.sum()
    return max(0.0, float(((new - old) * (new / old).log()).sum()) - by_chance)
