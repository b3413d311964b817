"""An LSTM over many sequences of uneven length, with no padding.

The sequences lie end to end. Before each goes one extra row, whose own input shuts the gates
and so zeroes the state. To train, the stream is folded at those rows into parallel lanes.
"""

import heapq
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

_SHUT = -1e4
_ROWS_PER_LANE = 64
_STEP_MULTIPLE = 8


class StreamLstm(nn.Module):
    reset_row: Tensor

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs + 1, width)
        self._shut()
        self.register_buffer("reset_row", pad(torch.zeros(1, inputs), (0, 1), value=1))

    def _shut(self) -> None:
        self.get_parameter("lstm.weight_ih_l0").data[:, -1] = _SHUT

    def forward(self, rows: Tensor, is_start: Tensor, *, before: bool = False) -> Tensor:
        """The state after each row or, with `before`, the state that the row met."""
        place = (is_start + 1).cumsum(0) - 1
        if torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            return self._in_one_lane(rows, place)[place - 1 if before else place]
        # No gradient reaches these weights, but weight decay would open them in time.
        self._shut()
        place, lanes, steps = _fold(place, is_start)
        stream = self.reset_row.expand(steps * lanes, -1).index_put((place,), pad(rows, (0, 1)))
        states: Tensor = self.lstm(stream.view(-1, lanes, self.lstm.input_size))[0]
        states = states.reshape(-1, self.lstm.hidden_size)
        return states.index_select(0, place - lanes if before else place)

    def _in_one_lane(self, rows: Tensor, place: Tensor) -> Tensor:
        """For the graph: every size is a tensor, and operators are few."""
        steps: Any = place[-1] + 1
        sources = torch.zeros(steps, dtype=torch.int64).scatter(
            0, place, torch.ones_like(place).cumsum(0)
        )
        stream = torch.cat([self.reset_row, pad(rows, (0, 1))])[sources]
        empty = torch.zeros(1, 1, self.lstm.hidden_size)
        states: Tensor = self.lstm(stream[:, None], (empty, empty))[0]
        return states[:, 0]


def _fold(place: Tensor, is_start: Tensor) -> tuple[Tensor, int, int]:
    """Places in a grid of steps by lanes, with each sequence whole in one lane."""
    rows = int(place[-1]) + 1
    if rows < _ROWS_PER_LANE:
        return place, 1, rows
    begins = place[is_start.nonzero()[:, 0]] - 1
    lane_of, offsets, lanes = _fill_lanes(torch.diff(begins, append=place[-1:] + 1).tolist())
    sequence = is_start.cumsum(0) - 1
    step = place + (torch.tensor(offsets) - begins)[sequence]
    # torch builds and keeps a kernel for each shape, so few shapes save time and much memory.
    steps = _STEP_MULTIPLE * (int(step.max()) // _STEP_MULTIPLE + 1)
    return step * lanes + torch.tensor(lane_of)[sequence], lanes, steps


def _fill_lanes(lengths: list[int]) -> tuple[list[int], list[int], int]:
    """Each sequence's lane and first step. Long ones go first, so that short ones fill the gaps."""
    lanes = 2 ** (max(1, sum(lengths) // max(_ROWS_PER_LANE, *lengths)).bit_length() - 1)
    ends = [(0, lane) for lane in range(lanes)]
    lane_of, offsets = [0] * len(lengths), [0] * len(lengths)
    for sequence in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        offsets[sequence], lane_of[sequence] = end, lane = ends[0]
        heapq.heapreplace(ends, (end + lengths[sequence], lane))
    return lane_of, offsets, lanes
