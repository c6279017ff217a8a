"""Padded 3×3 convolutions on a CPU by Winograd's minimal filtering (Lavin and Gray, 2016).

Along one axis, m outputs are Aᵀ[(G·filter) ⊙ (Bᵀ·inputs)], which takes m + 2 products instead of 3m. Along both, that
is about a fifth of the products, and they form one batch of matrix multiplications. The price is a relative error of
up to 1e-4.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from steadfit.kernels.products import MOST_TERMS, combine, multiply
from steadfit.kernels.vectors import in_shares, kernel

POINTS = (0, 1, -1, 2, -2, 1 / 2, -1 / 2, 1 / 4)  # more would allow larger tiles, but rounding errors grow fast
assert len(POINTS) + 1 <= MOST_TERMS  # with the point at infinity


def cook_toom(outputs: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A, G and Bᵀ. The first two evaluate a polynomial at the points and at infinity; the third interpolates."""

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(POINTS[: outputs + 1], terms, increasing=True), np.eye(terms)[-1]])

    return evaluation(outputs), evaluation(3), np.linalg.inv(evaluation(outputs + 2)).T


class _Axis(NamedTuple):
    """Tile t is `matrices[t]` times the pixels from `starts[t]` on."""

    matrices: np.ndarray
    transposes: np.ndarray
    starts: np.ndarray


def _axis(matrix: np.ndarray, firsts: range, size: int) -> _Axis:
    """Tiles that reach past an end, where all is zero, are moved inside, and their matrices the other way."""
    length = min(size, matrix.shape[1])
    starts, padded = np.clip(firsts, 0, size - length), np.pad(matrix, ((0, 0), (length, length)))
    matrices = [padded[:, length + start - first :][:, :length] for first, start in zip(firsts, starts, strict=True)]
    return _Axis(forth := np.array(matrices, np.float32), forth.transpose(0, 2, 1).copy(), starts)


class _Plan(NamedTuple):
    inputs: tuple[_Axis, _Axis]  # down and across
    outputs: tuple[_Axis, _Axis]
    filters: np.ndarray  # points × 9
    tiles: int  # in one image
    height: int  # of the outputs; pooling drops an odd last row or column, so they are not computed
    width: int


@lru_cache(maxsize=64)
def _plan(height: int, width: int, pool: bool) -> _Plan:
    def along(size: int) -> tuple[Any, ...]:
        outputs = size - size % 2 * pool
        each = math.ceil(outputs / math.ceil(outputs / (len(POINTS) - 1)))
        a, g, b = cook_toom(each)
        return _axis(b, range(-1, outputs - 1, each), size), _axis(a, range(0, outputs, each), outputs), g, outputs

    b, a, g, sizes = zip(along(height), along(width), strict=True)
    return _Plan(b, a, np.kron(*g).astype(np.float32), len(a[0].starts) * len(a[1].starts), *sizes)


@kernel
def _room(points: int, rows: int, channels: int) -> np.ndarray:
    """Rows start on cache lines, and lie an odd number of lines apart, so that they share no set of the cache."""
    line = 16
    rows, channels = rows | 1, (-(-channels // line) | 1) * line
    memory = np.empty(points * rows * channels + line, np.float32)
    return memory[-(memory.ctypes.data // 4) % line :][: points * rows * channels].reshape(points, rows, channels)


@kernel
def _transform(image: np.ndarray, axes: tuple[_Axis, _Axis], tiles: np.ndarray, at: int, back: bool) -> None:
    """From an H×W×C image to its rows of `tiles`, which start `at`. `back` adds the transpose to the image instead."""
    (down, across), (height, width, channels) = axes, image.shape
    (_, high, tall), (_, wide, long) = down.matrices.shape, across.matrices.shape
    lines, band = image.reshape(1, height, -1), np.empty((high, width, channels), np.float32)
    by_point, band_lines = tiles.reshape(high, wide, tiles.shape[1], -1), band.reshape(1, high, -1)
    for y, top in enumerate(down.starts):
        rows = lines[:, top : top + tall]
        if back:
            band.fill(0)
        else:
            combine(band_lines, down.matrices[y], rows, False)
        for x, left in enumerate(across.starts):
            tile, window = by_point[:, :, at + y * len(across.starts) + x, :channels], band[:, left : left + long]
            if back:
                combine(window, across.transposes[x], tile, True)
            else:
                combine(tile, across.matrices[x], window, False)
        if back:
            combine(rows, down.transposes[y], band_lines, True)


@kernel
def _pool(image: np.ndarray, pooled: np.ndarray, winners: np.ndarray) -> None:
    for y, x in np.ndindex(pooled.shape[:2]):
        for c in range(pooled.shape[2]):
            best, winner = image[2 * y, 2 * x, c], 0
            for corner in range(1, 4):
                value = image[2 * y + corner // 2, 2 * x + corner % 2, c]
                winner = corner if value > best else winner
                best = value if value > best else best
            pooled[y, x, c], winners[y, x, c] = best, winner


@kernel
def _unpool(image: np.ndarray, pooled: np.ndarray, winners: np.ndarray) -> None:
    for y, x, corner in np.ndindex(*pooled.shape[:2], 4):
        for c in range(pooled.shape[2]):
            image[2 * y + corner // 2, 2 * x + corner % 2, c] = pooled[y, x, c] * np.float32(winners[y, x, c] == corner)


@kernel
def _weights(filters: np.ndarray, plan: _Plan) -> np.ndarray:
    """From 9 × A × B taps to points × A × B."""
    _, rows, columns = filters.shape
    weights = _room(len(plan.filters), rows, columns)[:, :rows, :columns]
    combine(weights.transpose(1, 0, 2), plan.filters, filters.transpose(1, 0, 2), False)
    return weights


@kernel
def _images_per_chunk(weights: np.ndarray, plan: _Plan) -> int:
    """A small chunk stays in cache, but each chunk reads all the weights."""
    return -(-min(max(weights.shape[1] * weights.shape[2] // 256, 12), 128) // plan.tiles)


@kernel
def _forward(images: np.ndarray, weights: np.ndarray, plan: _Plan, out: np.ndarray, winners: np.ndarray) -> None:
    (points, inputs, outputs), chunk = weights.shape, _images_per_chunk(weights, plan)
    tiles, products = _room(points, chunk * plan.tiles, inputs), _room(points, chunk * plan.tiles, outputs)
    unpooled, pool = np.empty((plan.height, plan.width, outputs), np.float32), winners.size > 0
    for first in range(0, len(images), chunk):
        count = min(chunk, len(images) - first)
        for n in range(count):
            _transform(images[first + n], plan.inputs, tiles, n * plan.tiles, False)
        used = count * plan.tiles
        multiply(products[:, :used, :outputs], tiles[:, :used, :inputs], weights, False)
        for n in range(count):
            image = unpooled if pool else out[first + n]
            image.fill(0)
            _transform(image, plan.outputs, products, n * plan.tiles, True)
            if pool:
                _pool(image, out[first + n], winners[first + n])


@kernel
def _backward(
    images: np.ndarray, weights: np.ndarray, plan: _Plan, grads: np.ndarray, winners: np.ndarray, out: np.ndarray
) -> np.ndarray:
    """Returns the taps' gradient, and writes the images' to `out` unless that is empty."""
    (points, outputs, inputs), chunk = weights.shape, _images_per_chunk(weights, plan)
    tiles, products = _room(points, chunk * plan.tiles, inputs), _room(points, chunk * plan.tiles, outputs)
    unpooled, pool = np.empty((plan.height, plan.width, outputs), np.float32), winners.size > 0
    weight_grads = _room(points, inputs, outputs)[:, :inputs, :outputs]
    for first in range(0, len(images), chunk):
        count = min(chunk, len(images) - first)
        for n in range(count):
            _transform(images[first + n], plan.inputs, tiles, n * plan.tiles, False)
            if pool:
                _unpool(unpooled, grads[first + n], winners[first + n])
            _transform(unpooled if pool else grads[first + n], plan.outputs, products, n * plan.tiles, False)
        of_inputs, of_outputs = tiles[:, : count * plan.tiles, :inputs], products[:, : count * plan.tiles, :outputs]
        multiply(weight_grads, of_inputs.transpose(0, 2, 1), of_outputs, first > 0)
        if out.size:
            multiply(of_inputs, of_outputs, weights, False)
            for n in range(count):
                out[first + n].fill(0)
                _transform(out[first + n], plan.inputs, tiles, n * plan.tiles, True)
    taps, to_taps = np.empty((inputs, 9, outputs), np.float32), plan.filters.reshape(1, points, 9).transpose(0, 2, 1)
    for c in range(inputs):
        multiply(taps[c : c + 1], to_taps, weight_grads[:, c : c + 1].transpose(1, 0, 2), False)
    return taps


def _array(tensor: Tensor, order: tuple[int, ...] = (0, 2, 3, 1)) -> np.ndarray:
    return tensor.detach().permute(order).contiguous().numpy()


def _empty(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.empty(shape, dtype=dtype, memory_format=torch.channels_last)


@torch.library.custom_op("steadfit::winograd", mutates_args=(), device_types="cpu")
def convolve(images: Tensor, filters: Tensor, pool: bool) -> tuple[Tensor, Tensor]:
    count, channels, height, width = images.shape
    plan, shape = _plan(height, width, pool), (height // (1 + pool), width // (1 + pool))
    out, winners = _empty(count, len(filters), *shape), _empty(count, len(filters) * pool, *shape, dtype=torch.uint8)
    weights = _weights(_array(filters, (2, 3, 1, 0)).reshape(9, channels, -1), plan)
    x, y, won = map(_array, (images, out, winners))
    in_shares(count, lambda rows: _forward(x[rows], weights, plan, y[rows], won[rows]))
    return out, winners


@torch.library.custom_op("steadfit::winograd_backward", mutates_args=(), device_types="cpu")
def _gradients(
    images: Tensor, filters: Tensor, grad: Tensor, winners: Tensor, to_images: bool
) -> tuple[Tensor, Tensor]:
    count, channels, height, width = images.shape
    plan, out = _plan(height, width, winners.numel() > 0), _empty(count, channels * to_images, height, width)
    weights = _weights(_array(filters, (2, 3, 0, 1)).reshape(9, -1, channels), plan)
    x, dy, won, dx = map(_array, (images, grad, winners, out))
    first, *others = in_shares(count, lambda rows: _backward(x[rows], weights, plan, dy[rows], won[rows], dx[rows]))
    taps = torch.from_numpy(sum(others, first)).view(channels, 3, 3, -1).permute(3, 0, 1, 2)
    return out, taps.contiguous(memory_format=torch.channels_last)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs[:2], output[1])
    ctx.set_materialize_grads(False)


def _differentiate(context: Any, grad: Tensor, _: None) -> tuple[Tensor | None, Tensor, None]:
    (images, filters, winners), to_images = context.saved_tensors, context.needs_input_grad[0]
    image_grads, filter_grads = _gradients(images, filters, grad, winners, to_images)
    return image_grads if to_images else None, filter_grads, None


convolve.register_autograd(_differentiate, setup_context=_remember)


@register_flop_formula(torch.ops.steadfit.winograd)
def _flops(images: Any, filters: Any, *_: Any, **__: Any) -> int:
    """torch's counter is told the cost of the ordinary convolution, so that its counts compare across machines."""
    return 2 * math.prod(images) * filters[0] * 9


@register_flop_formula(torch.ops.steadfit.winograd_backward)
def _backward_flops(images: Any, filters: Any, grad: Any, winners: Any, to_images: bool, **_: Any) -> int:
    return 2 * math.prod(images) * filters[0] * 9 * (1 + to_images)
