"""Which days a comparison tests on, and which days before them choose its thresholds."""

from datetime import date, timedelta

import polars as pl

from cartcast.model.survey import FEWEST_BUYING_SESSIONS
from cartcast_core.errors import NotEnoughDataError

FEWEST_TEST_BUYERS = 10
# With fewer, a verdict is called thin.
ENOUGH_TEST_BUYERS = 50

_USUAL_DAYS = timedelta(days=14)
_USUAL_BUYERS = 200
_LARGEST_SHARE = 0.3


def first_test_day(
    funnel: pl.DataFrame, live_until: date | None = None, twin_until: date | None = None
) -> date:
    """The first that the live model has not seen, or else its twin; or else the last days."""
    if live_until and buyers_from(funnel, live_until + timedelta(1)) >= ENOUGH_TEST_BUYERS:
        return live_until + timedelta(1)
    if (
        twin_until
        and twin_until >= funnel["day"][0]
        and buyers_from(funnel, twin_until + timedelta(1)) >= FEWEST_TEST_BUYERS
    ):
        return twin_until + timedelta(1)
    total = int(funnel["purchase"].sum())
    day = _last_days(funnel, most=min(_LARGEST_SHARE * total, total - FEWEST_BUYING_SESSIONS))
    if total - buyers_from(funnel, day) < FEWEST_BUYING_SESSIONS or not (
        buyers_from(funnel, day) >= FEWEST_TEST_BUYERS
    ):
        raise NotEnoughDataError(
            f"A comparison needs {FEWEST_BUYING_SESSIONS} sessions with a purchase to learn from, "
            f"and {FEWEST_TEST_BUYERS} on later days to test on. The shop has {total} in all, on "
            f"{funnel.height} days. Load more days."
        )
    return day


def first_threshold_day(funnel: pl.DataFrame, test_from: date) -> date:
    earlier = funnel.filter(pl.col("day") < test_from)
    return _last_days(earlier, most=_LARGEST_SHARE * int(earlier["purchase"].sum()))


def buyers_from(funnel: pl.DataFrame, day: date) -> int:
    return int(funnel.filter(pl.col("day") >= day)["purchase"].sum())


def _last_days(funnel: pl.DataFrame, most: float) -> date:
    """The start of the last fortnight, or of more days in a small shop, with `most` buyers at most.

    The last day with a buyer is among them in any case.
    """
    fortnight = buyers_from(funnel, funnel["day"][-1] - _USUAL_DAYS + timedelta(1))
    wanted = min(max(fortnight, _USUAL_BUYERS), most)
    wanted = max(wanted, int(funnel.filter(pl.col("purchase") > 0)["purchase"].tail(1).sum()))
    day: date = funnel.filter(pl.col("purchase").cum_sum(reverse=True) <= wanted)["day"][0]
    return day


def check_test_days(funnel: pl.DataFrame, test_from: date) -> None:
    first, last = funnel["day"][0], funnel["day"][-1]
    if not first < test_from <= last:
        raise NotEnoughDataError(
            f"The shop's events run from {first} to {last}, so testing from {test_from} leaves "
            "nothing to learn from or nothing to test on. Choose a day in between."
        )
    if (buyers := buyers_from(funnel, test_from)) < FEWEST_TEST_BUYERS:
        raise too_few(test_from, buyers)


def too_few(test_from: date, buyers: int) -> NotEnoughDataError:
    return NotEnoughDataError(
        f"A test needs {FEWEST_TEST_BUYERS} sessions with a purchase and as many without, and "
        f"from {test_from} on {buyers} have a purchase. Test from an earlier day, or load more."
    )
