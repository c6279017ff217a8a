"""Residual networks (He, Zhang, Ren and Sun, 2016), in the original and the pre-activation form."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from steadfit.models.network import Network


def _conv(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)


def _normed_conv(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(_conv(inputs, outputs, size, stride), nn.BatchNorm2d(outputs))


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        relu, narrow = nn.ReLU(inplace=True), outputs // 4
        if bottleneck:
            self.branch = nn.Sequential(
                _normed_conv(inputs, narrow, 1),
                relu,
                _normed_conv(narrow, narrow, 3, stride),
                relu,
                _normed_conv(narrow, outputs, 1),
            )
        else:
            self.branch = nn.Sequential(
                _normed_conv(inputs, outputs, 3, stride), relu, _normed_conv(outputs, outputs, 3)
            )
        self.shortcut = nn.Identity() if inputs == outputs and stride == 1 else _normed_conv(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return (self.branch(x) + self.shortcut(x)).relu_()


class _PreActivationBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(inputs)
        self.branch = nn.Sequential(
            _normed_conv(inputs, outputs, 3, stride), nn.ReLU(inplace=True), _conv(outputs, outputs, 3)
        )
        self.shortcut = None if inputs == outputs and stride == 1 else _conv(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        active = self.norm(x).relu_()
        return self.branch(active) + (x if self.shortcut is None else self.shortcut(active))


class ResNet(Network):
    def gains_from_bfloat16(self, device: torch.device) -> bool:
        return True

    def __init__(
        self,
        shape: Sequence[int],
        classes: int,
        block: Literal["basic", "bottleneck", "pre-activation"],
        depths: Sequence[int],
        small_stem: bool,
    ) -> None:
        super().__init__()
        width = 64
        if small_stem:
            stem = nn.Sequential(_normed_conv(shape[0], width, 3), nn.ReLU(inplace=True))
        else:
            stem = nn.Sequential(_normed_conv(shape[0], width, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1))
        stages = []
        for level, depth in enumerate(depths):
            stage = nn.Sequential()
            outputs = (256 if block == "bottleneck" else 64) << level
            for position in range(depth):
                stride = 2 if level and not position else 1
                if block == "pre-activation":
                    stage.append(_PreActivationBlock(width, outputs, stride))
                else:
                    stage.append(_Block(width, outputs, stride, bottleneck=block == "bottleneck"))
                width = outputs
            stages.append(stage)
        self.body = nn.Sequential(stem, *stages, nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.head = nn.Linear(width, classes)
