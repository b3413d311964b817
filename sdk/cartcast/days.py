"""A DAY is a date in the shop's zone."""

from collections.abc import Iterable
from datetime import UTC, date, datetime, time
from itertools import groupby
from zoneinfo import ZoneInfo

from cartcast_core.errors import InputError

Day = date | str


def parse_day(day: Day) -> date:
    try:
        return date.fromisoformat(str(day).removesuffix(" 00:00:00"))
    except ValueError:
        raise InputError(f"{day!r} is not a day. Write it like 2027-01-31.") from None


def day_start(day: Day, timezone: str) -> datetime:
    """The day's first instant, in UTC."""
    return datetime.combine(parse_day(day), time(), ZoneInfo(timezone)).astimezone(UTC)


def spans(days: Iterable[date]) -> list[tuple[date, date]]:
    """The first and the last of each run of consecutive days."""
    runs = groupby(enumerate(sorted(days)), lambda entry: entry[1].toordinal() - entry[0])
    return [(run[0][1], run[-1][1]) for run in (list(entries) for _, entries in runs)]


def in_words(days: Iterable[date]) -> str:
    return ", ".join(str(one) if one == last else f"{one} to {last}" for one, last in spans(days))
