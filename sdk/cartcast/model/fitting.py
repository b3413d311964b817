"""Trains one double LSTM."""

import copy
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from cartcast.model.examples import HEADS, NOT_KNOWN, Examples, batches
from cartcast.model.features import Featurizer
from cartcast.model.network import WIDTH, DoubleLstm
from cartcast.model.sampling import draw_epoch

BATCH_EVENTS = 4096
FEWEST_STEPS_PER_EPOCH = 16
LEARNING_RATE = 0.012
WEIGHT_DECAY = 0.15
DROPOUT = 0.15
# The weights that are kept are a running average over about this many epochs.
AVERAGED_EPOCHS = 2.0
_HEAD_WEIGHTS = [1.0, 0.1, 0.5, 0.1, 0.5, 0.5]
_PATH_WEIGHT = 0.1


def fit_epochs(
    network: DoubleLstm, featurize: Featurizer, examples: Examples, rng: np.random.Generator
) -> Iterator[DoubleLstm]:
    """Train for as long as the caller asks, giving the averaged network after each epoch."""
    _start_at_base_rates(network, examples)
    _standardise(network, featurize, draw_epoch(examples, rng))
    optimizer = make_optimizer(network)
    average = copy.deepcopy(network).eval().requires_grad_(False)
    pairs = list(average.parameters()), list(network.parameters())
    steps = 0
    while True:
        epoch = draw_epoch(examples, rng)
        rows = min(BATCH_EVENTS, len(epoch) // FEWEST_STEPS_PER_EPOCH + 1)
        # One scale for all batches: their own would let a batch's few buyers set it.
        scale = len(epoch) / rows / float(loss_weights(epoch).sum())
        for batch in batches(epoch, rows):
            train_step(network, featurize, optimizer, batch, scale, rng)
            steps += 1
            with torch.no_grad():
                share = max(rows / len(epoch) / AVERAGED_EPOCHS, 3 / (steps + 2))
                torch._foreach_lerp_(*pairs, share)  # type: ignore[arg-type]
        del epoch, batch  # this frame lives on while the other networks train
        yield copy.deepcopy(average)


def make_optimizer(network: DoubleLstm) -> torch.optim.Optimizer:
    return torch.optim.AdamW(
        network.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True
    )


def loss_weights(examples: Examples) -> np.ndarray:
    """Long sessions have many events, and must not drown the short ones."""
    is_known = examples.label("purchase") != NOT_KNOWN
    weights: np.ndarray = is_known * examples.weight / np.sqrt(examples.position)
    return weights


def train_step(
    network: DoubleLstm,
    featurize: Featurizer,
    optimizer: torch.optim.Optimizer,
    batch: Examples,
    scale: float,
    rng: np.random.Generator,
) -> None:
    at = np.flatnonzero(batch.label("purchase") != NOT_KNOWN)
    features = featurize(torch.from_numpy(batch.events))
    # From our own generator: torch's is shared by the networks that train side by side.
    kept = rng.random((len(features.session_starts), WIDTH), np.float32) > DROPOUT
    logits = network(features, torch.from_numpy(at), torch.from_numpy(kept) / (1 - DROPOUT))
    losses = _losses(logits, torch.from_numpy(batch.labels[at]))
    optimizer.zero_grad()
    (losses @ torch.from_numpy(loss_weights(batch)[at] * np.float32(scale))).backward()
    optimizer.step()


def _losses(logits: Tensor, labels: Tensor) -> Tensor:
    answers, path = labels[:, : len(HEADS)], labels[:, -1].long()
    heads, paths = logits.split([len(HEADS), logits.shape[1] - len(HEADS)], dim=1)
    weights = (answers != NOT_KNOWN) * torch.tensor(_HEAD_WEIGHTS)
    yes_or_no = binary_cross_entropy_with_logits(heads, answers.float(), weights, reduction="none")
    path_loss = cross_entropy(paths, path, ignore_index=NOT_KNOWN, reduction="none")
    return yes_or_no.sum(1) + _PATH_WEIGHT * path_loss


def _start_at_base_rates(network: DoubleLstm, examples: Examples) -> None:
    """A head with no labels, such as the week ahead in a shop of six days, stays low."""
    weights = loss_weights(examples)
    for place, head in enumerate(HEADS):
        label = examples.label(head)
        odds = (weights[label == 1].sum() + 1) / (weights[label == 0].sum() + 100)
        network.logits.bias.data[place] = float(np.log(odds))
        network.logits.weight.data[place] = 0


def _standardise(network: DoubleLstm, featurize: Featurizer, sample: Examples) -> None:
    numbers = featurize(torch.from_numpy(sample.events[:50_000])).numbers
    # The floor keeps an input that hardly varied in training from swamping the rest live.
    network.centre, network.spread = numbers.mean(0), numbers.std(0) + 0.2
