"""The default model. Its twin follows a fixed recipe; the last days then shape the version."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch

from cartcast.model.blend import Blend
from cartcast.model.calibration import calibration
from cartcast.model.dataset import TrainingData
from cartcast.model.epochs import one_thread_each
from cartcast.model.examples import NOT_KNOWN, Examples
from cartcast.model.features import Featurizer
from cartcast.model.fitting import Trainer
from cartcast.model.order_value import Orders, OrderValue, beats_the_mean
from cartcast.model.protocol import Fitted, predict
from cartcast.model.sampling import sampled
from cartcast.model.trees import fit_trees, tree_inputs
from cartcast_core.encoding import OWN_SLOTS

# The twin's network trains for the first, and then goes on for the second with all days.
TWIN_EPOCHS, MORE_EPOCHS = 6, 9
# Inputs that tell much in one shop and are noise in another, as the shop's own fields may be.
_OPTIONAL = {"country": "country", "product": "product_id"}


@dataclass(frozen=True)
class DefaultModel:
    name: str = "default"
    with_trees: bool = True

    def fit(self, data: TrainingData, seed: int) -> Fitted:
        with one_thread_each(), ThreadPoolExecutor(2) as pool:
            return self._fit(data, seed, pool)

    def _fit(self, data: TrainingData, seed: int, pool: ThreadPoolExecutor) -> Fitted:
        featurize, earlier, validation = data.featurizer(), data.earlier(), data.validation()
        # A shop of under eight days, or one without cookies, has never seen a week go by.
        week = bool((data.examples.label("later_purchase") != NOT_KNOWN).any())
        trainer = Trainer(featurize, earlier, seed)

        def blend(
            featurize: Featurizer, examples: Examples, epochs: int, value: OrderValue | None = None
        ) -> Blend:
            trees = pool.submit(fit_trees, featurize, examples, seed) if self.with_trees else None
            network = trainer.train(featurize, examples, epochs)
            return Blend(
                featurize, network, trees.result() if trees else None, week=week, value=value
            )

        def calibrate(
            model: Blend, on: Examples, slope: float | None
        ) -> tuple[float, float, float]:
            return calibration(predict(model.log_odds, on), on, slope)

        twin, rng = blend(featurize, earlier, TWIN_EPOCHS), np.random.default_rng(seed)
        last_seen = sampled(earlier.labelled_from(earlier.last_days_start()), rng)
        twin.calibration = torch.tensor(calibrate(twin, last_seen, 1)[:2])

        # Only unseen days can show which inputs help, and overconfidence.
        sample, inputs = sampled(validation, rng), _optional_inputs(data)

        def without(*names: str) -> tuple[float, float, float]:
            left_out = data.featurizer([inputs[name] for name in names])
            return calibrate(Blend(left_out, twin.network, twin.trees), sample, None)

        whole, *tried = pool.map(lambda names: without(*names), [[], *([name] for name in inputs)])
        left_out = [name for name, one in zip(inputs, tried, strict=True) if one[2] <= whole[2]]
        slope = without(*left_out)[0] if left_out else whole[0]
        has_value = beats_the_mean(Orders(featurize, earlier), Orders(featurize, validation))
        del earlier

        featurize = data.featurizer([inputs[name] for name in left_out])
        value = OrderValue(Orders(featurize, data.examples)) if has_value else None
        module = blend(featurize, data.examples, MORE_EPOCHS, value)
        _, intercept, _ = calibrate(module, validation, slope)
        module.calibration = torch.tensor([slope, intercept])
        settings = {"epochs": TWIN_EPOCHS + MORE_EPOCHS, "left_out": left_out}
        return Fitted(
            module,
            twin,
            module.outputs,
            settings=settings | {"slope": round(slope, 4), "intercept": round(intercept, 4)},
            tree_inputs=tree_inputs(featurize) if self.with_trees else (),
            held_out_is_blind=True,
        )


def _optional_inputs(data: TrainingData) -> dict[str, str]:
    """The vocabulary of each that the shop has."""
    own = zip((f"fields.{name}" for name in data.survey.own_fields), OWN_SLOTS, strict=False)
    return {name: of for name, of in [*_OPTIONAL.items(), *own] if data.survey.vocabularies[of]}
