"""The default recipe: choose epochs and calibration on the last days, then refit on all."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize

from cartcast.model.blend import Blend
from cartcast.model.examples import NOT_KNOWN, Examples
from cartcast.model.features import ID_VOCABULARIES, Featurizer
from cartcast.model.fitting import fit_epochs, loss_weights
from cartcast.model.network import DoubleLstm
from cartcast.model.recipe import Fitted, TrainingData, predict
from cartcast.model.trees import fit_trees
from cartcast.progress import track
from cartcast_core.encoding import FIRST_ID
from cartcast_core.event import KINDS

# Fewer networks are enough to choose the epochs by.
NETWORKS, TRIAL_NETWORKS = 4, 2
MOST_EPOCHS, PATIENCE = 16, 4
# One week is a noisy judge, and can stop training far too soon. Only few buyers overfit early.
FEWEST_EPOCHS, BUYERS_PER_EPOCH = (4, 10), 50
# How far the calibration's slope and intercept are believed to be from 1 and 0, before the data.
_SLOPE_SPREAD, _INTERCEPT_SPREAD = 0.15, 0.3


def fit_blend(data: TrainingData, seed: int) -> Fitted:
    return _fit(data, seed, with_trees=True)


def fit_lstm(data: TrainingData, seed: int) -> Fitted:
    return _fit(data, seed, with_trees=False)


def id_counts(data: TrainingData) -> list[int]:
    vocabularies = data.survey.vocabularies
    return [len(KINDS), *(FIRST_ID + len(vocabularies[name]) for name in ID_VOCABULARIES)]


def _fit(data: TrainingData, seed: int, *, with_trees: bool) -> Fitted:
    featurize, counts = Featurizer(data.utc_offset_h()), id_counts(data)
    validation = data.validation()

    def blend(networks: list[DoubleLstm], examples: Examples) -> Blend:
        trees = fit_trees(counts, featurize, examples, seed) if with_trees else None
        return Blend(featurize, networks, trees)

    earlier = data.earlier()
    fewest = int(np.clip(earlier.buying_sessions() // BUYERS_PER_EPOCH, *FEWEST_EPOCHS))
    with one_thread_each():
        epochs, networks = _best_epoch(
            _epochs(counts, featurize, earlier, seed, TRIAL_NETWORKS), featurize, validation, fewest
        )
    held_out = blend(networks, earlier)
    del earlier
    with one_thread_each():
        refitting = _epochs(counts, featurize, data.examples, seed, NETWORKS)
        for _ in track(range(epochs), "Refitting on all days"):
            networks = next(refitting)
        del refitting
    module = blend(networks, data.examples)

    # Only unseen days can show overconfidence. The level, though, is the refitted model's own.
    slope, intercept, _ = _calibration(predict(held_out.log_odds, validation), validation)
    held_out.calibration = torch.tensor([slope, intercept])
    _, intercept, _ = _calibration(predict(module.log_odds, validation), validation, slope)
    module.calibration = torch.tensor([slope, intercept])
    settings = {"epochs": epochs, "slope": round(slope, 4), "intercept": round(intercept, 4)}
    return Fitted(module, held_out, settings, calibrated=True)


@contextmanager
def one_thread_each() -> Iterator[None]:
    """The networks are too small to share out, and so come out the same on any number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _epochs(
    counts: list[int], featurize: Featurizer, examples: Examples, seed: int, count: int
) -> Iterator[list[DoubleLstm]]:
    """The networks after each epoch. They train side by side."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        networks = [DoubleLstm(counts) for _ in range(count)]
    rngs = np.random.default_rng(seed).spawn(count)
    runs = [fit_epochs(n, featurize, examples, rng) for n, rng in zip(networks, rngs, strict=True)]
    with ThreadPoolExecutor(min(count, os.cpu_count() or 1)) as pool:
        while True:
            yield list(pool.map(next, runs))


def _best_epoch(
    epochs: Iterator[list[DoubleLstm]], featurize: Featurizer, validation: Examples, fewest: int
) -> tuple[int, list[DoubleLstm]]:
    best: tuple[float, int, list[DoubleLstm]] = (np.inf, fewest, [])
    for epoch in track(range(1, MOST_EPOCHS + 1), "Training"):
        networks = next(epochs)
        if epoch >= fewest and epoch % 2 == 0:
            log_odds = predict(Blend(featurize, networks, None).log_odds, validation)
            if (loss := _calibration(log_odds, validation)[2]) < best[0]:
                best = (loss, epoch, networks)
        if epoch >= best[1] + PATIENCE:
            break
    return best[1:]


def _calibration(
    log_odds: NDArray[np.float32], validation: Examples, slope: float | None = None
) -> tuple[float, float, float]:
    """Slope, intercept and the loss with them. Few buyers move them little."""
    is_known = validation.label("purchase") != NOT_KNOWN
    buys = validation.label("purchase")[is_known] == 1
    weight = loss_weights(validation)[is_known].astype(float)
    # A session's events share one outcome, so a buyer counts as one observation.
    buyers = (buys & (validation.position[is_known] == 1)).sum()
    weight *= max(buyers, 1) / max(weight[buys].sum(), 1)
    centre = float(np.average(log_odds[:, 0], weights=weight * buys + 1e-9))
    offset = log_odds[:, 0].astype(float) - centre

    def loss(guess: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        logit = centre + guess[0] * offset + guess[1]
        softplus = np.logaddexp(0, logit)
        residual = weight * (np.exp(logit - softplus) - buys)
        pull = (guess - [1, 0]) / np.array([_SLOPE_SPREAD, _INTERCEPT_SPREAD]) ** 2
        total = (weight * (softplus - buys * logit)).sum() + (pull * (guess - [1, 0])).sum() / 2
        return total, np.array([(residual * offset).sum(), residual.sum()]) + pull

    bounds = [(slope or 0.1, slope or 3), (None, None)]
    found = minimize(loss, [slope or 1, 0], jac=True, bounds=bounds)
    return float(found.x[0]), float(centre * (1 - found.x[0]) + found.x[1]), float(found.fun)
