"""A kernel machine: a linear head on the inputs and on their similarity to a set of stored rows."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from steadfit.models.network import Network


class Similarities(nn.Module):
    """x, followed by exp(-gamma·‖x - c‖²) for each centre c."""

    centres: Tensor

    def __init__(self, inputs: int, centres: int, gamma: float) -> None:
        super().__init__()
        self.gamma = gamma
        self.register_buffer("centres", torch.zeros(centres, inputs))

    def forward(self, x: Tensor) -> Tensor:
        distances = torch.addmm(self.centres.square().sum(1), x, self.centres.T, alpha=-2).add_(
            x.square().sum(1, keepdim=True)
        )
        return torch.cat([x, distances.clamp_(min=0).mul_(-self.gamma).exp_()], 1)


class KernelMachine(Network):
    def __init__(self, shape: Sequence[int], classes: int, centres: int, gamma: float) -> None:
        super().__init__()
        self.body = Similarities(shape[0], centres, gamma)
        self.head = nn.Linear(shape[0] + centres, classes)
