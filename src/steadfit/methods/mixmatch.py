"""The semi-supervised step of Berthelot et al., "MixMatch", NeurIPS 2019, as DivideMix and PES use it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from steadfit.methods.common import mixed, mixup_draw
from steadfit.models.network import Network
from steadfit.training.batch import Batch
from steadfit.training.context import Context


def sharpened(probabilities: Tensor, temperature: float) -> Tensor:
    return (probabilities.log() / temperature).softmax(1)


def views_of(run: Context, batch: Batch) -> list[Tensor]:
    """Two, unless they would be the same."""
    return [batch.inputs] if run.augment == "none" else [batch.inputs, batch.view()]


@torch.no_grad()
def guessed(networks: Sequence[Network], views: Sequence[Tensor]) -> Tensor:
    """The mean prediction over networks and views."""
    return torch.stack([network(view).softmax(1) for network in networks for view in views]).mean(0)


def mixed_pass(
    network: Network, groups: Sequence[tuple[Sequence[Tensor], Tensor]], concentration: float
) -> tuple[Tensor, Tensor]:
    """Logits and targets after mixing every view of every group with a random other. A group is (views, targets)."""
    inputs = torch.cat([view for views, _ in groups for view in views])
    targets = torch.cat([own for views, own in groups for _ in views])
    mix = mixup_draw(targets[:, 0], concentration)
    return network.mixed_outputs(inputs, *mix)[1], mixed(targets, *mix)


def squared_error(logits: Tensor, targets: Tensor) -> Tensor:
    """A mean over rows and classes; zero without rows."""
    return (logits.softmax(1) - targets).square().sum() / max(logits.numel(), 1)
