"""The transition matrix, counted on anchors: the rows of which a model is surest, whose class is taken as known."""

import torch
from torch import Tensor

PRIOR_ROWS = 10  # of symmetric noise, in each class's counts


def surest_of_each_class(predicted: Tensor, confidence: Tensor, share: float) -> Tensor:
    """The positions of that share of the rows predicted as each class."""
    order = confidence.argsort(descending=True, stable=True)
    order = order[predicted[order].argsort(stable=True)]
    counts = torch.bincount(predicted)
    place = torch.arange(len(order), device=order.device) - (counts.cumsum(0) - counts)[predicted[order]]
    return order[place < share * counts[predicted[order]]]


def anchored_transition(predicted: Tensor, confidence: Tensor, labels: Tensor, classes: int, share: float) -> Tensor:
    """T[i, j] = P(given j | true i)."""
    anchors = surest_of_each_class(predicted, confidence, share)
    counts = torch.bincount(predicted[anchors] * classes + labels[anchors], minlength=classes**2).view(classes, -1)
    right = (counts.trace() + 0.5) / (len(anchors) + 1)
    symmetric = ((1 - right) / (classes - 1)).expand(classes, classes).clone().fill_diagonal_(float(right))
    smoothed = counts + max(PRIOR_ROWS, classes) * symmetric
    return smoothed / smoothed.sum(1, keepdim=True)
