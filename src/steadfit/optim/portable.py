"""CDR's step in tensor operations, for any device and dtype. The host never waits for a result."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class Slot(NamedTuple):
    """One parameter, with all that its update needs."""

    weight: Tensor
    grad: Tensor
    velocity: Tensor | None = None
    lr: float = 0.0
    momentum: float = 0.0
    l1: float = 0.0
    l2: float = 0.0


def scores_of(slot: Slot) -> Tensor:
    # Half-precision products would underflow into ties.
    dtype = torch.promote_types(slot.weight.dtype, torch.float32)
    return (slot.weight.to(dtype) * slot.grad.to(dtype)).abs_()


def critical_gradient(slot: Slot, threshold: Tensor | float, scale: float) -> Tensor:
    """Returns the gradient times `scale` where the score reaches the threshold, and zero elsewhere."""
    if isinstance(threshold, Tensor):
        threshold = threshold.to(slot.weight.device)
    elif not threshold:
        return slot.grad * scale
    return (slot.grad * scale).masked_fill_(scores_of(slot) < threshold, 0)


class PortableStep:
    def __init__(self, slots: Sequence[Slot]) -> None:
        self.slots = slots
        self.size = sum(slot.weight.numel() for slot in slots)

    def kth_largest(self, k: int) -> Tensor:
        scores = torch.cat([scores_of(slot).flatten().to(self.slots[0].weight.device) for slot in self.slots])
        # On a GPU, kthvalue would leave all of one vector to a single block of threads.
        return scores.topk(self.size - k + 1, largest=False, sorted=False).values.max()

    def update(self, threshold: Tensor | float, scale: float) -> None:
        for slot in self.slots:
            step = critical_gradient(slot, threshold, scale)
            if slot.l1:
                step.add_(slot.weight.sign(), alpha=slot.l1)
            if slot.l2:
                step.add_(slot.weight, alpha=slot.l2)
            if slot.velocity is not None:
                step = slot.velocity.mul_(slot.momentum).add_(step)
            slot.weight.sub_(step, alpha=slot.lr)
