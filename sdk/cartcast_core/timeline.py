"""One visitor's events, as they arrive live, put in the order of the event table."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from cartcast_core.schema import RANK, SESSION_TIMEOUT, TIE_BREAKERS, Event

# Time in microseconds, the kind's rank, the session, and the event.
Entry = tuple[int, int, str, Event]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_TIMEOUT = SESSION_TIMEOUT // _MICROSECOND
_OTHER, _PURCHASE = RANK["other"], RANK["purchase"]


def micros(time: datetime | float) -> int:
    """An event's time in epoch microseconds."""
    return (time - _EPOCH) // _MICROSECOND if isinstance(time, datetime) else round(time * 1000)


def in_order(events: Iterable[Event]) -> list[Entry]:
    """Sorted, each with a session, without repeats, and with one purchase per order."""
    entries = _sorted(
        [(micros(e.time), RANK.get(e.kind, _OTHER), _text(e.session_id), e) for e in events]
    )
    if not all(entry[2] for entry in entries):
        entries = _sorted(_with_sessions(entries))
    orders: set[str] = set()
    return [e for e in entries if e[1] != _PURCHASE or _is_new(_text(e[3].order_id), orders)]


def _sorted(entries: list[Entry]) -> list[Entry]:
    by_instant: dict[tuple[int, int, str], list[Entry]] = {}
    for entry in entries:
        by_instant.setdefault(entry[:3], []).append(entry)
    ordered = []
    for _, tied in sorted(by_instant.items()):
        ordered += _untied(tied) if len(tied) > 1 else tied
    return ordered


def _untied(tied: list[Entry]) -> list[Entry]:
    """Of copies that differ in a detail, the same one stays whichever came first."""
    distinct = {
        tuple(_text(getattr(entry[3], field)) for field in TIE_BREAKERS[1:]): entry
        for entry in sorted(tied, key=repr)
    }
    return [distinct[key] for key in sorted(distinct)]


def _with_sessions(entries: list[Entry]) -> list[Entry]:
    """An event with no session joins the one before it, or starts one after 30 idle minutes."""
    filled: list[Entry] = []
    for time, rank, session, event in entries:
        if not session:
            continues = filled and time - filled[-1][0] <= _TIMEOUT
            session = filled[-1][2] if continues else str(time // 1_000_000)
        filled.append((time, rank, session, event))
    return filled


def _is_new(order: str, seen: set[str]) -> bool:
    is_new = not order or order not in seen
    seen.add(order)
    return is_new


def _text(value: str | int | None) -> str:
    return "" if value is None or value == "(not set)" else str(value)
