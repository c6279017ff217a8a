"""Which labels to trust: DivideMix's mixture of two Gaussians over the losses, with our guards around it."""

import warnings

import torch
from torch import Tensor

from steadfit.data.scores import Scores
from steadfit.label_model.anchors import most_confident, ranks_in_class
from steadfit.label_model.class_shares import bias_towards

LEAST_PROBABILITY = 1e-4  # a few enormous losses would get one Gaussian to themselves, and all the rest the other
LEAST_TRUSTED = 0.25  # a class's trusted share, as a multiple of the overall one
ANCHORS = 0.2  # the share of each predicted class on which wrong labels are counted
MARGIN = 2.0  # on that count, since people err less on such easy rows
MOST_BIAS = 3.0


def balanced(scores: Scores, prior: Tensor) -> Tensor:
    """The candidates' probabilities, with a bias for each class that brings its mean near `prior`.

    A young network predicts some classes far too rarely. Their rows would all count as noise, and never come back.
    """
    logits = scores.logits[:, :, 0]
    return (logits + bias_towards(prior, logits, scores.classes, MOST_BIAS)[scores.classes]).softmax(1)


def rescaled(losses: Tensor) -> Tensor:
    return (losses - losses.min()) / (losses.max() - losses.min()).clamp(min=1e-12)


def clean_probability(losses: Tensor) -> Tensor:
    """The posterior of the lower of two Gaussians fitted to losses from 0 to 1. Equal losses are all clean."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    if not losses.max() > losses.min():
        return torch.ones_like(losses)
    column = losses[:, None].numpy(force=True).astype(float)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the paper stops after ten rounds
        mixture = GaussianMixture(2, max_iter=10, tol=1e-2, reg_covar=5e-4, random_state=0).fit(column)
    return losses.new_tensor(mixture.predict_proba(column)[:, mixture.means_.argmin()])


def most_noise(confidence: Tensor, predicted: Tensor, labels: Tensor) -> float:
    """A generous bound on the share of wrong labels, from the most confident of some rows that were not trained on.

    Training rows would not serve: the network is surest of those whose label it has learned.
    """
    anchors = most_confident(predicted, confidence, ANCHORS)
    return MARGIN * (int((predicted != labels)[anchors].sum()) + 1) / len(anchors)


def trust_in(losses: Tensor, agrees: Tensor, labels: Tensor, classes: int, noise_bound: float = 1.0) -> Tensor:
    """Each row's clean probability. `agrees` says where the label is the predicted class.

    The mixture finds two groups even among right labels. So whatever it says, those rows are trusted, and all but the
    share `noise_bound` with the largest losses. So are each class's smallest, or a rare or slow class would be lost.
    """
    trust = clean_probability(rescaled(losses))
    fewest = (LEAST_TRUSTED * trust.mean() * torch.bincount(labels, minlength=classes)).round()
    is_small = losses.argsort(stable=True).argsort() < (1 - noise_bound) * len(losses)
    return trust.masked_fill(agrees | is_small | (ranks_in_class(-losses, labels, classes) < fewest[labels]), 1)
