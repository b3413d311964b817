"""Times cartcast beside a peer, in turns, so that a busy moment falls on both."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

REPO = Path(__file__).parents[1]
DATA = REPO.parent / "shared" / "data"


@dataclass(frozen=True)
class Comparison:
    """`goal` is the least wanted value of `ratio`, the peer's amount over ours."""

    job: str
    peer: str
    ours: float
    theirs: float
    goal: float | None = None
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


def seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def race(*runners: Callable[[], object], rounds: int = 3) -> list[float]:
    """Each runner's best time, in seconds."""
    times = [[seconds(runner) for runner in runners] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]
