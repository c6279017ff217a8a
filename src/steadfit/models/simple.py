"""The linear model, the multilayer perceptron and LeNet."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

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


class _LeNetStage(nn.Module):
    def __init__(self, inputs: int, outputs: int, padding: int) -> None:
        super().__init__()
        self.conv, self.padding = nn.Conv2d(inputs, outputs, 5, padding=padding), padding

    def forward(self, images: Tensor) -> Tensor:
        # A hook or a tracer wants to see the convolution's output, which the fused kernel never forms.
        is_watched = self.conv._forward_hooks or torch.compiler.is_compiling()
        if images.is_cpu and images.dtype == torch.float32 and not is_watched:
            from steadfit.kernels.fused_conv import ConvPoolReLU

            return ConvPoolReLU.apply(images, self.conv.weight, self.conv.bias, self.padding)
        return F.max_pool2d(self.conv(images), 2).relu()


class LeNet(Network):
    """LeNet-5 as in CDR's released code: 61,706 parameters for 28×28 grey images of ten classes."""

    def __init__(self, shape: Sequence[int], classes: int) -> None:
        super().__init__()
        channels, height, width = shape
        flat = 16 * ((height // 2 - 4) // 2) * ((width // 2 - 4) // 2)
        self.body = nn.Sequential(
            _LeNetStage(channels, 6, padding=2),
            _LeNetStage(6, 16, padding=0),
            nn.Flatten(),
            nn.Sequential(nn.Linear(flat, 120), nn.ReLU(inplace=True)),
            nn.Sequential(nn.Linear(120, 84), nn.ReLU(inplace=True)),
        )
        self.head = nn.Linear(84, classes)
