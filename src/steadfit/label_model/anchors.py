"""The transition matrix, counted on anchors: a model's most confident rows, whose class is taken as known."""

import torch
from torch import Tensor

from steadfit.label_model import priors


def ranks_in_class(scores: Tensor, classes: Tensor, num_classes: int) -> Tensor:
    """Returns each row's place among the rows of its class: 0 for the highest score."""
    order = scores.argsort(descending=True, stable=True)
    order = order[classes[order].argsort(stable=True)]
    counts = torch.bincount(classes, minlength=num_classes)
    return order.argsort() - (counts.cumsum(0) - counts)[classes]


def most_confident(predicted: Tensor, confidence: Tensor, share: float) -> Tensor:
    """Returns the positions of that share of the rows predicted as each class."""
    counts = torch.bincount(predicted)
    return (ranks_in_class(confidence, predicted, len(counts)) < share * counts[predicted]).nonzero()[:, 0]


def anchored_transition(predicted: Tensor, confidence: Tensor, labels: Tensor, classes: int, share: float) -> Tensor:
    """Returns T[i, j] = P(given j | true i), shrunk towards symmetric noise."""
    anchors = most_confident(predicted, confidence, share)
    counts = torch.bincount(predicted[anchors] * classes + labels[anchors], minlength=classes**2).view(classes, -1)
    right = (counts.trace() + 0.5) / (len(anchors) + 1)
    symmetric = ((1 - right) / (classes - 1)).expand(classes, classes).clone().fill_diagonal_(float(right))
    smoothed = counts + max(2 * priors.PRIOR_ROWS, classes) * symmetric
    return smoothed / smoothed.sum(1, keepdim=True)
