"""CDR's passes over the weights. They take a table of addresses, so that a whole network costs one call."""

from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from steadfit.kernels.vectors import kernel

WEIGHT, GRAD, VELOCITY, LENGTH = range(4)
BLOCK = 2048  # scores handled at once; they stay in the first-level cache


@intrinsic
def _pointer(typing_context: Any, address: Any) -> Any:
    pointer = numba.types.CPointer(numba.types.float32)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(pointer))

    return pointer(address), generate


@kernel
def _share(entry: np.ndarray, column: int, part: int, parts: int) -> np.ndarray:
    """One thread's stretch of one tensor."""
    start, stop = entry[LENGTH] * part // parts, entry[LENGTH] * (part + 1) // parts
    return numba.carray(_pointer(entry[column] + 4 * start), stop - start)


@kernel
def sample(table: np.ndarray, stride: int, count: int) -> np.ndarray:
    sample = np.empty(count, np.float32)
    taken = position = 0
    for entry in table:
        weight, grad = _share(entry, WEIGHT, 0, 1), _share(entry, GRAD, 0, 1)
        while position < len(weight) and taken < count:
            sample[taken] = abs(weight[position] * grad[position])
            taken += 1
            # One score from each stretch, at a scrambled offset: a fixed one would fall in step with filter shapes.
            position += stride + (taken * 40503 >> 3) % stride - ((taken - 1) * 40503 >> 3) % stride
        position -= len(weight)
    return sample[:taken]


@kernel
def _mark(weight: np.ndarray, grad: np.ndarray, low: float, high: float, marks: np.ndarray, counts: np.ndarray) -> None:
    """Count one block around the bracket and mark what is inside. No branches, so that it vectorises."""
    up_to_high = under_high = under_low = np.int32(0)
    for i in range(len(weight)):
        score = abs(weight[i] * grad[i])
        up_to_high = np.int32(up_to_high + np.int32(score <= high))
        under_high = np.int32(under_high + np.int32(score < high))
        under_low = np.int32(under_low + np.int32(score < low))
        marks[i] = (score > low) & (score < high)
    counts[0] += len(weight) - up_to_high
    counts[1] += len(weight) - under_high
    counts[2] += len(weight) - under_low


@intrinsic
def _trailing_zeros(typing_context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(numba.types.boolean, False))

    return numba.types.int64(word), generate


@kernel
def _collect(weight: np.ndarray, grad: np.ndarray, words: np.ndarray, inside: np.ndarray) -> int:
    """Copy out a block's marked scores. Marks are rare, so they are packed 64 to a word and found bit by bit."""
    found = 0
    for group in range((len(weight) + 63) // 64):
        bits = np.uint64(0)
        for j in range(8):
            eight_marks = (words[8 * group + j] * np.uint64(0x0102040810204080)) >> np.uint64(56)
            bits |= eight_marks << np.uint64(8 * j)
        while bits:
            i = 64 * group + _trailing_zeros(bits)
            inside[found] = abs(weight[i] * grad[i])
            found += 1
            bits &= bits - np.uint64(1)
    return found


@kernel
def tally(table: np.ndarray, part: int, parts: int, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    counts, marks = np.zeros(3, np.int64), np.zeros(BLOCK, np.uint8)
    words = marks.view(np.uint64)
    inside, found = np.empty(table[:, LENGTH].sum() // (16 * parts) + BLOCK, np.float32), 0
    for entry in table:
        weights, grads = _share(entry, WEIGHT, part, parts), _share(entry, GRAD, part, parts)
        for start in range(0, len(weights), BLOCK):
            weight, grad = weights[start : start + BLOCK], grads[start : start + BLOCK]
            if found + BLOCK > len(inside):
                inside = np.concatenate((inside, np.empty_like(inside)))
            marks[len(weight) :] = 0
            _mark(weight, grad, low, high, marks, counts)
            found += _collect(weight, grad, words, inside[found:])
    return counts, inside[:found]


@numba.njit(inline="always")
def _step(weight: float, grad: float, threshold: float, scale: float, l1: float, l2: float) -> float:
    zero = np.float32(0)
    masked = zero if abs(weight * grad) < threshold else scale * grad
    return masked + l2 * weight + (l1 if weight > zero else zero) - (l1 if weight < zero else zero)  # type: ignore[return-value]


@kernel
def update(table: np.ndarray, part: int, parts: int, rates: np.ndarray, threshold: float, scale: float) -> None:
    for row, entry in enumerate(table):
        weight, grad = _share(entry, WEIGHT, part, parts), _share(entry, GRAD, part, parts)
        lr, momentum, l1, l2 = rates[row]
        if entry[VELOCITY]:
            velocity = _share(entry, VELOCITY, part, parts)
            for i in range(len(weight)):
                w = weight[i]
                v = momentum * velocity[i] + _step(w, grad[i], threshold, scale, l1, l2)
                velocity[i] = v
                weight[i] = w - lr * v
        else:
            for i in range(len(weight)):
                weight[i] -= lr * _step(weight[i], grad[i], threshold, scale, l1, l2)
