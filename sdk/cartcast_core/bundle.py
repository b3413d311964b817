"""A model version: an ONNX graph and the JSON that says how to feed it. Neither ever changes."""

from datetime import date
from pathlib import Path
from typing import Any

import msgspec

from cartcast_core.funnel import Rule
from cartcast_core.stored import read_stored

FORMAT = 1
GRAPH_FILE = "model.onnx"
INFO_FILE = "model.json"

# How a session can end. A mix of steps that is none of the others counts as `visit`.
PATHS = ("visit", "product", "cart", "cart_checkout", "direct_checkout", "purchase")
# The graph takes `events` (rows of encoding.COLUMNS) and `at` (the rows to score), and gives these.
OUTPUTS = ("p_purchase", "p_leave", "p_purchase_7d", *(f"p_path_{path}" for path in PATHS))
# The top share of scores that is `high`, and the next that is `medium`.
HIGH_SHARE, MEDIUM_SHARE = 0.05, 0.15


class ModelInfo(msgspec.Struct, frozen=True, kw_only=True):
    """
    Attributes:
        kinds: The kinds that the model reads. It ignores all others.
        prior: OUTPUTS for a visitor with no event that the model reads.
        high_from, medium_from: The least `p_purchase` of each band.
        settings: What was chosen on the validation days.
        validation: How a model trained without those days did on them.
    """

    format: int = FORMAT
    version: str
    model: str
    calibrated: bool
    seed: int
    first_day: date
    last_day: date
    sessions: int
    buying_sessions: int
    kinds: tuple[str, ...]
    vocabularies: dict[str, list[str]]
    rules: tuple[Rule, ...]
    prior: tuple[float, ...]
    high_from: float
    medium_from: float
    settings: dict[str, Any]
    validation: dict[str, Any]


class Bundle(msgspec.Struct, frozen=True):
    info: ModelInfo
    graph: bytes

    def files(self) -> dict[str, bytes]:
        info = msgspec.json.format(msgspec.json.encode(self.info), indent=1)
        return {GRAPH_FILE: self.graph, INFO_FILE: info}


def read_bundle(folder: Path) -> Bundle:
    info = read_stored(folder / INFO_FILE, ModelInfo, format=FORMAT, remedy="Train again.")
    return Bundle(info, (folder / GRAPH_FILE).read_bytes())
