"""Batches of small matrix products on strided float32 arrays, where BLAS would spend its time on copies."""

from functools import partial
from itertools import product
from typing import Any

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

from steadfit.kernels.vectors import LANES, Vectors, kernel

ROWS = 6  # of two vectors each: twelve running sums, and AVX2 has sixteen registers


@intrinsic
def _strip(typing_context: Any, out: Any, a: Any, b: Any, where: Any, adds: Any) -> Any:
    """A few rows of one product, summed in registers. Each height has code of its own."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, a, b = (context.make_array(signature.args[i])(context, builder, arguments[i]) for i in range(3))
        batch, batch_of_a, row, rows, paired = cgutils.unpack_tuple(builder, arguments[3])
        (_, depth, columns), number = cgutils.unpack_tuple(builder, b.shape), row.type

        def entry(array: Any, *index: Any) -> Any:
            strides = cgutils.unpack_tuple(builder, array.strides)
            return cgutils.get_item_pointer2(context, builder, array.data, strides, strides, "A", index)

        def block(lines: list[Any], column: Any, v: Vectors) -> None:
            targets = [v.at(entry(out, batch, line, number(0)), column) for line in lines]
            sums = [cgutils.alloca_once_value(builder, v.type(None)) for _ in lines]
            with builder.if_then(arguments[4]):
                for target, total in zip(targets, sums, strict=True):
                    builder.store(v.load(target), total)
            with cgutils.for_range(builder, depth) as k:
                right = v.load(v.at(entry(b, batch, k.index, number(0)), column))
                for line, total in zip(lines, sums, strict=True):
                    left = builder.load(entry(a, batch_of_a, line, k.index))
                    builder.store(v.multiply_add(left, right, builder.load(total)), total)
            for target, total in zip(targets, sums, strict=True):
                v.store(builder.load(total), target)

        spans = (number(0), paired, 2 * LANES), (paired, columns, LANES)
        for height, (start, stop, lanes) in product(range(1, ROWS + 1), spans):
            with builder.if_then(builder.icmp_signed("==", rows, number(height))):
                lines = [builder.add(row, number(i)) for i in range(height)]
                with cgutils.for_range_slice(builder, start, stop, number(lanes)) as (column, _):
                    block(lines, column, Vectors(context, builder, signature, arguments, lanes))

    return numba.types.void(out, a, b, where, adds), generate


@partial(kernel, signature="void(f4[:, :, :], f4[:, :, :], f4[:, :, :], b1)")
def multiply(out: np.ndarray, a: np.ndarray, b: np.ndarray, adds: bool) -> None:
    """out = a @ b, or += if `adds`; one `a` may serve all. Rows of `out` and `b` are contiguous whole vectors."""
    batches, rows, columns = out.shape
    strips, paired = -(-rows // ROWS), columns - columns % (2 * LANES)
    height, higher = divmod(rows, strips)  # even heights, since a low strip waits on its own sums
    for batch in range(batches):
        for strip in range(strips):
            row = strip * height + min(strip, higher)
            _strip(out, a, b, (batch, min(batch, len(a) - 1), row, height + (strip < higher), paired), adds)
