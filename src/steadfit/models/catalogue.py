"""Models by name. An architecture is a JSON object that states a network in full, so no later default can change it."""

import math
from collections.abc import Callable
from typing import Any

from steadfit.errors import InputError
from steadfit.models.boosted import BoostedTrees
from steadfit.models.convnet import ConvNet
from steadfit.models.forest import Forest
from steadfit.models.kernel import KernelMachine
from steadfit.models.network import Network
from steadfit.models.pretrained import FineTuned
from steadfit.models.resnet import ResNet
from steadfit.models.simple import MLP, LeNet, Linear

Architecture = dict[str, Any]

_RESNETS = {
    "resnet18": ("basic", [2, 2, 2, 2]),
    "resnet34": ("basic", [3, 4, 6, 3]),
    "resnet50": ("bottleneck", [3, 4, 6, 3]),
    "preact-resnet18": ("pre-activation", [2, 2, 2, 2]),
}
NARROWEST, WIDEST = 16, 64  # of convnet's first stage, unless the user sets it
HEADS = ("linear", "mlp")
IMAGE_MODELS = ("lenet", "convnet", *_RESNETS)
FAMILIES: dict[str, Callable[..., Any]] = {
    "linear": Linear,
    "mlp": MLP,
    "lenet": LeNet,
    "convnet": ConvNet,
    "resnet": ResNet,
    "kernel": KernelMachine,
    "forest": Forest,
    "boosted trees": BoostedTrees,
    "fine-tuned": FineTuned,
}


def convnet_width(shape: tuple[int, ...]) -> int:
    """Gives a channel for every 48 values of an image, to the nearest power of two. Tiny images count as 28×28."""
    values = shape[0] * max(math.prod(shape[1:]), 28 * 28)
    return min(2 ** round(math.log2(values / 48)), WIDEST)


def design(
    name: str, shape: tuple[int, ...], classes: int, width: int | None = None, dropout: float = 0.0
) -> Architecture:
    """Returns the architecture that `name` stands for, on inputs of this shape."""
    common = {"family": name, "shape": list(shape), "classes": classes}
    if name == "linear":
        return common
    if name == "mlp":
        return common | {"widths": [width or 256] * 2, "dropout": dropout}
    side = min(shape[1:])
    smallest = 12 if name == "lenet" else 4
    if side < smallest:
        raise InputError(f"{name} needs images of at least {smallest} pixels a side, not {side}; try --model mlp.")
    if name == "lenet":
        return common
    if name == "convnet":
        # Large images enter as larger patches, so that the stages see about the same resolution at any size.
        stride = max(1, round(side / 40))
        stages = min(3, int(math.log2(side - 1)))
        width = width or convnet_width(shape)
        return common | {"widths": [width, 2 * width, 4 * width][-stages:], "patch": max(2, stride), "stride": stride}
    block, depths = _RESNETS[name]
    return common | {"family": "resnet", "block": block, "depths": depths, "small_stem": side <= 64}


def build(architecture: Architecture) -> Network:
    arguments = dict(architecture)
    return FAMILIES[arguments.pop("family")](**arguments)
