"""The transition matrix, counted on anchors: a model's most confident rows, whose class is taken as known."""

import torch
from torch import Tensor

PRIOR_ROWS = 10  # of symmetric noise, in each class's counts


def ranks_in_class(scores: Tensor, classes: Tensor, num_classes: int) -> Tensor:
    """Each row's place among the rows of its class: 0 for the highest score."""
    order = scores.argsort(descending=True, stable=True)
    order = order[classes[order].argsort(stable=True)]
    counts = torch.bincount(classes, minlength=num_classes)
    return order.argsort() - (counts.cumsum(0) - counts)[classes]


def most_confident(predicted: Tensor, confidence: Tensor, share: float) -> Tensor:
    """The positions of that share of the rows predicted as each class."""
    counts = torch.bincount(predicted)
    return (ranks_in_class(confidence, predicted, len(counts)) < share * counts[predicted]).nonzero()[:, 0]


def anchored_transition(predicted: Tensor, confidence: Tensor, labels: Tensor, classes: int, share: float) -> Tensor:
    """T[i, j] = P(given j | true i)."""
    anchors = most_confident(predicted, confidence, share)
    counts = torch.bincount(predicted[anchors] * classes + labels[anchors], minlength=classes**2).view(classes, -1)
    right = (counts.trace() + 0.5) / (len(anchors) + 1)
    symmetric = ((1 - right) / (classes - 1)).expand(classes, classes).clone().fill_diagonal_(float(right))
    smoothed = counts + max(PRIOR_ROWS, classes) * symmetric
    return smoothed / smoothed.sum(1, keepdim=True)
