"""Training steps of one network on one thread, beside the same network on packed sequences."""

import copy
from collections.abc import Iterator

import numpy as np
import torch
from torch.nn.utils.rnn import pack_padded_sequence

from benchmarks.harness import Comparison, race
from benchmarks.support import shops
from cartcast.model.epochs import one_thread_each
from cartcast.model.examples import batches
from cartcast.model.fitting import BATCH_EVENTS, make_optimizer, make_step, train_step
from cartcast.model.network import DoubleLstm
from cartcast.model.sampling import draw_epoch

STEPS = 25


class PackedLstm(torch.nn.Module):
    """Pads by one gather, packs, and reads the packed result by one gather without unpacking."""

    def __init__(self, lstm: torch.nn.LSTM) -> None:
        super().__init__()
        self.lstm = lstm

    def forward(self, rows, is_start, *, before=False):
        starts = is_start.nonzero()[:, 0]
        lengths = torch.diff(starts, append=torch.tensor([len(rows)]))
        lengths, order = lengths.sort(descending=True)
        grid = (starts[order] + torch.arange(lengths[0])[:, None]).clamp(max=len(rows) - 1)
        padded = torch.nn.functional.pad(rows, (0, 1)).index_select(0, grid.flatten())
        packed = pack_padded_sequence(padded.view(*grid.shape, -1), lengths)
        places = pack_padded_sequence(grid, lengths).data.argsort()
        states = self.lstm(packed)[0].data.index_select(0, places)
        return states.roll(1, 0) * (1 - is_start[:, None]) if before else states


def run() -> Iterator[Comparison]:
    _, data = shops.loaded()
    rng, featurize = np.random.default_rng(0), data.featurizer()
    steps = list(batches(draw_epoch(data.examples, rng), BATCH_EVENTS))[:STEPS]
    ours = DoubleLstm(featurize.id_counts)
    packed = copy.deepcopy(ours)
    packed.events, packed.sessions = (
        PackedLstm(packed.events.lstm),
        PackedLstm(packed.sessions.lstm),
    )
    features, at = featurize(torch.from_numpy(steps[0].events)), torch.arange(len(steps[0]))
    assert torch.allclose(ours(features, at), packed(features, at), atol=1e-4)

    def trainer(network):
        optimizer = make_optimizer(network)
        return lambda: [
            train_step(network, optimizer, make_step(featurize, b, 1e-3, rng)) for b in steps
        ]

    with one_thread_each():
        times = race(trainer(ours), trainer(packed))
    per_event = (seconds * 1e6 / sum(map(len, steps)) for seconds in times)
    yield Comparison("training, per event", "`pack_padded_sequence`", *per_event, 3, "µs")
