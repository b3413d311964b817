"""What a way of training a model is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cartcast.model.examples import NOT_KNOWN, Examples
from cartcast.model.sampling import batches
from cartcast.model.survey import Survey

_WEEK = 7 * 86_400_000_000


@dataclass(frozen=True)
class TrainingData:
    examples: Examples
    survey: Survey

    def validation_start(self) -> int:
        """In epoch microseconds: the last week, or 15% to 30% of the buyers where that differs."""
        time = self.examples.column("time")
        starts = time[(self.examples.label("purchase") == 1) & (self.examples.position == 1)]
        earliest, latest = np.quantile(starts, [0.7, 0.85])
        return int(np.clip(time.max() - _WEEK, earliest, latest))

    def earlier(self) -> Examples:
        """The events before the validation days."""
        return self.examples[self.examples.column("time") < self.validation_start()]

    def validation(self) -> Examples:
        """The visitors of the validation days, with all their history but only those labels."""
        is_late = self.examples.column("time") >= self.validation_start()
        bounds = self.examples.visitor_bounds()
        rows = np.repeat(is_late[bounds[1:] - 1], np.diff(bounds))
        examples = self.examples[rows]
        examples.labels[~is_late[rows]] = NOT_KNOWN
        return examples

    def utc_offset_h(self) -> int:
        end: datetime = self.survey.coverage.end
        offset = end.astimezone(ZoneInfo(self.survey.coverage.timezone)).utcoffset()
        return round(offset.total_seconds() / 3600) if offset else 0


@dataclass(frozen=True)
class Fitted:
    """
    Attributes:
        module: Fitted on all days. `module(events, at)` gives bundle.OUTPUTS, and can be traced.
        held_out: The same, fitted without the validation days.
        settings: What was chosen on them.
    """

    module: torch.nn.Module
    held_out: torch.nn.Module
    settings: dict[str, Any]
    calibrated: bool


def predict(model: Callable[[Tensor, Tensor], Tensor], examples: Examples) -> NDArray[np.float32]:
    """`model(events, at)` for the rows whose purchase label is known."""
    parts = []
    with torch.no_grad():
        for batch in batches(examples, 16_384):
            at = np.flatnonzero(batch.label("purchase") != NOT_KNOWN)
            if len(at):
                parts.append(model(torch.from_numpy(batch.events), torch.from_numpy(at)).numpy())
    return np.concatenate(parts)
