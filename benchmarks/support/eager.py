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
from cartcast_functions.app import App


def save(blend: Blend, id_counts: list[int], folder: Path) -> None:
    weights = {name: tensor.numpy() for name, tensor in blend.state_dict().items()}
    np.savez(folder / "weights.npz", id_counts=id_counts, networks=len(blend.networks), **weights)
    blend.trees.booster.save_model(folder / "trees.txt")


class EagerSession:
    """Stands where onnxruntime's session does."""

    def __init__(self, folder: Path) -> None:
        weights = dict(np.load(folder / "weights.npz"))
        counts, networks = weights.pop("id_counts").tolist(), int(weights.pop("networks"))
        booster = lightgbm.Booster(model_file=folder / "trees.txt")
        trees = Trees(booster, counts, weights["trees.id_rates"])
        self.blend = Blend(Featurizer(0), [DoubleLstm(counts) for _ in range(networks)], trees)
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
