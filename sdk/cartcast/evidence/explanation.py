"""The results of `explain`. SHAP values are in log-odds: above 0 they raise the score."""

from datetime import datetime
from itertools import groupby

import msgspec

from cartcast.evidence.comparison import Driver
from cartcast.output import Written

_SHOWN_DRIVERS, _SHOWN_EVENTS, _SHOWN_REASONS = 15, 40, 5
DIRECTIONS = {
    "raises": "more raises the score",
    "lowers": "more lowers the score",
    "varies": "depends on the value",
}


class Overall(msgspec.Struct, frozen=True):
    model: str
    drivers: list[Driver]
    written: Written | None

    def __str__(self) -> str:
        shown = self.drivers[:_SHOWN_DRIVERS]
        rows = (
            f"  {d.input:<48}{d.mean_shap:>6.3f}{d.share:>6.0%}  {DIRECTIONS[d.direction]}"
            for d in shown
        )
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


class VisitorExplanation(msgspec.Struct, frozen=True):
    """The score explained is the last of `events`: the visitor's latest before any purchase.

    Times are in the shop's zone.
    """

    visitor_id: str
    model: str
    p_purchase: float
    band: str
    then_bought: bool
    events: list[EventEffect]
    trees: str | None
    sessions: list[SessionShap]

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
            lines += (
                f"    {reason.input:<48}{reason.value[-30:]:<31}{reason.shap:>+13.2f}"
                for reason in each.reasons[:_SHOWN_REASONS]
            )
        return "\n".join(lines)
