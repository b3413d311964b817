"""Boosted trees alone, on every event: what an analyst would build, and so the rival to beat."""

from dataclasses import dataclass

from torch import Tensor, nn

from cartcast.model.dataset import TrainingData
from cartcast.model.epochs import one_thread_each
from cartcast.model.examples import Examples
from cartcast.model.features import Featurizer
from cartcast.model.protocol import Fitted
from cartcast.model.trees import Trees, fit_trees, tree_inputs
from cartcast.workers import Workers


@dataclass(frozen=True)
class EventTrees:
    name: str = "trees"

    def fit(self, data: TrainingData, seed: int) -> Fitted:
        featurize = data.featurizer()

        def module(examples: Examples) -> nn.Module:
            return _Chance(featurize, fit_trees(featurize, examples, seed))

        with one_thread_each():
            whole, twin = Workers().map(module, [data.examples, data.earlier()], "Fitting trees")
        return Fitted(whole, twin, tree_inputs=tree_inputs(featurize), held_out_is_blind=True)


class _Chance(nn.Module):
    def __init__(self, featurize: Featurizer, trees: Trees) -> None:
        super().__init__()
        self.featurize, self.trees = featurize, trees

    def forward(self, events: Tensor, at: Tensor) -> Tensor:
        features = self.featurize(events)
        chance: Tensor = self.trees(features, at).sigmoid() * ~features.has_reached[at][:, -1:]
        return chance
