"""The linear model, the multilayer perceptron and LeNet."""

import math
from collections.abc import Sequence
from itertools import pairwise

from torch import nn

from steadfit.models.network import Network


class Linear(Network):
    def __init__(self, shape: Sequence[int], classes: int) -> None:
        super().__init__()
        self.body = nn.Flatten()
        self.head = nn.Linear(math.prod(shape), classes)


class MLP(Network):
    def __init__(self, shape: Sequence[int], classes: int, widths: Sequence[int], dropout: float) -> None:
        super().__init__()
        layers = [
            nn.Sequential(nn.Linear(a, b, bias=False), nn.BatchNorm1d(b), nn.ReLU(inplace=True), nn.Dropout(dropout))
            for a, b in pairwise([math.prod(shape), *widths])
        ]
        self.body = nn.Sequential(nn.Flatten(), *layers)
        self.head = nn.Linear(widths[-1], classes)


class LeNet(Network):
    """LeNet-5 as in CDR's released code: 61,706 parameters for 28×28 grey images of ten classes."""

    def __init__(self, shape: Sequence[int], classes: int) -> None:
        super().__init__()
        channels, height, width = shape
        flat = 16 * ((height // 2 - 4) // 2) * ((width // 2 - 4) // 2)
        # Pooling before the ReLU gives the same values and gradients with a quarter of the work.
        self.body = nn.Sequential(
            nn.Sequential(nn.Conv2d(channels, 6, 5, padding=2), nn.MaxPool2d(2), nn.ReLU()),
            nn.Sequential(nn.Conv2d(6, 16, 5), nn.MaxPool2d(2), nn.ReLU(), nn.Flatten()),
            nn.Sequential(nn.Linear(flat, 120), nn.ReLU(inplace=True)),
            nn.Sequential(nn.Linear(120, 84), nn.ReLU(inplace=True)),
        )
        self.head = nn.Linear(84, classes)
