"""From several models' logits to the probability of each true class."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from steadfit.models.network import Ensemble

SOFTNESS = 0.25  # of the clamp at the floor, as a share of the floor


def above_floor(probabilities: Tensor, floor: Tensor) -> Tensor:
    """log(p - floor): what is left of a label's probability once mistakes are taken out. It bends near the floor."""
    bend = SOFTNESS * floor + 1e-6
    return (bend * F.softplus((probabilities - floor) / bend) + 1e-7).log()


class Calibration(nn.Module):
    """The mean of softmax(weights·[scores, above_floor(g)] + slopes·log g + bias) over hypotheses on the noise.

    g = softmax(label_weights·scores + label_bias) is the probability of each given label.
    """

    label_weights: Tensor
    label_bias: Tensor
    shares: Tensor
    weights: Tensor
    bias: Tensor
    slopes: Tensor
    floor: Tensor

    def __init__(self, hypotheses: int, models: int, classes: int) -> None:
        super().__init__()
        self.architecture = {"hypotheses": hypotheses, "models": models, "classes": classes}
        shapes = {"label_weights": [models], "label_bias": [classes], "shares": [hypotheses]}
        shapes |= {"weights": [hypotheses, models + 1]} | {
            name: [hypotheses, classes] for name in ("bias", "slopes", "floor")
        }
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))

    def forward(self, scores: Tensor) -> Tensor:
        """From N×K×M to N×K log-probabilities."""
        scores = scores.permute(2, 1, 0)  # with the rows last, a softmax over few classes is several times faster
        given = (torch.tensordot(self.label_weights, scores, 1) + self.label_bias[:, None]).softmax(0)
        logits = torch.tensordot(self.weights[:, :-1], scores, 1) + self.bias[:, :, None]
        logits = logits + self.weights[:, -1:, None] * above_floor(given, self.floor[:, :, None])
        logits = logits + self.slopes[:, :, None] * above_floor(given, given.new_zeros(()))
        return (torch.tensordot(self.shares, logits.softmax(1), 1) + 1e-30).log().T


class Stack(nn.Module):
    """Each learner's mean logits, calibrated together. `sizes` says how many of the members each learner has."""

    def __init__(self, members: Sequence[nn.Module], sizes: Sequence[int], calibration: Any) -> None:
        super().__init__()
        self.members, self.sizes, self.calibration = nn.ModuleList(members), list(sizes), calibration

    @property
    def combination(self) -> dict[str, Any]:
        return {"sizes": self.sizes, "calibration": self.calibration.architecture}

    def favour(self, log_weights: Tensor) -> None:
        """Multiply each class's probability by a weight."""
        self.calibration.bias += log_weights.to(self.calibration.bias.device)

    def forward(self, inputs: Tensor) -> Tensor:
        logits = torch.stack([member(inputs) for member in self.members], 2)
        return self.calibration(torch.stack([part.mean(2) for part in logits.split(self.sizes, 2)], 2))


Model = Ensemble | Stack
