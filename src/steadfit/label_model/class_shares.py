"""The true classes' shares.

Labellers who lean towards one class on hard rows leave no trace in the likelihood: a model learns their lean as if it
were the truth. They do leave one in the label counts, if the classes were collected in equal numbers.
"""

import numpy as np
import torch
from scipy.special import expit, gammaln
from torch import Tensor

from steadfit.label_model import priors
from steadfit.label_model.beliefs import normalised
from steadfit.label_model.calibrating import FIT_ROWS


def chance_of_equal_classes(counts: np.ndarray) -> float:
    """Nearly equal counts of many labels speak for it, and very unequal ones rule it out."""
    designed, natural, log_odds = priors.EQUAL_CLASSES
    log_shares, count = np.log((counts + 0.5) / (counts + 0.5).sum()).sum(), len(counts)
    dirichlet = [gammaln(count * c) - count * gammaln(c) + (c - 1) * log_shares for c in (designed, natural)]
    return float(expit(log_odds + dirichlet[0] - dirichlet[1]))


def skew_of(counts: np.ndarray) -> float:
    """Returns the share of the rows that would have to move to make the classes equal, beyond what chance explains."""
    by_chance = 2 * np.sqrt((len(counts) - 1) / (2 * np.pi * counts.sum()))
    return float(abs(counts / counts.sum() - 1 / len(counts)).sum() / 2 - by_chance)


def towards_equal(
    classes: np.ndarray, prior: np.ndarray, is_used: np.ndarray, chance: float, rounds: int
) -> np.ndarray:
    """Returns the N×k prior with the used classes' shares moved towards equal, as far as the chance that they are."""
    shares = np.bincount(classes.ravel(), prior.ravel(), len(is_used)) / len(prior)
    shares, some = (
        shares + is_used * chance * (1 / is_used.sum() - shares),
        slice(None, None, 1 + len(prior) // FIT_ROWS),
    )
    tensors = torch.tensor(shares).float(), torch.tensor(prior[some]).log(), torch.tensor(classes[some])
    bias = bias_towards(*tensors, rounds=rounds)
    return normalised(prior * bias.exp().numpy()[classes])


def bias_towards(
    shares: Tensor, logits: Tensor, classes: Tensor | None = None, most: float = priors.MOST_BIAS, rounds: int = 30
) -> Tensor:
    """Returns what to add to each class's logits for its mean probability to be its share, by Sinkhorn's iteration.

    `classes` gives the class of each logit, where a row has only some of them.
    """
    if classes is None:
        classes = torch.arange(len(shares), device=logits.device).expand_as(logits)
    bias, flat = torch.zeros_like(shares), classes.flatten()
    for _ in range(rounds):
        reached = torch.zeros_like(shares).index_add_(0, flat, (logits + bias[classes]).softmax(1).flatten())
        bias = (bias + ((shares + 1e-9) / (reached / len(logits) + 1e-9)).log()).clamp(-most, most)
    return bias
