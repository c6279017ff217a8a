"""Kumar and Amid, "Constrained instance and class reweighting for robust learning under label noise", 2021."""

import torch
from torch import Tensor

from steadfit.methods.common import ramp, row_losses
from steadfit.methods.registry import register
from steadfit.settings import setting
from steadfit.training.batch import Batch
from steadfit.training.method import Loss, Method

FORGETTING = 0.1  # of a class's usual weight, at each step


def instance_weights(losses: Tensor, divergence: float, temperature: float) -> Tensor:
    """w ∝ max((1 - α)·ℓ + λ, 0)^(1/(α - 1)), or exp(-ℓ/λ) at α = 1, with sum 1. Equal weights if all would vanish."""
    losses = losses.detach()
    if divergence == 1:
        return (-losses / temperature).softmax(0)
    base = ((1 - divergence) * losses + temperature).clamp(min=1e-30)
    return (base.log() / (divergence - 1)).softmax(0)


@register("ciw")
class ConstrainedInstanceWeights(Method):
    """Within each batch, weight moves from rows with a large loss to rows with a small one."""

    divergence: float = setting(0.3, "α of the divergence that keeps the weights near equal; 1 is KL", low=-10, high=10)
    temperature: float = setting(0.1, "λ; larger keeps the weights more even", low=1e-6)
    warmup: float = setting(0.07, "share of the run with equal weights", high=1)
    cooling: float = setting(0.05, "share of the run over which λ then falls from ten times its value", high=1)

    def setup(self) -> None:
        self.usual = self.run.buffer("usual", torch.ones(self.num_classes))

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        losses = row_losses(logits, batch.labels)
        if batch.progress < self.warmup:
            return losses
        temperature = self.temperature * (10 - 9 * ramp(batch.progress - self.warmup, self.cooling))
        return self.by_class(instance_weights(losses, self.divergence, temperature), batch.labels) @ losses

    def by_class(self, weights: Tensor, labels: Tensor) -> Tensor:
        """Relative to their class's usual weight, since all rows of a rare class have large losses."""
        # Not bincount, for whose length the host would wait on a GPU.
        counts = torch.zeros_like(self.usual).index_add_(0, labels, torch.ones_like(weights))[labels]
        usual = self.usual[labels]
        self.usual.index_add_(0, labels, FORGETTING * (len(weights) * weights - usual) / counts)
        relative = weights / usual.clamp(min=1e-12)
        return relative / relative.sum()
