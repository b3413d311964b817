"""The results of `explain`. SHAP values are in log-odds: above 0 they raise the score."""

from collections.abc import Sequence
from datetime import datetime
from itertools import groupby

import msgspec

from cartcast.evaluation.compare_results import Driver
from cartcast.output import Result, Written, text_table

_SHOWN_DRIVERS, _SHOWN_EVENTS, _SHOWN_REASONS = 15, 40, 5
DIRECTIONS = {
    "raises": "more raises the score",
    "lowers": "more lowers the score",
    "varies": "depends on the value",
}


class OverallExplanation(Result, frozen=True):
    model: str
    drivers: list[Driver]
    written: Written | None

    def __str__(self) -> str:
        shown = self.drivers[:_SHOWN_DRIVERS]
        cells = (
            ("", d.input, f"{d.mean_shap:.3f}", f"{d.share:.0%}", DIRECTIONS[d.direction])
            for d in shown
        )
        rows = text_table(cells, right=(2, 3))
        head = f"What moves the trees of {self.model}, by mean absolute SHAP value and its share:"
        if not shown:
            head = f"The trees of {self.model} found nothing to go by."
        return "\n".join([head, *rows, *([str(self.written)] if self.written else [])])


class EventEffect(msgspec.Struct, frozen=True):
    """
    Attributes:
        change: `p_purchase` less that after the event before.
        effect: The explained score less what it would be had this event not happened.
    """

    session_id: str
    time: datetime
    kind: str
    page: str | None
    p_purchase: float
    change: float
    effect: float

    def label(self) -> str:
        return f"{self.time:%Y-%m-%d %H:%M:%S}  {self.kind:<17}{(self.page or '')[-40:]:<41}"


class Reason(msgspec.Struct, frozen=True):
    input: str
    value: str
    shap: float


class SessionShap(msgspec.Struct, frozen=True):
    """`base` and all `reasons` add up to the trees' log-odds at `time`."""

    session_id: str
    time: datetime
    base: float
    reasons: list[Reason]


class VisitorExplanation(Result, frozen=True):
    """The score explained is the last of `events`: the visitor's latest before any purchase.

    Times are in the shop's zone.
    """

    visitor_id: str
    model: str
    p_purchase: float
    band: str
    then_bought: bool
    events: list[EventEffect]
    trees: str | None = None
    sessions: Sequence[SessionShap] = ()

    def __str__(self) -> str:
        sequel = " They then bought." if self.then_bought else ""
        lines = [
            f"Visitor {self.visitor_id} had a {self.p_purchase:.1%} chance of buying ({self.band}) "
            f"at {self.events[-1].time:%Y-%m-%d %H:%M:%S}, by model {self.model}.{sequel}",
            "\nThe score after each of the latest events, and its change in points:",
        ]
        for session, events in groupby(self.events[-_SHOWN_EVENTS:], lambda e: e.session_id):
            lines.append(f"  Session {session}")
            lines += (f"    {e.label()}{e.p_purchase:>6.1%}{100 * e.change:>+7.1f}" for e in events)
        lines.append("\nThe events that it owes most to, in points against leaving the event out:")
        strongest = sorted(self.events, key=lambda event: -abs(event.effect))[:_SHOWN_REASONS]
        lines += (f"    {e.label()}{100 * e.effect:>+13.1f}" for e in strongest)
        if self.sessions:
            lines.append(f"\nThe largest SHAP values of the trees of {self.trees}, in log-odds:")
        for each in self.sessions[-_SHOWN_REASONS:]:
            lines.append(f"  Session {each.session_id}, at {each.time:%Y-%m-%d %H:%M:%S}")
            reasons = each.reasons[:_SHOWN_REASONS]
            cells = (("  ", r.input, r.value[-30:], f"{r.shap:+.2f}") for r in reasons)
            lines += text_table(cells, right=[3])
        return "\n".join(lines)
