"""Linear layers in 16-bit integers, of which an x86 processor multiplies twice as many at once as it does floats.

Each row of inputs and of weights is scaled to a length of about 2¹⁵ and rounded. So every entry fits 16 bits and, by
Cauchy-Schwarz, every partial sum fits 32: nothing saturates, and nothing needs calibrating. A row of n entries is off
by √(n / 12) / 2¹⁵ of its length, whatever else is in its batch. For n = 384 that is a tenth of bfloat16's error.

8 bits would gain little more under AVX2, which needs a second multiplication to widen their sums.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import numba
import numpy as np
import torch
import torch.nn.functional as F
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic
from torch import Tensor
from torch.overrides import TorchFunctionMode

from steadfit.kernels.vectors import Vectors, kernel

LENGTH = 32_766  # leaves room for the rounding of the scale
ROWS, COLUMNS = 6, 32  # of a tile of outputs, whose sums stay in registers
PANEL = 16  # outputs whose weights for one pair of inputs fill a cache line
BLOCK = 16 * ROWS  # rounded rows that stay in the cache while all weights pass by
_MULTIPLY_PAIRS = {8: "llvm.x86.avx2.pmadd.wd", 16: "llvm.x86.avx512.pmaddw.d.512"}


def lanes() -> int:
    """Returns how many sums a register holds, or 0 on a processor that would gain nothing over float32."""
    features = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
    if "+avx512f" in features:  # without VNNI, the additions take the multiplications' ports
        return 16 if "+avx512vnni" in features else 0
    return 8 if "+avx2" in features else 0


@kernel
def _round(rows: np.ndarray, rounded: np.ndarray, steps: np.ndarray) -> None:
    """Fills `rounded` and `steps`, such that rows[i] ≈ steps[i]·rounded[i]."""
    for i in range(len(rows)):
        row, target = rows[i], rounded[i]
        steps[i] = _length(row) / np.float32(LENGTH) + np.float32(1e-30)  # a row may be all zeros
        factor = np.float32(1) / steps[i]
        for k in range(len(row)):
            target[k] = np.int32(np.rint(row[k] * factor))


@numba.njit(fastmath={"reassoc", "contract"})
def _length(row: np.ndarray) -> np.float32:
    total = np.float32(0)
    for k in range(len(row)):
        total += row[k] * row[k]
    return np.sqrt(total)


def _integers(bits: int, count: int) -> Any:
    return ir.VectorType(ir.IntType(bits), count)


@contextmanager
def _rolled_loop(builder: Any, count: Any) -> Iterator[Any]:
    """Older versions of LLVM would unroll the loop and regroup its sums, which then no longer fit the registers."""
    with cgutils.for_range(builder, count) as loop:
        yield loop
        last = builder.basic_block
    module = builder.module
    hints = ir.MDValue(module, [], name=str(len(module.metadata)))
    hints.operands = hints, module.add_metadata(["llvm.loop.unroll.disable"])  # LLVM wants the node to name itself
    last.terminator.set_metadata("llvm.loop", hints)


@intrinsic
def _tile(typing_context: Any, out: Any, rows: Any, steps: Any, panels: Any, scales: Any, bias: Any, at: Any) -> Any:
    """Fills ROWS rows and COLUMNS columns of `out`. `rows` and `panels` hold two 16-bit integers in each entry."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        v = Vectors(context, builder, signature, arguments, count := lanes())
        out, rows, steps, panels, scales, bias, at = v.arguments
        row, column, pairs, width = cgutils.unpack_tuple(builder, at)
        number, int32s, int16s = row.type, _integers(32, count), _integers(16, 2 * count)
        multiply_pairs = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(int32s, [int16s, int16s]), _MULTIPLY_PAIRS[count]
        )

        def line(array: Any, index: Any, size: Any) -> Any:
            return v.at(array, builder.mul(index, size))

        lines = [builder.add(row, number(i)) for i in range(ROWS)]
        for first in range(0, COLUMNS, 2 * count):
            offsets = first, first + count
            sums = {(i, j): cgutils.alloca_once_value(builder, int32s(None)) for i in range(ROWS) for j in offsets}
            panel_of = {j: line(panels, builder.add(column, number(j - j % PANEL)), pairs) for j in offsets}
            starts = {j: v.at(panel, j % PANEL) for j, panel in panel_of.items()}
            with _rolled_loop(builder, pairs) as k:
                rights = {j: builder.bitcast(v.load(line(starts[j], k.index, number(PANEL))), int16s) for j in offsets}
                for i in range(ROWS):
                    left = builder.bitcast(v.repeated(builder.load(v.at(line(rows, lines[i], pairs), k.index))), int16s)
                    for j in offsets:
                        products = builder.call(multiply_pairs, [left, rights[j]])
                        builder.store(builder.add(builder.load(sums[i, j]), products), sums[i, j])
            for (i, j), total in sums.items():
                place = builder.add(column, number(j))
                scaled = builder.fmul(builder.sitofp(builder.load(total), v.type), v.load(v.at(scales, place)))
                result = v.multiply_add(builder.load(v.at(steps, lines[i])), scaled, v.load(v.at(bias, place)))
                v.store(result, v.at(line(out, lines[i], width), place))

    return numba.types.void(out, rows, steps, panels, scales, bias, at), generate


@kernel
def _linear(out: np.ndarray, inputs: np.ndarray, panels: np.ndarray, scales: np.ndarray, bias: np.ndarray) -> None:
    """`out` has spare rows, up to a multiple of ROWS."""
    rounded, steps = np.zeros((BLOCK, inputs.shape[1]), np.int16), np.zeros(BLOCK, np.float32)
    rows, width = rounded.view(np.int32), out.shape[1]
    for start in range(0, len(inputs), BLOCK):
        _round(inputs[start : start + BLOCK], rounded, steps)
        block = out[start : start + BLOCK]
        for column in range(0, width, COLUMNS):
            for row in range(0, len(block), ROWS):
                _tile(block, rows, steps, panels, scales, bias, (row, column, rows.shape[1], width))


class RoundedWeight(NamedTuple):
    panels: np.ndarray  # outputs / PANEL × inputs / 2 × PANEL
    scales: np.ndarray

    @classmethod
    def of(cls, weight: Tensor) -> Self:
        rounded, scales = np.empty(weight.shape, np.int16), np.empty(len(weight), np.float32)
        _round(weight.detach().contiguous().numpy(), rounded, scales)
        pairs = torch.from_numpy(rounded).view(torch.int32).unflatten(0, (-1, PANEL))
        return cls(pairs.transpose(1, 2).clone(memory_format=torch.contiguous_format).numpy(), scales)

    def linear(self, inputs: Tensor, bias: Tensor | None) -> Tensor:
        rows, width = inputs.detach().reshape(-1, 2 * self.panels.shape[1]).contiguous(), len(self.scales)
        out = rows.new_empty(len(rows) + -len(rows) % ROWS, width)
        bias = rows.new_zeros(width) if bias is None else bias.detach().expand(width).contiguous()
        _linear(out.numpy(), rows.numpy(), self.panels, self.scales, bias.numpy())
        return out[: len(rows)].view(*inputs.shape[:-1], width)


def rounded_weights(weights: Iterable[Tensor]) -> dict[Tensor, RoundedWeight]:
    """Takes the float32 matrices that consist of whole tiles."""
    return {
        each: RoundedWeight.of(each)
        for each in weights
        if each.dtype == torch.float32 and each.shape[0] % COLUMNS == each.shape[1] % 2 == 0
    }


class Int16Products(TorchFunctionMode):
    """While this is entered, the thread's linear layers take their rounded weights. They pass no gradients."""

    def __init__(self, weights: dict[Tensor, RoundedWeight]) -> None:
        super().__init__()
        self.weights = weights

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (self._linear if func is F.linear else func)(*args, **kwargs or {})

    def _linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        rounded = self.weights.get(weight)
        return rounded.linear(input, bias) if rounded else F.linear(input, weight, bias)
