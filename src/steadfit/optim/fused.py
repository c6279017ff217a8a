"""CDR's step for float32 weights on the CPU: one pass over memory to find the threshold, one to update."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import torch

from steadfit.kernels import cdr
from steadfit.optim.portable import Slot
from steadfit.optim.threshold import Tally, kth_largest

T = TypeVar("T")

WEIGHTS_PER_THREAD = 1 << 20  # below this, starting a thread costs more than it saves


class FusedStep:
    def __init__(self, slots: Sequence[Slot]) -> None:
        # Holding the slots keeps every address alive.
        self.slots = [_in_weight_layout(slot) for slot in slots]
        self.table = np.array(
            [(w.data_ptr(), g.data_ptr(), 0 if v is None else v.data_ptr(), w.numel()) for w, g, v, *_ in self.slots],
            np.int64,
        )
        self.size = int(self.table[:, cdr.LENGTH].sum())
        self.threads = max(1, min(torch.get_num_threads(), self.size // WEIGHTS_PER_THREAD))

    @staticmethod
    def supports(slot: Slot) -> bool:
        weight, velocity = slot.weight, slot.velocity
        return (
            weight.is_cpu
            and type(weight) in (torch.Tensor, torch.nn.Parameter)
            and weight.dtype == slot.grad.dtype == torch.float32
            and (weight.is_contiguous() or weight.is_contiguous(memory_format=torch.channels_last))
            and (velocity is None or (velocity.dtype == torch.float32 and velocity.stride() == weight.stride()))
        )

    def _on_threads(self, work: Callable[[int], T]) -> list[T]:
        if self.threads == 1:
            return [work(0)]
        with ThreadPoolExecutor(self.threads - 1) as pool:
            others = pool.map(work, range(1, self.threads))
            return [work(0), *others]

    def kth_largest(self, k: int) -> float:
        return kth_largest(self, k)

    def sample(self, stride: int) -> np.ndarray:
        return cdr.sample(self.table, stride, self.size // stride)

    def tally(self, low: float, high: float) -> Tally:
        def work(part: int) -> tuple[np.ndarray, np.ndarray]:
            return cdr.tally(self.table, part, self.threads, np.float32(low), np.float32(high))

        counts, inside = zip(*self._on_threads(work), strict=True)
        above_high, from_high, from_low = np.sum(counts, axis=0).tolist()
        return Tally(above_high, from_high, np.concatenate(inside), from_low)

    def update(self, threshold: torch.Tensor | float, scale: float) -> None:
        rates = np.array([(slot.lr, slot.momentum, slot.l1, slot.l2) for slot in self.slots], np.float32)
        self._on_threads(
            lambda part: cdr.update(self.table, part, self.threads, rates, np.float32(threshold), np.float32(scale))
        )
        torch.autograd.graph.increment_version([slot.weight for slot in self.slots])


def _in_weight_layout(slot: Slot) -> Slot:
    if slot.grad.stride() == slot.weight.stride():
        return slot
    return slot._replace(grad=torch.empty_like(slot.weight).copy_(slot.grad))
