"""The result of `compare`, which holds aggregates only, and the copy that a shop keeps of it."""

import hashlib
from datetime import date
from importlib.metadata import version
from typing import TYPE_CHECKING

import msgspec

from cartcast.evidence.alarm import Alarm
from cartcast.evidence.metrics import Estimate
from cartcast.output import replacing

if TYPE_CHECKING:
    from cartcast.shop.folder import ShopFolder

FORMAT = 1
FILE = "comparison.json"
LAUNCH_DAY = "default on launch day"


class Model(msgspec.Struct, frozen=True):
    """
    Attributes:
        version: The stored version that was judged, or None if it was trained for the occasion.
        auc: The mean over the moments that it scores.
        auc_over_rule: The same less the rule's, with a paired interval.
    """

    name: str
    version: str | None
    last_day: date | None
    auc: Estimate
    auc_over_rule: Estimate


class Result(msgspec.Struct, frozen=True):
    """`f1` needs buyers at this moment before the test days; the rule has no `calibration`."""

    auc: Estimate
    pr_auc: Estimate
    lift: Estimate
    auc_over_rule: Estimate
    calibration: Estimate | None = None
    threshold: float | None = None
    f1: Estimate | None = None
    accuracy: Estimate | None = None
    sensitivity: Estimate | None = None
    specificity: Estimate | None = None


class Moment(msgspec.Struct, frozen=True):
    name: str
    sessions: int
    buyers: int
    results: dict[str, Result]
    alarms: list[Alarm]


class ScoreGroup(msgspec.Struct, frozen=True):
    mean_score: float
    sessions: int
    buyers: int


class CloseUp(msgspec.Struct, frozen=True):
    """One model at one moment, in more detail.

    Attributes:
        gains, rule_gains: The share of buyers in the top 0%, 1%, ... 100% of sessions.
        order_value: The mean revenue of a session with a purchase.
        correlations: Spearman's, between the numbers known at this moment and `bought`.
    """

    model: str
    moment: str
    gains: list[float]
    rule_gains: list[float]
    groups: list[ScoreGroup]
    order_value: float
    correlations: dict[str, list[float]]


class Driver(msgspec.Struct, frozen=True):
    """An input's mean absolute SHAP value, in log-odds, and its share of all inputs'.

    `direction` says what more of it does to the score: `raises`, `lowers` or `varies`.
    """

    input: str
    mean_shap: float
    share: float
    direction: str


class Comparison(msgspec.Struct, frozen=True):
    test_from: date
    test_to: date
    verdict: "Verdict"
    models: list[Model]
    moments: list[Moment]
    close_up: CloseUp
    drivers: list[Driver]
    notes: list[str]

    def __str__(self) -> str:
        width = max(len(model.name) for model in self.models) + 2
        lines = [f"Test days {self.test_from} to {self.test_to}, with 95% intervals by visitor."]
        for moment in self.moments:
            lines.append(f"\nAt {moment.name}: {moment.sessions:,} sessions, {moment.buyers:,} buy")
            lines.append(" " * (width + 2) + "".join(f"{c:<21}" for c, _ in COLUMNS.values()))
            for name, result in moment.results.items():
                cells = (_cell(getattr(result, key), spec) for key, (_, spec) in COLUMNS.items())
                lines.append(f"  {name:<{width}}" + "".join(f"{cell:<21}" for cell in cells))
            lines += (f"  ALARM: {alarm}" for alarm in moment.alarms)
        return "\n".join(map(str.rstrip, [*lines, "", *self.notes, str(self.verdict)]))


class Verdict(msgspec.Struct, frozen=True):
    """`finding` is `ahead`, `level`, `behind`, `thin`, `alarm` or `untested`."""

    finding: str
    headline: str
    reasons: list[str]

    def __str__(self) -> str:
        return "\n".join([self.headline, *(f"- {reason}" for reason in self.reasons)])


# The heading and the number format of each measure that is shown.
COLUMNS = {
    "auc": ("ROC-AUC", ".3f"),
    "pr_auc": ("PR-AUC", ".3f"),
    "lift": ("Top-5% lift", ".1f"),
    "f1": ("F1", ".2f"),
    "calibration": ("Score / true rate", ".2f"),
}


def _cell(figure: Estimate | None, spec: str) -> str:
    return "-" if figure is None else format(figure, spec).replace(" to ", "-")


class _Kept(msgspec.Struct):
    format: int
    state: str
    comparison: msgspec.Raw


def live_model(shop: "ShopFolder") -> str:
    """The kind of model that the shop runs, or would."""
    return shop.versions.read().info.model if shop.versions.live_history() else "default"


def state_of(shop: "ShopFolder") -> str:
    """Changes with the shop's events, the way that they are read, and its live model."""
    config = shop.config
    files = [file.path for file in shop.store.files()]
    state = files, config.timezone, config.rules, config.filters, shop.versions.live_history()[-1:]
    return hashlib.sha256(msgspec.json.encode([version("cartcast"), *state])).hexdigest()


def keep(shop: "ShopFolder", state: str, comparison: Comparison) -> None:
    kept = _Kept(FORMAT, state, msgspec.Raw(msgspec.json.encode(comparison)))
    with replacing(shop.path / FILE) as draft:
        draft.write_bytes(msgspec.json.encode(kept))


def kept(shop: "ShopFolder") -> Comparison | None:
    """The last comparison, if it still describes the shop."""
    try:
        found = msgspec.json.decode((shop.path / FILE).read_bytes(), type=_Kept)
        if (found.format, found.state) != (FORMAT, state_of(shop)):
            return None
        return msgspec.json.decode(found.comparison, type=Comparison)
    except (FileNotFoundError, msgspec.DecodeError):
        return None
