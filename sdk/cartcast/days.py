"""A DAY is a date in the shop's zone."""

from datetime import UTC, date, datetime, time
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
