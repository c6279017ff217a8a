"""CDR's step for float32 weights on the CPU: one pass over memory to find the threshold, one to update.

The threshold is exact, although the scores are neither sorted nor copied into one array. A sample brackets it. One pass
counts the scores around the bracket and collects the few inside it, and only those are partitioned. A bracket that
misses is replaced by the side on which the threshold lies.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from steadfit.kernels import cdr
from steadfit.kernels.vectors import on_threads
from steadfit.optim.portable import Slot

WEIGHTS_PER_THREAD = 1 << 20  # below this, starting a thread costs more than it saves
MARGIN = 3.5  # standard errors of the sample quantile on each side of the bracket, which misses once in 2,000 steps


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

    def kth_largest(self, k: int) -> float:
        """NaN ranks above all. Ties with the bracket's ends are counted, not collected, so many zeros cost nothing."""
        low, high = self._bracket(k)
        while True:
            tally = partial(cdr.tally, self.table, parts=self.threads, low=np.float32(low), high=np.float32(high))
            counts, collected = zip(*on_threads(tally, range(self.threads)), strict=True)
            (above_high, from_high, from_low), inside = np.sum(counts, axis=0).tolist(), np.concatenate(collected)
            if k <= above_high and high < math.inf:
                low, high = high, math.inf
            elif k <= from_high:
                return high
            elif (position := from_high + len(inside) - k) >= 0:
                return float(np.partition(inside, position)[position])
            elif k <= from_low:
                return low
            else:
                low, high = 0.0, low

    def _bracket(self, k: int) -> tuple[float, float]:
        # A sample of n^(2/3) balances the cost of drawing it against the width of the bracket.
        sample = np.sort(self.sample(stride=int(2 * self.size ** (1 / 3)) | 1))
        sample = np.nan_to_num(sample, nan=np.inf, posinf=np.inf)
        share_below = 1 - k / self.size
        centre = share_below * len(sample)
        reach = MARGIN * math.sqrt(centre * (1 - share_below)) + 1
        first, last = math.floor(centre - reach), math.ceil(centre + reach)
        return float(sample[first]) if first >= 0 else 0.0, float(sample[last]) if last < len(sample) else math.inf

    def sample(self, stride: int) -> np.ndarray:
        return cdr.sample(self.table, stride, self.size // stride)

    def update(self, threshold: torch.Tensor | float, scale: float) -> None:
        rates = np.array([(slot.lr, slot.momentum, slot.l1, slot.l2) for slot in self.slots], np.float32)
        on_threads(
            lambda part: cdr.update(self.table, part, self.threads, rates, np.float32(threshold), np.float32(scale)),
            range(self.threads),
        )
        torch.autograd.graph.increment_version([slot.weight for slot in self.slots])


def _in_weight_layout(slot: Slot) -> Slot:
    if slot.grad.stride() == slot.weight.stride():
        return slot
    return slot._replace(grad=torch.empty_like(slot.weight).copy_(slot.grad))
