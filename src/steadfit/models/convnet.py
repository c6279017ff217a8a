"""A small convolutional network built for accuracy per FLOP, on the ideas of airbench (Jordan, 2024).

A fixed first layer whitens image patches. Each stage then halves the resolution between two convolutions that start
near the identity, so that the network is useful from its first steps.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from steadfit.hardware import has_matrix_units, image_layout
from steadfit.models.network import Network


class _Whitening(nn.Module):
    filters: Tensor

    def __init__(self, channels: int, patch: int, stride: int) -> None:
        super().__init__()
        self.patch, self.stride = patch, stride
        self.width = 2 * min(channels * patch**2, 24)
        self.register_buffer("filters", torch.zeros(self.width, channels, patch, patch))

    def fit(self, images: Tensor) -> None:
        patches = F.unfold(images, self.patch, stride=self.patch).transpose(1, 2).flatten(0, 1).cpu().double()
        variances, directions = torch.linalg.eigh(patches.T @ patches / len(patches))
        leading = (directions / (variances + 5e-3).sqrt()).T[-self.width // 2 :]
        # Both signs, so that the activation loses nothing.
        self.filters.copy_(torch.cat([leading, -leading]).reshape(self.filters.shape))

    def forward(self, images: Tensor) -> Tensor:
        maps = F.conv2d(images, self.filters, stride=self.stride).relu_()
        return maps.contiguous(memory_format=image_layout(maps.device))


class _Conv(nn.Conv2d):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1, bias=False)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        nn.init.dirac_(self.weight.data[: self.in_channels])


class _Norm(nn.BatchNorm2d):
    """Its bias is stored divided by `bias_scale`, and so learns faster by the square of that."""

    def __init__(self, width: int, bias_scale: float) -> None:
        super().__init__(width, momentum=0.3)
        self.bias_scale = bias_scale
        self.weight.requires_grad_(False)  # the next filter can learn the scale

    @property
    def shift(self) -> Tensor:
        return self.bias * self.bias_scale

    def forward(self, maps: Tensor) -> Tensor:
        statistics = self.running_mean, self.running_var
        return F.batch_norm(maps, *statistics, self.weight, self.shift, self.training, self.momentum or 0.0, self.eps)


class _Stage(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, bias_scale: float, smooth: bool) -> None:
        def activation() -> list[nn.Module]:
            return [_Norm(outputs, bias_scale), (nn.Hardswish if smooth else nn.ReLU)(inplace=True)]

        super().__init__(_Conv(inputs, outputs), nn.MaxPool2d(2), *activation(), _Conv(outputs, outputs), *activation())

    def forward(self, maps: Tensor) -> Tensor:
        first, _, first_norm, activation, second, second_norm, _ = cast(Iterable[Any], self)
        if not self._suits_kernels(maps, first):
            return super().forward(maps)
        from steadfit.kernels.fused_norm import activated_norm
        from steadfit.kernels.winograd import convolve

        maps = activated_norm(convolve(maps, first.weight, pool=True)[0], first_norm, first_norm.shift, activation)
        return activated_norm(convolve(maps, second.weight, pool=False)[0], second_norm, second_norm.shift, activation)

    def _suits_kernels(self, maps: Tensor, first: _Conv) -> bool:
        """Our CPU kernels are faster from about 32 channels on. They take whole vectors of 8, and call no hooks."""
        if torch.compiler.is_compiling():
            return False
        outputs, inputs = first.out_channels, first.in_channels
        is_plain = maps.is_cpu and maps.dtype == torch.float32 and not any(layer._forward_hooks for layer in self)
        return is_plain and len(maps) >= 8 and outputs >= 32 and inputs % 8 == outputs % 8 == 0


class _Summary(nn.Module):
    """Each channel's maximum, scaled so that the head's curvature does not grow with the width."""

    def __init__(self, pools_mean: bool) -> None:
        super().__init__()
        self.pools_mean = pools_mean

    def forward(self, maps: Tensor) -> Tensor:
        pooled = F.max_pool2d(maps, maps.shape[2:]).flatten(1)
        if self.pools_mean:  # which gives every position a gradient
            pooled = pooled / 3 + maps.mean((2, 3))
        return pooled * (8 / maps.shape[1]) ** 0.5


class ConvNet(Network):
    """If `mirrored`, it predicts from the mean features of an image and its mirror image.

    The defaults are the first release's network, whose stored architectures do not name them.
    """

    def __init__(
        self,
        shape: Sequence[int],
        classes: int,
        widths: Sequence[int],
        patch: int,
        stride: int,
        mirrored: bool = False,
        bias_scale: float = 1.0,
        pools_mean: bool = False,
        smooth: bool = False,
    ) -> None:
        super().__init__()
        self.mirrored = mirrored
        whitening = _Whitening(shape[0], patch, stride)
        stages = [_Stage(a, b, bias_scale, smooth) for a, b in pairwise([whitening.width, *widths])]
        self.body = nn.Sequential(whitening, *stages, _Summary(pools_mean))
        self.head = nn.Linear(widths[-1], classes)

    def outputs(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        features, logits = super().outputs(inputs)
        if self.training or not self.mirrored:
            return features, logits
        mirror_features, mirror_logits = super().outputs(inputs.flip(3))
        return (features + mirror_features) / 2, (logits + mirror_logits) / 2

    def gains_from_bfloat16(self, device: torch.device) -> bool:
        """On a CPU, only matrix units beat our float32 kernels."""
        return device.type != "cpu" or has_matrix_units()

    def calibrate(self, sample: Tensor) -> None:
        next(module for module in self.body.children() if isinstance(module, _Whitening)).fit(sample)
