"""Jiang, Zhou, Leung, Li and Fei-Fei, "MentorNet: learning data-driven curriculum for very deep neural networks on
corrupted labels", ICML 2018. This is the predefined curriculum, applied directly instead of through a fitted mentor.
"""

import torch
from torch import Tensor

from steadfit.methods.common import row_losses
from steadfit.methods.registry import register
from steadfit.settings import setting
from steadfit.training.batch import Batch
from steadfit.training.method import Loss, Method


def curriculum_weights(losses: Tensor, threshold: Tensor, softness: float) -> Tensor:
    """1 up to the threshold θ, then falling to 0 over a further loss of γ, the `softness`."""
    if not softness:
        return (losses <= threshold).to(losses.dtype)
    return (1 - (losses - threshold) / softness).clamp(0, 1)


@register("mentornet")
class MentorNet(Method):
    """A curriculum: rows whose loss is above a moving threshold are left out."""

    needs_noise_rate = True

    loss_quantile: float | None = setting(None, "the threshold follows it; by default 1 less the noise rate", high=1)
    threshold_momentum: float = setting(0.5, "how much of the threshold survives a step", high=1)
    warmup: float = setting(0.18, "share of the run with every row", high=1)
    soften_at: float = setting(0.9, "share of the run after which rows just above the threshold count in part", high=1)
    softness: float = setting(1.0, "γ, the excess loss at which such a row's weight reaches zero")

    def setup(self) -> None:
        self.threshold = self.run.buffer("threshold", torch.zeros(()))

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        losses = row_losses(logits, batch.labels)
        seen = losses.detach()
        quantile = 1 - self.run.noise_rate if self.loss_quantile is None else self.loss_quantile
        self.threshold.lerp_(seen.quantile(quantile), 1 - self.threshold_momentum)
        if batch.progress < self.warmup:
            return losses
        threshold = torch.maximum(self.threshold, seen.min())  # so that no batch is left out whole
        return losses * curriculum_weights(seen, threshold, self.softness if batch.progress >= self.soften_at else 0)
