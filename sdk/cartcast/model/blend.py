"""The default model as it is exported: a double LSTM and trees, blended and calibrated."""

import torch
from torch import Tensor, nn

from cartcast.model.examples import HEADS
from cartcast.model.features import Features, Featurizer
from cartcast.model.labels import path_of
from cartcast.model.network import DoubleLstm
from cartcast.model.order_value import OrderValue
from cartcast.model.trees import Trees
from cartcast_core.bundle import OUTPUTS, PATHS

TREES_SHARE = 0.45


class Blend(nn.Module):
    """`calibration` is the slope and the intercept for the blended log-odds.

    Without `week`, there is no `p_purchase_7d` among the `outputs`.
    """

    calibration: Tensor
    ruled_out: Tensor
    step_bits: Tensor

    def __init__(
        self,
        featurize: Featurizer,
        network: DoubleLstm,
        trees: Trees | None,
        *,
        week: bool = True,
        value: OrderValue | None = None,
    ) -> None:
        super().__init__()
        self.featurize, self.network, self.trees, self.value = featurize, network, trees, value
        lacking = {"p_purchase_7d": not week, "order_value": value is None}
        self.outputs = tuple(name for name in OUTPUTS if not lacking.get(name))
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))
        self.register_buffer("step_bits", torch.tensor([1, 2, 4]))
        self.register_buffer("ruled_out", torch.tensor([_ruled_out(bits) for bits in range(8)]))

    def forward(self, events: Tensor, at: Tensor) -> Tensor:
        """`outputs` for the rows `at`."""
        features = self.featurize(events)
        logits = self.network(features, at)
        reached = features.has_reached[at].long()
        # The scores are about a session's first purchase, so after it none is to come.
        is_open = 1 - reached[:, 3:].float()
        slope, intercept = self.calibration
        purchase = (self._blended(logits, features, at) * slope + intercept).sigmoid() * is_open
        leave, later = logits[:, 1:2].sigmoid(), logits[:, 2:3].sigmoid()
        no_purchase = is_open - purchase
        steps = (reached[:, :3] * self.step_bits).sum(1)
        paths = (logits[:, len(HEADS) :] + self.ruled_out[steps]).softmax(1)
        # A visitor cannot both stop here and go on to buy.
        leave = torch.minimum(leave, 1 - purchase)
        week = [purchase + no_purchase * later] if "p_purchase_7d" in self.outputs else []
        value = [self.value(features.numbers[at])] if self.value else []
        return torch.cat([purchase, leave, *week, paths * no_purchase, 1 - no_purchase, *value], 1)

    def log_odds(self, events: Tensor, at: Tensor) -> Tensor:
        """Of a purchase, before calibration, as a column."""
        features = self.featurize(events)
        return self._blended(self.network(features, at), features, at)

    def _blended(self, logits: Tensor, features: Features, at: Tensor) -> Tensor:
        if self.trees is None:
            return logits[:, :1]
        blend: Tensor = logits[:, :1] * (1 - TREES_SHARE) + self.trees(features, at) * TREES_SHARE
        return blend


def _ruled_out(steps: int) -> list[float]:
    """What to add to each path's logit once a session has taken these steps."""
    endings = (steps | more for more in range(8))
    possible = {path_of(bool(bits & 1), bool(bits & 2), bool(bits & 4)) for bits in endings}
    return [0.0 if path in possible else -1e4 for path in range(len(PATHS) - 1)]
