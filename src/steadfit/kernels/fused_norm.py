"""Batch norm and ReLU or hard swish as one step of training on a CPU, where torch's backward pass is slow."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from steadfit.kernels.vectors import in_shares, kernel


@kernel
def _derivative(value: np.float32, bend: np.float32) -> np.float32:
    """It rises along a line between ±bend: 3 for hard swish, and 0 for ReLU."""
    return value * np.float32(1 / 3) + np.float32(0.5) if abs(value) < bend else np.float32(value > 0)


@kernel
def _sums(
    x: np.ndarray, grads: np.ndarray, bend: float, scale: np.ndarray, shift: np.ndarray, mean: np.ndarray
) -> np.ndarray:
    """Each channel's Σg and Σg·(x - mean), where g is the gradient that passes the activation."""
    total = np.zeros((2, x.shape[2]))
    for image in range(len(x)):
        plain, weighted = np.zeros_like(mean), np.zeros_like(mean)
        for pixel in range(x.shape[1]):
            for c in range(x.shape[2]):
                g = grads[image, pixel, c] * _derivative(x[image, pixel, c] * scale[c] + shift[c], bend)
                plain[c] += g
                weighted[c] += g * (x[image, pixel, c] - mean[c])
        for c in range(x.shape[2]):
            total[0, c] += plain[c]
            total[1, c] += weighted[c]
    return total


@kernel
def _spread(x: np.ndarray, grads: np.ndarray, out: np.ndarray, bend: float, *channels: np.ndarray) -> None:
    scale, shift, mean, offset, slope = channels
    for image, pixel in np.ndindex(x.shape[:2]):
        for c in range(x.shape[2]):
            g = grads[image, pixel, c] * _derivative(x[image, pixel, c] * scale[c] + shift[c], bend)
            out[image, pixel, c] = scale[c] * (g - offset[c] - slope[c] * (x[image, pixel, c] - mean[c]))


def _by_pixel(maps: Tensor) -> np.ndarray:
    return maps.detach().permute(0, 2, 3, 1).contiguous().flatten(1, 2).numpy()


class _ActivatedNorm(torch.autograd.Function):
    """activation(norm(maps)) in training mode, for float32 CPU tensors."""

    @staticmethod
    def forward(
        context: Any, maps: Tensor, weight: Tensor, bias: Tensor, norm: nn.BatchNorm2d, activation: nn.Module
    ) -> Tensor:
        out, mean, inverse_std = torch.native_batch_norm(
            maps, weight, bias, norm.running_mean, norm.running_var, True, norm.momentum or 0.0, norm.eps
        )
        scale = weight * inverse_std
        context.save_for_backward(maps, scale, bias - mean * scale, mean, inverse_std)
        context.bend = np.float32(3 * isinstance(activation, nn.Hardswish))
        return activation(out)

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        maps, *statistics = context.saved_tensors
        out, (*channels, inverse_std) = torch.empty_like(maps, memory_format=torch.channels_last), statistics
        (x, dy, dx), channels = map(_by_pixel, (maps, grad, out)), [each.numpy() for each in channels]
        sums = np.sum(in_shares(len(x), lambda rows: _sums(x[rows], dy[rows], context.bend, *channels)), axis=0)
        (plain, weighted), pixels = torch.from_numpy(sums).float(), x.shape[0] * x.shape[1]
        offset, slope = (plain / pixels).numpy(), (weighted * inverse_std**2 / pixels).numpy()
        in_shares(len(x), lambda rows: _spread(x[rows], dy[rows], dx[rows], context.bend, *channels, offset, slope))
        return out, weighted * inverse_std, plain, None, None


def activated_norm(maps: Tensor, norm: nn.BatchNorm2d, shift: Tensor, activation: nn.ReLU | nn.Hardswish) -> Tensor:
    """`shift` is what the norm adds: its bias, or a multiple of that."""
    return _ActivatedNorm.apply(maps, norm.weight, shift, norm, activation) if norm.training else activation(norm(maps))
