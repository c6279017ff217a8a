"""Batches of small matrix products on strided float32 arrays, where BLAS would spend its time on copies.

Both kernels compute out = a @ b, or += if `adds`. Rows of `out` and `b` are contiguous whole vectors.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

from steadfit.kernels.vectors import LANES, Vectors, kernel

ROWS = 6  # of a block of running sums, which takes three quarters of the registers
MOST_TERMS = 9


class _Product:
    """Emits what both kernels share."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.context, self.builder = context, builder
        self.vectors = partial(Vectors, context, builder, signature, arguments)
        self.out, self.a, self.b = (
            context.make_array(signature.args[i])(context, builder, arguments[i]) for i in range(3)
        )
        self.batches, self.depth, self.columns = cgutils.unpack_tuple(builder, self.b.shape)
        self.number = self.depth.type
        # AVX-512 has 32 registers of 16 floats, and AVX2 has 16 of 8. numba's cache is kept apart by these features.
        self.is_wide = "+avx512f" in context.codegen().magic_tuple()[2]

    def entry(self, array: Any, *index: Any) -> Any:
        strides = cgutils.unpack_tuple(self.builder, array.strides)
        return cgutils.get_item_pointer2(self.context, self.builder, array.data, strides, strides, "A", index)

    def row(self, array: Any, *index: Any) -> Any:
        return self.entry(array, *index, self.number(0))

    def cases(self, value: Any, most: int) -> Iterator[int]:
        """Each value from 1 on gets code of its own."""
        for case in range(1, most + 1):
            with self.builder.if_then(self.builder.icmp_signed("==", value, self.number(case))):
                yield case

    def blocks(self, widths: Sequence[int]) -> Iterator[tuple[Any, Vectors]]:
        """Loops over the columns, in blocks as wide as fit."""
        start = self.number(0)
        for width in widths:
            stop = self.builder.and_(self.columns, self.number(-width))
            with cgutils.for_range_slice(self.builder, start, stop, self.number(width)) as (column, _):
                yield column, self.vectors(width)
            start = stop


@intrinsic
def _strip(typing_context: Any, out: Any, a: Any, b: Any, where: Any, adds: Any) -> Any:
    """A few rows of one product, summed in registers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        p = _Product(context, builder, signature, arguments)
        batch, row, rows = cgutils.unpack_tuple(builder, arguments[3])
        for height in p.cases(rows, ROWS):
            lines = [builder.add(row, p.number(i)) for i in range(height)]
            for column, v in p.blocks((64, 32, 16, LANES) if p.is_wide else (16, LANES)):
                targets = [v.at(p.row(p.out, batch, line), column) for line in lines]
                sums = [cgutils.alloca_once_value(builder, v.type(None)) for _ in lines]
                with builder.if_then(arguments[4]):
                    for target, total in zip(targets, sums, strict=True):
                        builder.store(v.load(target), total)
                with cgutils.for_range(builder, p.depth) as k:
                    right = v.load(v.at(p.row(p.b, batch, k.index), column))
                    for line, total in zip(lines, sums, strict=True):
                        left = builder.load(p.entry(p.a, batch, line, k.index))
                        builder.store(v.multiply_add(left, right, builder.load(total)), total)
                for target, total in zip(targets, sums, strict=True):
                    v.store(builder.load(total), target)

    return numba.types.void(out, a, b, where, adds), generate


@partial(kernel, signature="void(f4[:, :, :], f4[:, :, :], f4[:, :, :], b1)")
def multiply(out: np.ndarray, a: np.ndarray, b: np.ndarray, adds: bool) -> None:
    batches, rows, _ = out.shape
    strips = -(-rows // ROWS)
    height, higher = divmod(rows, strips)  # even heights, since a low strip waits on its own sums
    for batch in range(batches):
        for strip in range(strips):
            _strip(out, a, b, (batch, strip * height + min(strip, higher), height + (strip < higher)), adds)


@intrinsic
def _combine(typing_context: Any, out: Any, a: Any, b: Any, adds: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        p = _Product(context, builder, signature, arguments)
        rows, _ = cgutils.unpack_tuple(builder, p.a.shape)
        for terms in p.cases(p.depth, MOST_TERMS):
            with cgutils.for_range(builder, p.batches) as batch:
                for column, v in p.blocks((32, 16, LANES) if p.is_wide else (LANES,)):
                    rights = [v.load(v.at(p.row(p.b, batch.index, p.number(k)), column)) for k in range(terms)]
                    with cgutils.for_range(builder, rows) as line:
                        target = v.at(p.row(p.out, batch.index, line.index), column)
                        start = cgutils.alloca_once_value(builder, v.type(None))
                        with builder.if_then(arguments[3]):
                            builder.store(v.load(target), start)
                        total, lefts = builder.load(start), p.row(p.a, line.index)
                        for k, right in enumerate(rights):
                            total = v.multiply_add(builder.load(v.at(lefts, k)), right, total)
                        v.store(total, target)

    return numba.types.void(out, a, b, adds), generate


@partial(kernel, signature="void(f4[:, :, :], f4[:, ::1], f4[:, :, :], b1)")
def combine(out: np.ndarray, a: np.ndarray, b: np.ndarray, adds: bool) -> None:
    """For one `a` of up to MOST_TERMS columns. The few rows of `b` stay in registers, rather than the sums."""
    _combine(out, a, b, adds)
