"""CDR's step in tensor operations, for any device and dtype. The host never waits for a result."""

from collections import defaultdict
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


def scores_of(slots: Sequence[Slot]) -> list[Tensor]:
    """Returns |w·g|, in float32 at least: half-precision products would underflow into ties."""
    weights = [slot.weight.to(torch.promote_types(slot.weight.dtype, torch.float32)) for slot in slots]
    scores = torch._foreach_mul(weights, [slot.grad for slot in slots])
    torch._foreach_abs_(scores)
    return list(scores)


def critical_gradients(slots: Sequence[Slot], threshold: Tensor | float, scale: float) -> list[Tensor]:
    """Returns the gradients times `scale` where the score reaches the threshold, and zero elsewhere."""
    gradients = list(torch._foreach_mul([slot.grad for slot in slots], scale))
    if isinstance(threshold, Tensor) or threshold:
        for gradient, scores in zip(gradients, scores_of(slots), strict=True):
            gradient.masked_fill_(
                scores < (threshold.to(scores.device) if isinstance(threshold, Tensor) else threshold), 0
            )
    return gradients


class PortableStep:
    def __init__(self, slots: Sequence[Slot]) -> None:
        self.slots = slots
        self.size = sum(slot.weight.numel() for slot in slots)

    def kth_largest(self, k: int) -> Tensor:
        scores = torch.cat([each.flatten().to(self.slots[0].weight.device) for each in scores_of(self.slots)])
        # On a GPU, kthvalue would leave all of one vector to a single block of threads.
        return scores.topk(self.size - k + 1, largest=False, sorted=False).values.max()

    def update(self, threshold: Tensor | float, scale: float) -> None:
        """Parameters with the same rates share each operation, since launching one costs a GPU more than doing it."""
        groups: dict[tuple[float, ...], list[Slot]] = defaultdict(list)
        for slot in self.slots:
            groups[slot.lr, slot.momentum, slot.l1, slot.l2].append(slot)
        for (lr, momentum, l1, l2), slots in groups.items():
            weights, steps = [slot.weight for slot in slots], critical_gradients(slots, threshold, scale)
            if l1:
                torch._foreach_add_(steps, torch._foreach_sign(weights), alpha=l1)
            if l2:
                torch._foreach_add_(steps, weights, alpha=l2)
            if velocities := [slot.velocity for slot in slots if slot.velocity is not None]:
                torch._foreach_mul_(velocities, momentum)
                torch._foreach_add_(velocities, steps)
            torch._foreach_sub_(weights, velocities or steps, alpha=lr)
