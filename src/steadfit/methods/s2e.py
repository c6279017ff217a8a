"""Yao, Yang, Han, Niu and Kwok, "Searching to exploit memorization effect in learning with noisy labels", ICML 2020.

A schedule of forget rates is twelve numbers from 0 to 1, each drawn from a Beta distribution that the search moves.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from steadfit.methods.co_teaching import both_networks, exchanged, small_losses
from steadfit.methods.common import epochs_in
from steadfit.methods.registry import register
from steadfit.settings import setting
from steadfit.training.batch import Batch
from steadfit.training.method import Loss, Method, Stage

SCALES = (1, 1, 0.5, 1, 0.5, 2, 0.5, 1, 1, 0.5, 0.5, 2)
LIKELIER_THAN_NOT = math.log(2)  # the loss of a label with probability ½
PAPER_EPOCHS = 200  # the curves are shaped for this many, so any run is stretched to it


def forget_rate(draw: Tensor, progress: float) -> Tensor:
    """A blend of three curves that rise from zero, less two that let rows back in."""
    a, e = draw * draw.new_tensor(SCALES), progress * PAPER_EPOCHS
    exponential = 1 - torch.exp(-a[2] * e ** a[1])
    power = 1 - (1 + a[4] * e) ** -a[3]
    logarithmic = 1 - a[8].log1p() / (a[8] + a[9] * e).log1p()
    rise = torch.lerp(torch.lerp(logarithmic, power, a[7]), exponential, a[0])
    fall = a[6] * progress ** a[5] + a[10] * (e ** a[11]).log1p() / (PAPER_EPOCHS ** a[11]).log1p()
    return (rise - fall).clamp(0, 0.99)


def newton_step(shapes: Tensor, draw: Tensor) -> Tensor:
    """The Beta distributions' 12×2 shapes, moved by H⁻¹·g to make `draw` likelier; H = g·gᵀ + ∇²log density."""
    totals = shapes.sum(1, keepdim=True)
    score = (torch.stack([draw, 1 - draw], 1).log() - shapes.digamma() + totals.digamma()).flatten()
    curvature = torch.block_diag(*(totals.polygamma(1)[:, :, None] - shapes.polygamma(1).diag_embed()))
    # H is indefinite; with its eigenvalues' magnitudes the step always climbs.
    values, vectors = torch.linalg.eigh(score.outer(score) + curvature)
    step = vectors @ (score @ vectors / values.abs().clamp(min=1e-5))
    return (shapes + step.view_as(shapes)).clamp(min=1)


@register("s2e")
class SearchToExploit(Method):
    """Co-teaching whose schedule of rows left out is searched for in short trial runs."""

    networks = 2

    trials: int = setting(6, "trainings that try a schedule, before the one that uses the best")
    trial_length: float = setting(0.25, "epochs of a trial, as a share of the last training's", low=1e-3, high=1)
    round_size: int = setting(2, "trials between two updates of the search distribution", low=1)

    def setup(self) -> None:
        self.shapes = self.run.buffer("shapes", torch.ones(len(SCALES), 2))
        # One for each stage. The first stays at the centre of the search space.
        self.draws = self.run.buffer("draws", torch.full((self.trials + 1, len(SCALES)), 0.5))
        self.rate = self.run.buffer("rate", torch.zeros(()))

    def stages(self, epochs: int) -> Sequence[Stage]:
        trials = self.trials if self.run.validates else 0
        length = epochs_in(self.trial_length, epochs)
        return [
            *(Stage(f"trial {i + 1}", length, start="fresh") for i in range(trials)),
            Stage("train", epochs, start="fresh"),
        ]

    def best_draw(self, trials: range) -> Tensor:
        """By accuracy at a trial's end, since its best epoch comes before a poor schedule has done its harm."""
        return self.draws[max(trials, key=self.run.stage_accuracies.__getitem__)]

    def begin_stage(self, stage: Stage) -> None:
        done = self.run.stage_index
        if not done:
            return
        if stage.name == "train":
            self.draws[done] = self.best_draw(range(done))
            return
        if done % self.round_size == 0:
            self.shapes.copy_(newton_step(self.shapes, self.best_draw(range(done - self.round_size, done))))
        self.draws[done] = torch.distributions.Beta(self.shapes[:, 0], self.shapes[:, 1]).sample().clamp(1e-4, 1 - 1e-4)

    def begin_epoch(self) -> None:
        self.rate.copy_(forget_rate(self.draws[self.run.stage_index], self.run.progress))

    def step(self, batch: Batch) -> Loss:
        _, losses = both_networks(batch)
        # No noise rate bounds the schedule, so on right labels it would leave out every hard row.
        return exchanged(losses, small_losses(losses, self.rate) | (losses < LIKELIER_THAN_NOT))
