"""Han, Yao, Yu, Niu, Xu, Hu, Tsang and Sugiyama, "Co-teaching: robust training of deep neural networks with extremely
noisy labels", NeurIPS 2018.
"""

import math

import torch
from torch import Tensor

from steadfit.methods.common import ramp, row_losses, weighted_mean
from steadfit.methods.registry import register
from steadfit.settings import setting
from steadfit.training.batch import Batch
from steadfit.training.method import Loss, Method


def small_losses(losses: Tensor, forget_rate: float | Tensor, among: Tensor | None = None) -> Tensor:
    """For each network's line of `losses`, a mask of the smallest: all but the share `forget_rate`, or else one."""
    if among is None:
        among = torch.ones_like(losses[0], dtype=torch.bool)
    places = losses.detach().masked_fill(~among, math.inf).argsort(dim=1, stable=True).argsort(dim=1)
    # The margin keeps 0.2·10 from rounding down to 1.
    kept = ((1 - forget_rate) * among.sum() + 1e-3).floor().clamp(min=1)
    return (places < kept) & among


def exchanged(losses: Tensor, picks: Tensor) -> dict[str, Tensor]:
    """Each network's mean loss on the rows that the other picked."""
    return {"first": weighted_mean(losses[0], picks[1]), "second": weighted_mean(losses[1], picks[0])}


def both_networks(batch: Batch) -> tuple[list[Tensor], Tensor]:
    """Their logits, and their losses on the given labels as 2×B."""
    logits = [batch.logits(0), batch.logits(1)]
    return logits, torch.stack([row_losses(own, batch.labels) for own in logits])


@register("co-teaching")
class CoTeaching(Method):
    """Two networks, each trained on the rows of a batch that the other finds easiest."""

    networks = 2
    needs_noise_rate = True

    forget_ramp: float = setting(0.1, "share of the run over which the share left out rises to the noise rate", high=1)

    def forget_rate(self, progress: float) -> float:
        return self.run.noise_rate * ramp(progress, self.forget_ramp)

    def step(self, batch: Batch) -> Loss:
        _, losses = both_networks(batch)
        return exchanged(losses, small_losses(losses, self.forget_rate(batch.progress)))
