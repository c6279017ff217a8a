"""What skewed label counts reveal about systematic mistakes.

Labellers who lean towards one class on hard rows leave no trace in the likelihood: a model learns their lean as
if it were the truth. They do leave one in the label counts, if the classes were collected in equal numbers. That is
not assumed but weighed. Nearly equal counts over many classes speak for it, and very unequal ones rule it out. In
between it depends on whether the rows fall into clusters that are more equal than their labels.
"""

import math
import warnings
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.distributions import Dirichlet

from steadfit.data.scores import Scores
from steadfit.label_model.likelihood import FIT_ROWS, Hypothesis, Rows

# Dirichlet concentrations of the label shares: equal classes seen through leaning labellers, and classes as they come.
DESIGNED, NATURAL = 15.0, 1.5
PRIOR_ODDS = 0.4
# Clusters come out a little more equal than their classes even when the labels are right.
NEUTRAL_DRIFT, LOG_ODDS_PER_DRIFT, MOST_LOG_ODDS = 0.2, 25.0, 6.0
# Mistakes in opposite directions cancel in the counts, so the skew shows only a part of them.
MISTAKES_PER_SKEW = 2.5
MOST_GUESSED = 0.85
# Well-separated classes cannot be moved by a lean, and a bounded shift leaves them where they are.
MOST_BIAS = 1.5


def chance_of_equal_classes(rows: Scores, labels: Tensor) -> float:
    """The scores must come from a model of the given labels, not from one that was already rebalanced."""
    counts = torch.bincount(labels, minlength=rows.num_classes)
    shares = (counts.double() + 0.5) / (counts + 0.5).sum()
    designed, natural = (
        Dirichlet(torch.full_like(shares, c), validate_args=False).log_prob(shares) for c in (DESIGNED, NATURAL)
    )
    log_odds = designed - natural + math.log(PRIOR_ODDS)
    if not rows.is_partial and counts.min() > 0 and _skew(counts / len(rows), len(rows)) > 0:
        evidence = LOG_ODDS_PER_DRIFT * (_drift_towards_equal(rows, labels) - NEUTRAL_DRIFT)
        log_odds += min(max(evidence, -MOST_LOG_ODDS), MOST_LOG_ODDS if log_odds > 0 else -log_odds.item() / 2)
    return float(log_odds.sigmoid())


def rebalanced(hypothesis: Hypothesis, rows: Rows, equal_classes: float) -> Hypothesis:
    """Move the true classes' shares towards equal, as far as the chance that they are."""
    if equal_classes < 0.01:
        return hypothesis
    counts = torch.bincount(rows.labels, minlength=rows.num_classes)
    if rows.is_partial:  # the candidates do not show a class's share
        log_counts = (counts + 1).log()
        return replace(hypothesis, bias=hypothesis.bias - equal_classes * (log_counts - log_counts.mean()))
    log_f = rows.per_class(rows.log_prior(hypothesis)).T
    unexplained = log_f.exp().mean(0)
    bias = bias_towards(unexplained.lerp(torch.full_like(unexplained, 1 / rows.num_classes), equal_classes), log_f)
    # Only skew that T has not already accounted for counts as evidence.
    hidden = (
        MISTAKES_PER_SKEW * equal_classes * min(_skew(each, len(rows)) for each in (unexplained, counts / len(rows)))
    )
    doubt = float(1 - (log_f + bias).softmax(1).square().sum(1).mean())
    return replace(hypothesis, bias=hypothesis.bias + bias, guessed=min(MOST_GUESSED, hidden / max(doubt, 1e-6)))


def bias_towards(shares: Tensor, logits: Tensor) -> Tensor:
    """What to add to each class's logits for its mean probability to be its share, by Sinkhorn's iteration."""
    bias = torch.zeros_like(shares)
    for _ in range(30):
        reached = (logits + bias).softmax(1).mean(0)
        bias = (bias + ((shares + 1e-9) / (reached + 1e-9)).log()).clamp(-MOST_BIAS, MOST_BIAS)
    return bias


def _skew(shares: Tensor, rows: int) -> float:
    """The share of rows that would have to move to make the classes equal, beyond what sampling explains."""
    sampling = math.sqrt((len(shares) - 1) / (2 * math.pi * rows))
    return max(float((shares - 1 / len(shares)).abs().sum()) / 2 - 2 * sampling, 0.0)


def _drift_towards_equal(rows: Scores, labels: Tensor) -> float:
    """Fit Gaussian clusters to the scores, from the labels on. At 0 they keep their sizes, at 1 they are equal."""
    from sklearn.mixture import GaussianMixture

    scores = rows.logits[:, :, 0] - rows.logits[:, :, 0].mean(1, keepdim=True)
    scores = torch.empty_like(scores).scatter_(1, rows.classes, scores / scores.std().clamp(min=1e-6))[:, 1:].double()
    members = F.one_hot(labels, rows.num_classes).double()
    shares, means = members.mean(0).numpy(), (members.T @ scores / members.sum(0)[:, None]).numpy()
    mixture = GaussianMixture(
        len(shares), covariance_type="tied", tol=1e-4, weights_init=shares, means_init=means, random_state=0
    )
    with warnings.catch_warnings(action="ignore"):  # that it has not converged; the direction is enough
        mixture.fit(scores[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))[:FIT_ROWS]].numpy())
    towards_equal = 1 / len(shares) - shares
    return float((mixture.weights_ - shares) @ towards_equal / (towards_equal @ towards_equal))
