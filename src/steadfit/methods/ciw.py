"""Kumar and Amid, "Constrained instance and class reweighting for robust learning under label noise", 2021."""

from torch import Tensor

from steadfit.methods.common import ramp, row_losses
from steadfit.methods.registry import register
from steadfit.settings import setting
from steadfit.training.batch import Batch
from steadfit.training.method import Loss, Method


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

    divergence: float = setting(0.1, "α of the divergence that keeps the weights near equal; 1 is KL", low=-10, high=10)
    temperature: float = setting(0.1, "λ; larger keeps the weights more even", low=1e-6)
    warmup: float = setting(0.07, "share of the run with equal weights", high=1)
    cooling: float = setting(0.05, "share of the run over which λ then falls from ten times its value", high=1)

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        losses = row_losses(logits, batch.labels)
        if batch.progress < self.warmup:
            return losses
        temperature = self.temperature * (10 - 9 * ramp(batch.progress - self.warmup, self.cooling))
        return instance_weights(losses, self.divergence, temperature) @ losses
