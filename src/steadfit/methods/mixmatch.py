"""The semi-supervised step of Berthelot et al., "MixMatch", NeurIPS 2019, as DivideMix and PES use it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from steadfit.methods.common import mixed, mixup_draw, ramp
from steadfit.models.network import Network
from steadfit.training.batch import Batch
from steadfit.training.context import Context
from steadfit.training.scoring import evaluating

# Mixup guards against wrong labels and costs accuracy without them, as when two classes mix into a third. So it fades
# out below this share of unlabelled rows.
FULL_MIXING = 0.15


def sharpened(probabilities: Tensor, temperature: float) -> Tensor:
    return (probabilities.log() / temperature).softmax(1)


def views_of(run: Context, batch: Batch) -> list[Tensor]:
    """Two, unless they would be the same."""
    return [batch.inputs] if run.augment == "none" else [batch.inputs, batch.view()]


@torch.no_grad()
def own_guesses(network: Network, groups: Sequence[Sequence[Tensor]]) -> Sequence[Tensor]:
    """For each group, the mean prediction over its views, by the network that is about to train on them.

    It stays in training mode. Batch norm would otherwise know only mixtures, which have less contrast than real rows,
    and the guesses would drift towards a few classes. The groups pass together, as rejected rows are no fair sample.
    """
    guesses = [network(torch.cat(views)).softmax(1) for views in zip(*groups, strict=True)]
    return torch.stack(guesses).mean(0).split([len(views[0]) for views in groups])


def guessed(network: Network, views: Sequence[Tensor]) -> Tensor:
    """Another network's mean prediction over the views, in eval mode.

    Only its layers are switched, or one that predicts from mirror images would run twice.
    """
    with evaluating(nn.ModuleList(network.children())):
        return torch.stack([network(view).softmax(1) for view in views]).mean(0)


def mixed_pass(
    network: Network, groups: Sequence[tuple[Sequence[Tensor], Tensor]], concentration: float
) -> tuple[Tensor, Tensor]:
    """Logits and targets after mixing every view with a random other. Groups are (views, targets), labelled first."""
    inputs = torch.cat([view for views, _ in groups for view in views])
    targets = torch.cat([own for views, own in groups for _ in views])
    partners, weight = mixup_draw(targets[:, 0], concentration)
    unlabelled_share = 1 - len(groups[0][1]) / sum(len(own) for _, own in groups)
    weight = 1 - (1 - weight) * ramp(unlabelled_share, FULL_MIXING)
    return network.mixed_outputs(inputs, partners, weight)[1], mixed(targets, partners, weight)


def squared_error(logits: Tensor, targets: Tensor) -> Tensor:
    """A mean over rows and classes; zero without rows."""
    return (logits.softmax(1) - targets).square().sum() / max(logits.numel(), 1)
