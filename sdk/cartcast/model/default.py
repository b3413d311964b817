"""The default model: choose epochs and calibration on the last days, then refit on all."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch

from cartcast.model.blend import Blend
from cartcast.model.calibration import calibration
from cartcast.model.dataset import TrainingData
from cartcast.model.epochs import after, best_epoch, one_thread_each
from cartcast.model.examples import NOT_KNOWN, Examples
from cartcast.model.features import ID_VOCABULARIES, Featurizer
from cartcast.model.fitting import fit_epochs
from cartcast.model.network import DoubleLstm
from cartcast.model.protocol import Fitted, predict
from cartcast.model.trees import INPUT_NAMES, fit_trees
from cartcast_core.encoding import FIRST_ID
from cartcast_core.schema import KINDS

# Fewer networks are enough to choose the epochs by.
NETWORKS, TRIAL_NETWORKS = 4, 2
MOST_EPOCHS, PATIENCE = 16, 4
# One week is a noisy judge, and can stop training far too soon. Only few buyers overfit early.
FEWEST_EPOCHS, BUYERS_PER_EPOCH = (4, 10), 50


@dataclass(frozen=True)
class DefaultModel:
    name: str = "default"
    with_trees: bool = True

    def fit(self, data: TrainingData, seed: int) -> Fitted:
        featurize, counts, validation = data.featurizer(), id_counts(data), data.validation()
        # A shop of under eight days, or one without cookies, has never seen a week go by.
        week = bool((data.examples.label("later_purchase") != NOT_KNOWN).any())

        def blend(networks: list[DoubleLstm], examples: Examples) -> Blend:
            trees = fit_trees(counts, featurize, examples, seed) if self.with_trees else None
            return Blend(featurize, networks, trees, week=week)

        def calibrate(model: Blend, slope: float | None = None) -> tuple[float, float, float]:
            return calibration(predict(model.log_odds, validation), validation, slope)

        earlier = data.earlier()
        fewest = int(np.clip(earlier.buying_sessions() // BUYERS_PER_EPOCH, *FEWEST_EPOCHS))
        with one_thread_each():
            epochs, networks, _ = best_epoch(
                _epochs(counts, featurize, earlier, seed, TRIAL_NETWORKS),
                lambda networks: calibrate(Blend(featurize, networks, None))[2],
                range(fewest + fewest % 2, MOST_EPOCHS + 1, 2),
                PATIENCE,
            )
        held_out = blend(networks, earlier)
        del earlier
        with one_thread_each():
            networks = after(_epochs(counts, featurize, data.examples, seed, NETWORKS), epochs)
        module = blend(networks, data.examples)

        # Only unseen days can show overconfidence. The level, though, is the refitted model's own.
        slope, intercept, _ = calibrate(held_out)
        held_out.calibration = torch.tensor([slope, intercept])
        _, intercept, _ = calibrate(module, slope)
        module.calibration = torch.tensor([slope, intercept])
        settings = {"epochs": epochs, "slope": round(slope, 4), "intercept": round(intercept, 4)}
        trees = INPUT_NAMES if self.with_trees else ()
        return Fitted(module, held_out, module.outputs, settings=settings, tree_inputs=trees)


def id_counts(data: TrainingData) -> list[int]:
    vocabularies = data.survey.vocabularies
    return [len(KINDS), *(FIRST_ID + len(vocabularies[name]) for name in ID_VOCABULARIES)]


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
