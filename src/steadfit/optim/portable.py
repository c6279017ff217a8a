"""CDR's step in tensor operations, for any device and dtype."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from steadfit.optim.threshold import Tally


class Slot(NamedTuple):
    """One parameter, with all that its update needs."""

    weight: Tensor
    grad: Tensor
    velocity: Tensor | None
    lr: float
    momentum: float
    l1: float
    l2: float


class PortableStep:
    def __init__(self, slots: Sequence[Slot]) -> None:
        self.slots = slots
        self.size = sum(slot.weight.numel() for slot in slots)
        # Half-precision products would underflow into ties.
        self.dtype = torch.float64 if any(slot.weight.dtype == torch.float64 for slot in slots) else torch.float32

    def _scores(self, weight: Tensor, grad: Tensor) -> Tensor:
        return (weight.to(self.dtype) * grad.to(self.dtype)).abs_()

    def _gathered(self, parts: list[Tensor]) -> Tensor:
        return torch.cat([part.to(parts[0].device) for part in parts]).cpu()

    def sample(self, stride: int) -> np.ndarray:
        parts = [self._scores(slot.weight.flatten()[::stride], slot.grad.flatten()[::stride]) for slot in self.slots]
        return self._gathered(parts).numpy()

    def tally(self, low: float, high: float) -> Tally:
        counts, inside = [], []
        for slot in self.slots:
            scores = self._scores(slot.weight, slot.grad)
            under_high = scores < high
            counts.append(torch.stack([(scores <= high).sum(), under_high.sum(), (scores < low).sum()]))
            inside.append(scores[under_high & (scores > low)])
        above_high, from_high, from_low = (self.size - self._gathered(counts).view(-1, 3).sum(0)).tolist()
        return Tally(above_high, from_high, self._gathered(inside).numpy(), from_low)

    def update(self, threshold: float, scale: float) -> None:
        for weight, grad, velocity, lr, momentum, l1, l2 in self.slots:
            step = grad * scale
            if threshold > 0:
                step.masked_fill_(self._scores(weight, grad) < threshold, 0)
            if l1:
                step.add_(weight.sign(), alpha=l1)
            if l2:
                step.add_(weight, alpha=l2)
            if velocity is not None:
                step = velocity.mul_(momentum).add_(step)
            weight.sub_(step, alpha=lr)
