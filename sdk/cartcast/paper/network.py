"""The published double LSTM: on whole sessions to train, and on the session so far to score."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from cartcast.model.features import previous
from cartcast.model.stream import StreamLstm
from cartcast.paper.inputs import (
    HIT_INPUTS,
    SESSION_INPUTS,
    TRANSACTION,
    VISITOR_INPUTS,
    Inputs,
    Reader,
)
from cartcast_core.bundle import PATHS

WIDTH = 30
# Cell states are rebuilt exactly from up to 2**14 earlier rows.
_DOUBLINGS = 14

Scaling = Literal["min-max", "standard"]


class Scaler(nn.Module):
    centre: Tensor
    spread: Tensor

    def __init__(self, rows: Tensor, scaling: Scaling) -> None:
        super().__init__()
        if scaling == "min-max":
            centre, spread = rows.amin(0), rows.amax(0) - rows.amin(0)
        else:
            centre, spread = rows.mean(0), rows.std(0, correction=0)
        self.register_buffer("centre", centre)
        self.register_buffer("spread", spread.where(spread > 0, 1))

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.centre) / self.spread


class BranchingLstm(StreamLstm):
    """Can also take one more step from the middle of a sequence, with another row."""

    def branch(self, rows: Tensor, is_start: Tensor, places: Tensor, instead: Tensor) -> Tensor:
        """The state after each row of `instead`, had it stood at its one of `places`."""
        met = self(rows, is_start, before=True)
        kept, added, _ = self._gates(rows, met)
        goes_on = (1 - is_start)[:, None].float()
        cell_met = previous(_running(kept * goes_on, added)) * goes_on
        kept, added, shown = self._gates(instead, met[places])
        return shown * (kept * cell_met[places] + added).tanh()

    def _gates(self, rows: Tensor, met: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The share of the cell that is kept, what is added to it, and the share that is shown."""
        weights = dict(self.lstm.named_parameters())
        gates = linear(rows, weights["weight_ih_l0"][:, :-1], weights["bias_ih_l0"])
        gates = gates + linear(met, weights["weight_hh_l0"], weights["bias_hh_l0"])
        admit, keep, candidate, show = gates.split([WIDTH] * 4, 1)
        return keep.sigmoid(), admit.sigmoid() * candidate.tanh(), show.sigmoid()


def _running(kept: Tensor, added: Tensor) -> Tensor:
    """cell[t] = kept[t] * cell[t - 1] + added[t], with kept[0] = 0. An LSTM hides its cells."""
    row = torch.ones_like(kept[:, 0], dtype=torch.int64).cumsum(0) - 1
    for doubling in range(_DOUBLINGS):
        back = (row - 2**doubling).clamp(min=0)
        added, kept = added + kept * added[back], kept * kept[back]
    return added


class PaperNetwork(nn.Module):
    """The scalers are for HIT_INPUTS, SESSION_INPUTS and VISITOR_INPUTS."""

    def __init__(self, read: Reader, hits: Scaler, sessions: Scaler, visitors: Scaler) -> None:
        super().__init__()
        self.read = read
        self.scale_hits, self.scale_sessions, self.scale_visitors = hits, sessions, visitors
        self.hit_lstm = BranchingLstm(len(HIT_INPUTS), WIDTH)
        self.session_lstm = BranchingLstm(WIDTH + len(SESSION_INPUTS) + len(PATHS), WIDTH)
        self.hidden = nn.Linear(WIDTH + len(VISITOR_INPUTS), WIDTH)
        self.logits = nn.Linear(WIDTH, len(PATHS))

    def whole_sessions(self, inputs: Inputs) -> Tensor:
        """As published: a value for each session and each of PATHS, from all of its hits."""
        states = self.session_lstm(self._session_rows(inputs), inputs.opens_visitor)
        return self._head(states, inputs.visitors)

    def so_far(self, inputs: Inputs, at: Tensor) -> Tensor:
        """The same for the events `at`, as if their sessions ended there."""
        now = self.scale_hits(inputs.hit_so_far[at])
        hits = self.scale_hits(inputs.hits)
        hit_states = self.hit_lstm.branch(hits, inputs.opens_session, inputs.hit[at], now)
        rows, session = self._session_rows(inputs), inputs.session[at]
        instead = torch.cat([hit_states, rows[session][:, WIDTH:]], 1)
        states = self.session_lstm.branch(rows, inputs.opens_visitor, session, instead)
        return self._head(states, inputs.visitors[session])

    def forward(self, events: Tensor, at: Tensor) -> Tensor:
        """bundle.CHANCES for the rows `at`."""
        inputs = self.read(events)
        others, transaction = self.so_far(inputs, at).split([TRANSACTION, 1], 1)
        # The scores are about a session's first purchase, so after it none is to come.
        has_bought = inputs.has_bought[at][:, None]
        purchase = transaction * (1 - has_bought)
        others = others + 1e-9
        others = others / others.sum(1, keepdim=True) * (1 - purchase - has_bought)
        return torch.cat([purchase, others[:, :1], purchase, others, purchase + has_bought], 1)

    def _session_rows(self, inputs: Inputs) -> Tensor:
        """Each session's hits, summed up by the first LSTM, beside the previous session."""
        states = self.hit_lstm(self.scale_hits(inputs.hits), inputs.opens_session)
        own = torch.cat([self.scale_sessions(inputs.sessions), inputs.paths], 1)
        before = previous(own) * (1 - inputs.opens_visitor)[:, None].float()
        return torch.cat([states[inputs.last_hit], before], 1)

    def _head(self, states: Tensor, visitors: Tensor) -> Tensor:
        hidden = self.hidden(torch.cat([states, self.scale_visitors(visitors)], 1)).relu()
        values: Tensor = self.logits(hidden).sigmoid()
        return values
