"""A 5×5 convolution, 2×2 max-pooling and a ReLU as one CPU kernel, for LeNet.

General convolution routines are slow with so few channels, and their backward pass multiplies mostly zeros: only the
winner of each pooling window has a gradient, and only if it is positive. This one visits the winners alone.
"""

from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from steadfit.kernels.vectors import LANES, Vectors, kernel

SIZE = 5


@intrinsic
def _add_scaled(typing_context: Any, target: Any, target_at: Any, source: Any, source_at: Any, scale: Any) -> Any:
    """target[target_at:][:LANES] += scale * source[source_at:][:LANES]"""

    def generate(*call: Any) -> None:
        v = Vectors(*call)
        target, target_at, source, source_at, scale = v.arguments
        target = v.at(target, target_at)
        v.store(v.multiply_add(scale, v.load(v.at(source, source_at)), v.load(target)), target)

    return numba.types.void(target, target_at, source, source_at, scale), generate


@intrinsic
def _pool(
    typing_context: Any,
    pooled: Any,
    winners: Any,
    at: Any,
    pixels: Any,
    corner: Any,
    channels: Any,
    row: Any,
    taps: Any,
    tap_at: Any,
) -> Any:
    """LANES filters' largest response in the window at `corner`, and where in `pixels` it came from.

    `row` is the length of an image's row in `pixels`. A filter's bias is its first tap.
    """

    def generate(*call: Any) -> None:
        v = Vectors(*call)
        (pooled, winners, at, pixels, corner, channels, row, taps, tap_at), b = v.arguments, v.builder
        starts = [corner, b.add(corner, channels), b.add(corner, row), b.add(b.add(corner, row), channels)]
        taps, stretch = v.at(taps, tap_at), b.mul(channels, channels.type(SIZE))
        sums = [cgutils.alloca_once_value(b, v.load(taps)) for _ in starts]
        with cgutils.for_range(b, stretch) as column:
            for i in range(SIZE):
                tap = v.load(v.at(v.at(taps, b.mul(column.index, row.type(SIZE * LANES))), (i + 1) * LANES))
                line = v.at(v.at(pixels, column.index), b.mul(row, row.type(i)))
                for start, total in zip(starts, sums, strict=True):
                    b.store(v.multiply_add(b.load(v.at(line, start)), tap, b.load(total)), total)
        best, winner = v.type(None), ir.VectorType(ir.IntType(32), LANES)([-1] * LANES)
        for start, total in zip(starts, map(b.load, sums), strict=True):
            wins = b.fcmp_unordered(">", total, best)  # unordered, so that NaN is passed on
            best = b.select(wins, total, best)
            winner = b.select(wins, v.repeated(b.trunc(start, ir.IntType(32))), winner)
        v.store(best, v.at(pooled, at))
        v.store(winner, v.at(winners, at))

    return numba.types.void(pooled, winners, at, pixels, corner, channels, row, taps, tap_at), generate


@kernel
def _forward(images: np.ndarray, filters: np.ndarray, bias: np.ndarray, padding: int) -> tuple[np.ndarray, ...]:
    """All arrays are channels-last, so that each row of a window is one stretch of memory."""
    count, inner_height, inner_width, channels = images.shape
    height, row = inner_height + 2 * padding, (inner_width + 2 * padding) * channels
    # A spare image at the end gives whole vectors room to overrun; the same serves the outputs.
    pixels, lines = np.zeros((count + 1, height, row), np.float32), images.reshape(count, inner_height, -1)
    for n in range(count):
        for y in range(inner_height):
            source, target = lines[n, y], pixels[n, y + padding, padding * channels :]
            for p in range(len(source)):
                target[p] = source[p]

    groups, by_row = -(-len(filters) // LANES), filters.reshape(len(filters), SIZE, SIZE * channels)
    taps = np.zeros((groups, 1 + SIZE * SIZE * channels, LANES), np.float32)
    for f in range(len(filters)):
        taps[f // LANES, 0, f % LANES] = bias[f]
        for i, column in np.ndindex(SIZE, SIZE * channels):
            taps[f // LANES, 1 + column * SIZE + i, f % LANES] = by_row[f, i, column]

    shape = (count + LANES, (height - SIZE + 1) // 2, (row // channels - SIZE + 1) // 2, len(filters))
    pooled, winners, at = np.empty(shape, np.float32), np.empty(shape, np.int32), 0
    for n in range(count):
        for y in range(shape[1]):
            for x in range(shape[2]):
                corner = (n * height + 2 * y) * row + 2 * x * channels
                for g in range(groups):
                    _pool(pooled, winners, at + g * LANES, pixels, corner, channels, row, taps, g * taps[0].size)
                at += len(filters)
    return pooled[:count], winners[:count], pixels


@kernel
def _backward(
    pixels: np.ndarray, filters: np.ndarray, grads: np.ndarray, winners: np.ndarray, to_pixels: bool
) -> tuple[np.ndarray, ...]:
    """`grads` and `winners` have a row for each window."""
    row, stretch = pixels.shape[2], SIZE * filters.shape[3]
    padded = -(-stretch // LANES) * LANES  # with zeros, to whole vectors
    taps, by_row = np.zeros((len(filters), SIZE, padded), np.float32), filters.reshape(len(filters), SIZE, stretch)
    for f, i, column in np.ndindex(by_row.shape):
        taps[f, i, column] = by_row[f, i, column]
    tap_grads, bias_grads = np.zeros_like(taps), np.zeros(len(filters), np.float32)
    pixel_grads, active = np.zeros_like(pixels[: len(pixels) * to_pixels]), np.empty(len(grads), np.int64)
    for f in range(len(filters)):
        found = 0
        for window in range(len(grads)):
            active[found] = window
            found += winners[window, f] >= 0
        for window in active[:found]:
            grad, corner = grads[window, f], winners[window, f]
            bias_grads[f] += grad
            for k in range(0, padded, LANES):
                for i in range(SIZE):
                    pixel_at, tap_at = corner + i * row + k, (f * SIZE + i) * padded + k
                    _add_scaled(tap_grads, tap_at, pixels, pixel_at, grad)
                    if to_pixels:
                        _add_scaled(pixel_grads, pixel_at, taps, tap_at, grad)
    return pixel_grads[:-1], tap_grads[:, :, :stretch].copy().reshape(filters.shape), bias_grads


def _channels_last(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True).transpose(0, 2, 3, 1))


def _channels_first(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array.transpose(0, 3, 1, 2))


class ConvPoolReLU(torch.autograd.Function):
    """relu(max_pool2d(conv2d(images, filters, bias, padding=padding), 2)) for float32 CPU tensors."""

    @staticmethod
    def forward(context: Any, images: Tensor, filters: Tensor, bias: Tensor, padding: int) -> Tensor:
        context.filters, context.padding = _channels_last(filters), padding
        pooled, context.winners, context.pixels = _forward(
            _channels_last(images), context.filters, bias.numpy(force=True), padding
        )
        return _channels_first(pooled)

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor | None, Tensor, Tensor, None]:
        (count, *_, channels), padding, to_images = context.filters.shape, context.padding, context.needs_input_grad[0]
        grads, winners = _channels_last(grad).reshape(-1, count), context.winners.reshape(-1, count)
        pixel_grads, filter_grads, bias_grads = _backward(context.pixels, context.filters, grads, winners, to_images)
        inner, image_grads = slice(padding, -padding or None), None
        if to_images:
            image_grads = _channels_first(pixel_grads.reshape(*pixel_grads.shape[:2], -1, channels)[:, inner, inner])
        return image_grads, _channels_first(filter_grads), torch.from_numpy(bias_grads), None
