"""What `check` found, and how it is printed."""

from collections.abc import Iterator, Sequence
from datetime import date
from itertools import groupby
from typing import Any

import msgspec
import polars as pl

DAYS_PRINTED = 14

_RULE_KEYS = {
    "name": "name",
    "event_category": "category",
    "event_action": "action",
    "goal": "goal",
}


class Checkup(msgspec.Struct):
    """Days are the shop's own.

    Attributes:
        source: The type of the shop's source, if it has one.
        source_days: How many days the source offers; None if it could not be asked.
        error: Why the source or the deployed function failed its test.
        endpoint: The result of testing the deployed function, if an address was given.
        missing_days: Days with no session, between the first and the last.
        funnel: By day, the sessions and how many of them reached each step.
        outages: The days on which a step was seen far less than expected.
        left_out: Stored rows that filters keep out of the events, by reason.
        unmapped: Frequent events that no funnel rule maps.
        buyers: Sessions with a purchase.
    """

    source: str | None
    source_days: int | None
    error: str | None
    endpoint: Any
    days_present: int
    first_day: date | None
    last_day: date | None
    missing_days: list[date]
    funnel: pl.DataFrame
    outages: pl.DataFrame
    left_out: dict[str, int]
    unmapped: pl.DataFrame
    buyers: int
    buyers_needed: int
    next_steps: list[str] = []

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        if self.source_days is not None:
            yield f"Source: access to {self.source} works, and it offers {self.source_days:,} days."
        elif self.source is None:
            yield "Source: none in shop.toml; events come from files."
        if self.error:
            yield f"Failed: {self.error}"
        if self.endpoint is not None:
            yield str(self.endpoint)
        if self.days_present:
            missing = f" ({_spans(self.missing_days)})" if self.missing_days else ""
            yield (
                f"Days: {self.days_present:,} from {self.first_day} to {self.last_day}; "
                f"{len(self.missing_days):,} missing{missing}."
            )
            yield from self._funnel_lines()
        for why, count in self.left_out.items():
            yield f"Rows left out, {why}: {count:,}"
        if self.unmapped.height:
            yield "Frequent events that no rule maps:"
        for event in self.unmapped.iter_rows(named=True):
            keys = _RULE_KEYS.items()
            named = ", ".join(
                f"{key} = {event[field][:80]!r}" for field, key in keys if event[field]
            )
            yield f"  {named}: {event['sessions']:,} sessions"
        yield f"Buyers: {self.buyers:,} so far, {self.buyers_needed} needed."
        yield "Next:"
        yield from (f"  - {step}" for step in self.next_steps)

    def _funnel_lines(self) -> Iterator[str]:
        broken = set(self.outages.select("day", "kind").iter_rows())
        shown = {*self.funnel["day"].tail(DAYS_PRINTED), *self.outages["day"].tail(DAYS_PRINTED)}
        steps = self.funnel.columns[1:]
        yield "Sessions that reached each step (! marks a tracking outage; --json has every day):"
        yield "  day       " + "".join(f"{step:>13} " for step in steps).rstrip()
        rows = [row for row in self.funnel.iter_rows() if row[0] in shown]
        for day, *counts in [*rows, ("all days", *self.funnel[steps].sum().row(0))]:
            marks = ("!" if (day, step) in broken else " " for step in steps)
            cells = (f"{count:>13,}{mark}" for count, mark in zip(counts, marks, strict=True))
            yield f"  {day!s:10}{''.join(cells)}".rstrip()
        for (kind,), days in self.outages.group_by("kind", maintain_order=True):
            yield f"Tracking outage of {kind}: {_spans(days['day'].to_list())}"


def _spans(days: Sequence[date]) -> str:
    """Sorted days, with each run of them as `first to last`."""
    runs = groupby(enumerate(days), lambda place: place[1].toordinal() - place[0])
    spans = ([day for _, day in run] for _, run in runs)
    return ", ".join(f"{span[0]} to {span[-1]}" if span[1:] else str(span[0]) for span in spans)
