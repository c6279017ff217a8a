"""Pieces that several papers use."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from steadfit.training.context import Context

ROWS_AT_ONCE = 4096  # when a per-class table is read or written whole


def epochs_in(share: float, epochs: int) -> int:
    """Rounded up, so that no phase vanishes from a short run."""
    return math.ceil(share * epochs - 1e-9)


def opening_epochs(share: float, epochs: int) -> int:
    """Of a stage that must leave at least one epoch to those after it."""
    return min(epochs_in(share, epochs), epochs - 1)


def warming_up(run: Context, share: float) -> bool:
    return run.epoch < epochs_in(share, run.stage.epochs)


def ramp(progress: float, length: float) -> float:
    """From 0 to 1 as `progress` goes from 0 to `length`."""
    return 1.0 if progress >= length else progress / length if progress > 0 else 0.0


def steps_per_epoch(run: Context) -> int:
    return math.ceil(run.num_rows / run.batch_size)


def row_losses(logits: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(logits, labels, reduction="none")


def weighted_mean(losses: Tensor, weights: Tensor) -> Tensor:
    """Zero if no row has any weight."""
    weights = weights.to(losses.dtype)
    return (losses * weights).sum() / weights.sum().clamp(min=1e-12)


def entropy(logits: Tensor) -> Tensor:
    return -(logits.softmax(1) * logits.log_softmax(1)).sum(1)


def label_prior(run: Context) -> Tensor:
    """The given labels' frequencies, which stand wherever a paper assumes balanced classes."""
    return run.class_counts / run.num_rows


def prior_divergence(probabilities: Tensor, prior: Tensor) -> Tensor:
    """KL(prior ‖ the batch's mean prediction), which keeps self-training from abandoning a class."""
    return F.kl_div(probabilities.mean(0).clamp(min=1e-12).log(), prior, reduction="sum")


def mixup_draw(rows: Tensor, concentration: float) -> tuple[Tensor, float]:
    """A partner for each of `rows`, and their own weight max(b, 1 - b), b ~ Beta; 1 at zero concentration."""
    partners = torch.rand_like(rows, dtype=torch.float32).argsort()
    if not concentration:
        return partners, 1.0
    b = float(torch.distributions.Beta(concentration, concentration, validate_args=False).sample())
    return partners, max(b, 1 - b)


def mixed(values: Tensor, partners: Tensor, weight: float) -> Tensor:
    return torch.lerp(values[partners], values, weight)
