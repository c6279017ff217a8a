"""A 5×5 convolution, 2×2 max-pooling and a ReLU as one CPU kernel, for LeNet.

General convolution routines are slow with so few channels, and their backward pass multiplies mostly zeros: only the
winner of each pooling window has a gradient, and only if it is positive. This one visits the winners alone.
"""

from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.extending import intrinsic
from torch import Tensor

SIZE = 5
LANES = 8

kernel = numba.njit(cache=True, nogil=True, error_model="numpy")


class _Vectors:
    """Emits LLVM instructions on LANES floats at once. The compiler leaves loops as short as ours scalar."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder, self.type = builder, ir.VectorType(ir.FloatType(), LANES)
        # Arrays become pointers to their first float.
        self.arguments = [
            context.make_array(kind)(context, builder, value).data if isinstance(kind, numba.types.Array) else value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]

    def at(self, pointer: Any, offset: Any) -> Any:
        return self.builder.gep(pointer, [ir.IntType(64)(offset) if isinstance(offset, int) else offset])

    def load(self, pointer: Any) -> Any:
        return self.builder.load(self.builder.bitcast(pointer, self.type.as_pointer()), align=4)

    def store(self, vector: Any, pointer: Any) -> None:
        self.builder.store(vector, self.builder.bitcast(pointer, self.type.as_pointer()), align=4)

    def multiply_add(self, scalar: Any, vector: Any, total: Any) -> Any:
        single = self.builder.insert_element(self.type(None), scalar, ir.IntType(32)(0))
        repeated = self.builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), LANES)(None))
        return self.builder.fadd(total, self.builder.fmul(repeated, vector, flags=["contract"]), flags=["contract"])


@intrinsic
def _add_scaled(typing_context: Any, target: Any, target_at: Any, source: Any, source_at: Any, scale: Any) -> Any:
    """target[target_at:][:LANES] += scale * source[source_at:][:LANES]"""

    def generate(*call: Any) -> None:
        v = _Vectors(*call)
        target, target_at, source, source_at, scale = v.arguments
        target = v.at(target, target_at)
        v.store(v.multiply_add(scale, v.load(v.at(source, source_at)), v.load(target)), target)

    return numba.types.void(target, target_at, source, source_at, scale), generate


@intrinsic
def _add_windows(typing_context: Any, sums: Any, pixels: Any, pixel_at: Any, width: Any, taps: Any, tap_at: Any) -> Any:
    """Add one channel's response of LANES filters to sums[0:4], the four positions of a pooling window."""

    def generate(*call: Any) -> None:
        v = _Vectors(*call)
        sums, pixels, pixel_at, width, taps, tap_at = v.arguments
        totals, rows = [v.load(v.at(sums, LANES * k)) for k in range(4)], [v.at(pixels, pixel_at)]
        for _ in range(SIZE):
            rows.append(v.at(rows[-1], width))
        for i, j in np.ndindex(SIZE, SIZE):
            tap = v.load(v.at(v.at(taps, tap_at), LANES * (SIZE * i + j)))
            for k in range(4):
                totals[k] = v.multiply_add(v.builder.load(v.at(rows[i + k // 2], j + k % 2)), tap, totals[k])
        for k in range(4):
            v.store(totals[k], v.at(sums, LANES * k))

    return numba.types.void(sums, pixels, pixel_at, width, taps, tap_at), generate


@kernel
def _forward(images: np.ndarray, filters: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count, channels, height, width = images.shape
    shape = (count, len(filters), (height - SIZE + 1) // 2, (width - SIZE + 1) // 2)
    pooled, winners = np.empty(shape, np.float32), np.empty(shape, np.int32)
    sums = np.empty((4, LANES), np.float32)
    for first in range(0, len(filters), LANES):
        lanes, taps = min(LANES, len(filters) - first), np.zeros((channels * SIZE * SIZE, LANES), np.float32)
        taps[:, :lanes] = filters.reshape(len(filters), -1)[first : first + lanes].T
        for n, y, x in np.ndindex(count, shape[2], shape[3]):
            corner = 2 * y * width + 2 * x
            for k, lane in np.ndindex(4, LANES):
                sums[k, lane] = 0
            for c in range(channels):
                _add_windows(
                    sums, images, (n * channels + c) * height * width + corner, width, taps, c * SIZE * SIZE * LANES
                )
            for lane in range(lanes):
                top, bottom = max(sums[0, lane], sums[1, lane]), max(sums[2, lane], sums[3, lane])
                below = bottom > top
                right = (below & (sums[3, lane] > sums[2, lane])) | (~below & (sums[1, lane] > sums[0, lane]))
                pooled[n, first + lane, y, x] = max(top, bottom) + bias[first + lane]
                winners[n, first + lane, y, x] = corner + below * width + right
    return pooled, winners


@kernel
def _backward(
    images: np.ndarray, filters: np.ndarray, grads: np.ndarray, winners: np.ndarray, to_images: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Images and filters are channels-last here, so that each row of a window is one stretch of memory."""
    count, _, width, channels = images.shape
    length, stretch = images[0].size, SIZE * channels
    # Stretches are padded to whole vectors: the filters with zeros, and the last image with room to overrun.
    padded = -(-stretch // LANES) * LANES
    taps, pixels = np.zeros((len(filters), SIZE, padded), np.float32), np.zeros(count * length + LANES, np.float32)
    taps[:, :, :stretch] = filters.reshape(len(filters), SIZE, stretch)
    for p, pixel in enumerate(images.ravel()):
        pixels[p] = pixel
    tap_grads, pixel_grads = np.zeros_like(taps), np.zeros_like(pixels)
    active = np.empty(grads.shape[2], np.int64)
    for n in range(count):
        for f in range(len(filters)):
            found = 0
            for p in range(grads.shape[2]):
                active[found] = p
                found += grads[n, f, p] != 0
            for winner in range(found):
                grad, corner = grads[n, f, active[winner]], n * length + winners[n, f, active[winner]] * channels
                for k in range(0, padded, LANES):
                    for i in range(SIZE):
                        pixel_at, tap_at = corner + i * width * channels + k, (f * SIZE + i) * padded + k
                        _add_scaled(tap_grads, tap_at, pixels, pixel_at, grad)
                        if to_images:
                            _add_scaled(pixel_grads, pixel_at, taps, tap_at, grad)
    return pixel_grads[:-LANES].reshape(images.shape), tap_grads[:, :, :stretch].copy().reshape(filters.shape)


class ConvPoolReLU(torch.autograd.Function):
    """relu(max_pool2d(conv2d(images, filters, bias), 2)) for float32 CPU tensors."""

    @staticmethod
    def forward(context: Any, images: Tensor, filters: Tensor, bias: Tensor) -> Tensor:
        pooled, context.winners = _forward(*(np.ascontiguousarray(t.detach().numpy()) for t in (images, filters, bias)))
        context.save_for_backward(images, filters, output := torch.from_numpy(pooled).relu_())
        return output

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        images, filters, output = (tensor.detach().numpy() for tensor in context.saved_tensors)
        grads = np.ascontiguousarray(grad.numpy() * (output > 0)).reshape(*output.shape[:2], -1)
        images, filters = (np.ascontiguousarray(array.transpose(0, 2, 3, 1)) for array in (images, filters))
        both = _backward(images, filters, grads, context.winners.reshape(grads.shape), context.needs_input_grad[0])
        image_grads, filter_grads = (torch.from_numpy(array.transpose(0, 3, 1, 2)) for array in both)
        return image_grads, filter_grads, torch.from_numpy(grads.sum((0, 2)))
