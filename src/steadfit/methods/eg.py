"""Majidi, Amid, Talebi and Warmuth, "Exponentiated gradient reweighting for robust training under label noise and
beyond", 2021.
"""

import math

from torch import Tensor

from steadfit.methods.common import ramp, row_losses
from steadfit.methods.registry import register
from steadfit.settings import setting
from steadfit.training.batch import Batch
from steadfit.training.method import Loss, Method


def updated_log_weights(log_weights: Tensor, losses: Tensor, step_size: float, retention: float) -> Tensor:
    """r·(a - η·ℓ)."""
    return retention * (log_weights - step_size * losses.detach())


@register("eg")
class ExponentiatedGradient(Method):
    """Each row's weight shrinks with the losses it has run up."""

    step_size: float | None = setting(None, "η at its peak; by default 10 over the number of epochs, and at most 0.5")
    retention: float | None = setting(None, "r; by default a weight remembers a quarter of the run", high=1)
    warmup: float = setting(0.1, "share of the run over which η rises from zero", high=1)

    def setup(self) -> None:
        self.log_weights = self.row_state("log_weights")

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        epochs = self.run.stage.epochs
        step_size = min(10 / epochs, 0.5) if self.step_size is None else self.step_size
        retention = math.exp(-4 / epochs) if self.retention is None else self.retention
        losses = row_losses(logits, batch.labels)
        self.log_weights[batch.index] = log_weights = updated_log_weights(
            self.log_weights[batch.index], losses, step_size * ramp(batch.progress, self.warmup), retention
        )
        return log_weights.softmax(0) @ losses
