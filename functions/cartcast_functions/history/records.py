"""The stored format, and how a set of stored entries becomes one visitor's history.

A history depends only on which entries there are, never on the order in which they came.
"""

from collections import Counter
from collections.abc import Iterable

import msgspec

from cartcast_core.schema import Event

# Each entry's first byte. Entries of another format are neither read nor removed.
FORMAT = b"\x01"

KEPT_EVENTS = 200
# Well under DynamoDB's 400 KB an item, whatever the events hold.
KEPT_BYTES = 100_000
# No frequency cap counts higher.
KEPT_PER_OFFER = 20
# How far apart two copies of one event may be timed, if nothing else tells copies from repeats.
COPIES_WITHIN_MS = 10_000


class Record(msgspec.Struct, array_like=True, gc=False):
    """An event, or the name of an offer that the event with this `mark` qualified for.

    Attributes:
        mark: A hash that is the same for every copy of a live event. Empty for a loaded one.
        is_numbered: The mark covers the sender's own numbering, so no other event has it.
    """

    time_ms: float
    content: Event | str
    mark: bytes = b""
    is_numbered: bool = False

    def pack(self) -> bytes:
        return FORMAT + msgspec.msgpack.encode(self)

    def has_same_cause(self, other: "Record") -> bool:
        is_near = abs(self.time_ms - other.time_ms) <= COPIES_WITHIN_MS
        return bool(self.mark) and self.mark == other.mark and (self.is_numbered or is_near)


_RECORD = msgspec.msgpack.Decoder(Record)


class History(msgspec.Struct):
    """
    Attributes:
        events, offers: Oldest first.
        surplus: Entries that are expired, copies, or past a bound.
    """

    events: list[Record]
    offers: list[Record]
    surplus: set[bytes]
    has_expired: bool


def read_history(entries: Iterable[bytes], since_ms: float) -> History:
    records = {entry: _RECORD.decode(entry[1:]) for entry in entries if entry[:1] == FORMAT}
    by_time = sorted((r.time_ms, entry) for entry, r in records.items() if r.time_ms >= since_ms)
    distinct = _without_copies({entry: records[entry] for _, entry in by_time})
    history = History([], [], set(records), len(by_time) < len(records))
    size, times_offered = 0, Counter[str]()
    for entry in reversed(distinct):
        record = records[entry]
        if isinstance(record.content, str):
            times_offered[record.content] += 1
            kept, has_room = history.offers, times_offered[record.content] <= KEPT_PER_OFFER
        else:
            size += len(entry)
            kept, has_room = history.events, len(history.events) < KEPT_EVENTS
            has_room &= size <= KEPT_BYTES
        if has_room:
            kept.append(record)
            history.surplus.remove(entry)
    history.events.reverse()
    history.offers.reverse()
    return history


def _without_copies(records: dict[bytes, Record]) -> list[bytes]:
    """The earliest copy counts. Loaded events stand for the live ones of the time they cover."""
    loaded_until = {
        record.content.session_id: record.time_ms + COPIES_WITHIN_MS
        for record in records.values()
        if isinstance(record.content, Event) and not record.mark
    }
    latest: dict[tuple[bytes, bool], Record] = {}
    distinct = []
    for entry, record in records.items():
        content = record.content
        cause = (record.mark, isinstance(content, str))
        if cause in latest and record.has_same_cause(latest[cause]):
            continue
        latest[cause] = record
        is_live = isinstance(content, Event) and record.mark
        if not is_live or record.time_ms > loaded_until.get(content.session_id, 0):  # type: ignore[union-attr]
            distinct.append(entry)
    return distinct
