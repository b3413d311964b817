"""The function's own handler, with the same model on eager torch and LightGBM."""

import sys
from pathlib import Path

import lightgbm
import numpy as np
import torch

from cartcast.model.blend import Blend
from cartcast.model.features import Featurizer
from cartcast.model.network import DoubleLstm
from cartcast.model.trees import Trees
from cartcast_core import scorer
from cartcast_core.bundle import read_bundle
from cartcast_functions.app import App


def save(blend: Blend, folder: Path) -> None:
    weights = {name: tensor.numpy() for name, tensor in blend.state_dict().items()}
    np.savez(folder / "weights.npz", **weights)
    blend.trees.booster.save_model(folder / "trees.txt")


class EagerSession:
    """Stands where onnxruntime's session does."""

    def __init__(self, folder: Path) -> None:
        weights = dict(np.load(folder / "weights.npz"))
        featurize = Featurizer(0, read_bundle(folder / "model").info.vocabularies)
        booster = lightgbm.Booster(model_file=folder / "trees.txt")
        trees = Trees(booster, featurize.id_counts, weights["trees.id_rates"])
        self.blend = Blend(featurize, DoubleLstm(featurize.id_counts), trees)
        self.blend.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        self.blend.eval()
        torch.set_num_threads(1)

    def run(self, _outputs, inputs):
        with torch.inference_mode():
            return [self.blend(*map(torch.from_numpy, inputs.values())).numpy()]


def eager_app(folder: Path) -> App:
    open_graph, scorer.open_graph = scorer.open_graph, lambda _: EagerSession(folder)
    try:
        return App.from_folder(folder)
    finally:
        scorer.open_graph = open_graph


if __name__ == "__main__":
    from cartcast_functions.adapters.aws import make_handler

    event = {"httpMethod": "POST", "path": "/v1/score", "body": sys.argv[2]}
    assert make_handler(eager_app(Path(sys.argv[1])))(event, None)["statusCode"] == 200
