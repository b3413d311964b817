"""The double LSTM: one over a session's events, one over the visitor's earlier sessions."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from cartcast.model.examples import HEADS
from cartcast.model.features import NUMBER_NAMES, Features, first_ids
from cartcast.model.stream import StreamLstm
from cartcast_core.bundle import PATHS

# HEADS, and then the paths of a session that ends with no purchase.
LOGITS = len(HEADS) + len(PATHS) - 1

WIDTH = 32
HEAD_WIDTH = 64


class DoubleLstm(nn.Module):
    """`id_counts` says how many ids each column of `Features.ids` has."""

    first_ids: Tensor
    centre: Tensor
    spread: Tensor

    def __init__(self, id_counts: Sequence[int]) -> None:
        super().__init__()
        self.register_buffer("first_ids", first_ids(id_counts))
        self.register_buffer("centre", torch.zeros(len(NUMBER_NAMES)))
        self.register_buffer("spread", torch.ones(len(NUMBER_NAMES)))
        self.embedding = nn.Embedding(sum(id_counts), WIDTH)
        nn.init.normal_(self.embedding.weight, std=0.05)
        self.numbers = nn.Linear(len(NUMBER_NAMES), WIDTH)
        self.events = StreamLstm(WIDTH, WIDTH)
        self.sessions = StreamLstm(WIDTH, WIDTH)
        self.hidden = nn.Linear(3 * WIDTH, HEAD_WIDTH)
        self.logits = nn.Linear(HEAD_WIDTH, LOGITS)

    def forward(self, features: Features, at: Tensor, keep: Tensor | None = None) -> Tensor:
        """LOGITS for the rows `at`. In training, `keep` is a dropout mask for each session."""
        ids = features.ids + self.first_ids
        if torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            embedded = self.embedding(ids).sum(1)
        else:
            embedded = nn.functional.embedding_bag(ids, self.embedding.weight, mode="sum")
        # Standardising the weights rather than the inputs costs nothing per event.
        weight = self.numbers.weight / self.spread
        bias = self.numbers.bias - weight @ self.centre
        rows = nn.functional.linear(features.numbers, weight, bias) + embedded
        if keep is not None:
            rows = rows * keep.index_select(0, features.session)
        states = self.events(rows, features.new_session)
        starts = features.session_starts
        # A session ends on the row before the next begins; the last, which none reads, at row 0.
        ends = torch.cat([starts[1:] - 1, starts[:1]])
        past = self.sessions(
            states.index_select(0, ends), features.new_visitor[starts], before=True
        )
        seen = [
            rows.index_select(0, at),
            states.index_select(0, at),
            past.index_select(0, features.session[at]),
        ]
        logits: Tensor = self.logits(self.hidden(torch.cat(seen, dim=1)).relu())
        return logits
