"""What a comparison shows, in plain words that claim no more than its intervals allow."""

from collections.abc import Sequence

from cartcast.evaluation.compare_results import LAUNCH_DAY, CloseUp, Contender, Moment, Verdict
from cartcast.evaluation.moments import RULE
from cartcast.evaluation.periods import ENOUGH_TEST_BUYERS

HEADLINES = {
    "ahead": "The score finds buyers better than a simple rule does.",
    "level": "The score is not clearly better than a simple rule.",
    "behind": "A simple rule finds buyers better than the score does.",
    "thin": "There are too few purchases to tell how good the score is.",
    "alarm": "Check your tracking before you trust these figures.",
    "untested": "There are too few purchases to test a score yet.",
}
# Scores that are within this share of the true rate count as right.
_TOLERANCE = 0.25


def verdict(
    models: Sequence[Contender], moments: Sequence[Moment], detail: CloseUp, live: str | None
) -> Verdict:
    by_name = {model.name: model for model in models}
    subject, lead = by_name[detail.model], by_name[detail.model].auc_over_rule
    moment = next(moment for moment in moments if moment.name == detail.moment)
    result = moment.results[subject.name]
    alarms = {a.input: f"At {m.name}, {a}" for m in reversed(moments) for a in m.alarms}

    finding = "ahead" if lead.low > 0 else "behind" if lead.high < 0 else "level"
    reasons = [
        f"Shown one session that bought and one that did not, it ranks the buyer higher "
        f"{subject.auc.value:.0%} of the time; the rule, {subject.auc.value - lead.value:.0%}. "
        f"The difference is {100 * lead.value:+.1f} points, and could be anywhere from "
        f"{100 * lead.low:+.1f} to {100 * lead.high:+.1f}.",
        f"At {moment.name}, the 5% of sessions with the highest scores held {detail.gains[5]:.0%} "
        f"of the {moment.buyers:,} purchases; the rule's top 5% held {detail.rule_gains[5]:.0%}.",
    ]
    if subject.auc.low <= 0.5:
        finding = "level" if finding == "ahead" else finding
        reasons.append("It is not clearly better than guessing.")
    if ratio := result.calibration:
        expected = f"At {moment.name} it expected {ratio.value * moment.buyers:,.0f} purchases"
        is_off = abs(ratio.value - 1) > _TOLERANCE and not ratio.low <= 1 <= ratio.high
        advice = ": rely on the order of its scores, not on their size." if is_off else "."
        reasons.append(f"{expected}, and there were {moment.buyers:,}{advice}")
    if subject.name == "default":
        reasons.append(
            "On launch day no browser holds any earlier session yet. Without them it ranks the "
            f"buyer higher {by_name[LAUNCH_DAY].auc.value:.0%} of the time, against "
            f"{subject.auc.value:.0%} with them."
        )
    rivals = [m for m in models if m.name not in (RULE, LAUNCH_DAY, subject.name)]
    reasons += _better_rivals(subject, rivals, moments)
    if subject.last_day and (subject.version is None or subject.version != live):
        reasons.append(
            f"These figures are for the {subject.name} model trained up to {subject.last_day}, "
            + ("not for the live version." if live else "as the shop has no live version yet.")
        )
    if (buyers := max(moment.buyers for moment in moments)) < ENOUGH_TEST_BUYERS:
        finding = "thin"
        reasons.insert(0, f"The test days hold {buyers} purchases; wait for {ENOUGH_TEST_BUYERS}.")
    if alarms:
        finding, reasons = "alarm", [*alarms.values(), *reasons]
    return Verdict(finding, HEADLINES[finding], reasons)


def _better_rivals(
    subject: Contender, rivals: Sequence[Contender], moments: Sequence[Moment]
) -> list[str]:
    """Models whose AUC, at every moment that both score, is above the subject's whole interval."""
    return [
        f"The model {rival.name!r} did clearly better."
        for rival in rivals
        if all(
            moment.results[rival.name].auc.value > moment.results[subject.name].auc.high
            for moment in moments
            if {rival.name, subject.name} <= moment.results.keys()
        )
    ]
