"""What the CPU kernels share: threads, and vector instructions for loops too short for the compiler."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import numba
import torch
from llvmlite import ir

LANES = 8
FEWEST_IMAGES = 8  # that are worth a thread

T = TypeVar("T")


def kernel(function: Callable[..., Any], signature: str | None = None) -> Any:
    """Compiled on first use, or at once for a `signature`."""
    compiler = partial(numba.njit, signature, nogil=True, error_model="numpy")
    try:
        return compiler(cache=True)(function)
    except RuntimeError:  # neither the package nor HOME is writable, so each process compiles for itself
        return compiler()(function)


def on_threads(work: Callable[[Any], T], parts: Sequence[Any]) -> list[T]:
    """Returns each part's result. The calling thread takes the first part, so a single one starts no thread."""
    with ThreadPoolExecutor(len(parts)) as pool:
        others = pool.map(work, parts[1:])
        return [work(parts[0]), *others]


def in_shares(count: int, work: Callable[[slice], T]) -> list[T]:
    """Gives each thread a slice of the `count` images."""
    size = max(FEWEST_IMAGES, math.ceil(count / torch.get_num_threads()))
    return on_threads(work, [slice(start, start + size) for start in range(0, count, size)])


class Vectors:
    """Emits LLVM instructions on `lanes` floats at once."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any, lanes: int = LANES) -> None:
        self.builder, self.type = builder, ir.VectorType(ir.FloatType(), lanes)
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
        self.builder.store(vector, self.builder.bitcast(pointer, vector.type.as_pointer()), align=4)

    def repeated(self, scalar: Any) -> Any:
        lanes = self.type.count
        single = self.builder.insert_element(ir.VectorType(scalar.type, lanes)(None), scalar, ir.IntType(32)(0))
        return self.builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), lanes)(None))

    def multiply_add(self, scalar: Any, vector: Any, total: Any) -> Any:
        product = self.builder.fmul(self.repeated(scalar), vector, flags=["contract"])
        return self.builder.fadd(total, product, flags=["contract"])
