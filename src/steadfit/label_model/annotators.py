"""The true classes from several opinions of each row, and from its inputs (Dawid and Skene 1979; Raykar et al. 2010).

    P(true i | x, votes) ∝ f_i(x) · Π_votes C_a[i, vote]^w

f is what the inputs say, and C_a the confusions of annotator a. Expectation-maximisation alternates between the two.
C_a is shrunk towards the crowd's confusions at the annotator's own accuracy, so a few votes move it little.

Votes are not independent, and w < 1 keeps them from being counted as if they were: sources may copy each other, and a
row that misleads one annotator misleads the next. n votes count as n / (1 + ρ·(n - 1)), which is Kish's design effect.

A rule names one class or abstains. Its confusions would say nothing, so its evidence lies in when it fires:
P(fires | its class) / P(fires | another), which its precision gives. Beyond TOP_K classes nobody's confusions can be
counted, and everyone has just a precision.
"""

import numpy as np
import torch
from scipy import sparse
from scipy.special import expit, logit
from torch import Tensor

from steadfit.data.annotations import Annotations
from steadfit.data.scores import Scores
from steadfit.label_model.copying import independence

STEPS, CORRELATION = 10, 0.5  # ρ
PRIOR_VOTES = 5.0  # how many votes the crowd's confusions and accuracy count for
RULE_PRECISION = 0.8  # before any is counted
FEWEST_TO_JUDGE = 20  # votes, before an annotator who never names most classes is taken for a rule


def consensus(scores: Scores, prior: Tensor, start: Tensor, annotations: Annotations) -> Tensor:
    """N×k, as are `prior` and `start`, the posterior from the majority. Checks only show who is right."""
    order = scores.classes.argsort(1)
    candidates, checks, given = scores.classes.gather(1, order), annotations.checks, torch.tensor(annotations.given)
    # The model of the inputs learned from the majority, and is trusted as far as that is right.
    trust = scores.at(start, given)[given >= 0].mean()
    votes, log_prior = _Votes(annotations, candidates.numpy()), trust * prior.gather(1, order).clamp(min=1e-8).log()
    known, posterior = candidates[checks.positions] == torch.tensor(checks.labels)[:, None], start.gather(1, order)
    for _ in range(STEPS):
        posterior[checks.positions] = known.float()
        posterior = (log_prior + votes.log_likelihood(posterior.numpy())).softmax(1)
    return torch.empty_like(posterior).scatter_(1, order, posterior)


def rules_among(annotations: Annotations) -> np.ndarray:
    """Which annotators name at most half of the classes, although they had votes enough for the others."""
    classes, annotators = annotations.num_classes, annotations.annotators
    named = np.bincount(np.unique(annotators * classes + annotations.labels) // classes)
    counts = np.bincount(annotators, annotations.strengths)
    is_rule = (2 * named <= classes) & (counts >= FEWEST_TO_JUDGE * named)
    # Among rules, one that seldom fires is a rule too.
    is_of_rules = counts[is_rule].sum() > counts.sum() / 2
    return is_rule | ((named == 1) & is_of_rules)


class _Votes:
    """Candidates are in the order of the classes, so that without any left out a column is a class."""

    def __init__(self, annotations: Annotations, candidates: np.ndarray) -> None:
        self.annotations, self.candidates = annotations, candidates
        is_rule = rules_among(annotations)
        weights = annotations.strengths * independence(annotations, is_rule)
        counts = np.bincount(annotations.positions, weights)[annotations.positions]
        self.weights = (weights / (1 + CORRELATION * (counts - 1).clip(0))).astype(np.float32)
        is_plain = is_rule[annotations.annotators] | (candidates.shape[1] < annotations.num_classes)
        self.plain, self.confused = np.flatnonzero(is_plain), np.flatnonzero(~is_plain)
        # Each class that a rule names is a rule of its own.
        kinds = annotations.annotators * (annotations.num_classes + 1)
        kinds = kinds + is_rule[annotations.annotators] * (annotations.labels + 1)
        self.sources, self.is_rule = np.unique(kinds[self.plain], return_inverse=True)[1], is_rule

    def log_likelihood(self, posterior: np.ndarray) -> Tensor:
        """N×k: of each row's votes, given its true class."""
        total = np.zeros_like(posterior)
        for at, evidence in ((self.confused, self._by_confusions), (self.plain, self._by_precision)):
            if len(at):
                total += _summed(self.annotations.positions[at], self.weights[at], len(total)) @ evidence(posterior)
        return torch.from_numpy(total)

    def _by_confusions(self, posterior: np.ndarray) -> np.ndarray:
        """For each vote, log C_a[:, vote]. C_a is counted on the other rows, or a vote would confirm itself."""
        annotations, at, classes = self.annotations, self.confused, self.annotations.num_classes
        annotators, labels, count = annotations.annotators[at], annotations.labels[at], len(self.is_rule)
        own = posterior[annotations.positions[at]] * annotations.strengths[at, None].astype(np.float32)
        ones = np.ones(len(at), np.float32)
        counts = (_summed(annotators * classes + labels, ones, count * classes) @ own).reshape(count, classes, classes)
        totals, is_right = counts.sum(1), np.eye(classes, dtype=bool)  # counts are [annotator, vote, true class]

        crowd = counts.sum(0) + 0.5 * is_right + 0.5 / classes
        crowd /= crowd.sum(0)
        usual = (totals * crowd.diagonal()).sum(1) / totals.sum(1).clip(1e-9)
        usual = np.where(totals.sum(1) > 0, usual, 0.5)
        accuracy = (np.trace(counts, axis1=1, axis2=2) + PRIOR_VOTES * usual) / (totals.sum(1) + PRIOR_VOTES)
        right = expit(logit(crowd.diagonal().astype(float)) + (logit(accuracy) - logit(usual))[:, None])[:, None]
        expected = np.where(is_right, right, crowd * (1 - right) / (1 - crowd.diagonal()))

        shrunk = (counts + PRIOR_VOTES * expected).astype(np.float32)[annotators, labels]
        return np.log((shrunk - own).clip(1e-4) / (totals[annotators] + PRIOR_VOTES - own))

    def _by_precision(self, posterior: np.ndarray) -> np.ndarray:
        """For each vote, how much likelier it is under its own class than under another, as a logarithm."""
        annotations, at, sources = self.annotations, self.plain, self.sources
        positions, labels, strengths = annotations.positions[at], annotations.labels[at], annotations.strengths[at]
        is_named = self.candidates[positions] == labels[:, None]
        right, counts = (posterior[positions] * is_named).sum(1) * strengths, np.bincount(sources, strengths)
        precision = ((np.bincount(sources, right) + PRIOR_VOTES * RULE_PRECISION) / (counts + PRIOR_VOTES))[sources]
        # A rule that fires on most rows agrees with a model that learned from it, but it cannot be telling them apart.
        share, cover = 1 / annotations.num_classes, counts[sources] / annotations.num_rows
        most = np.where(self.is_rule[annotations.annotators[at]], share / (share + 2 * cover), 1)
        evidence = logit(np.minimum(precision, most).clip(1e-3, 0.999)) - logit(share)
        return (is_named * evidence[:, None]).astype(np.float32)


def _summed(groups: np.ndarray, weights: np.ndarray, count: int) -> sparse.csc_array:
    """A matrix that sums weighted lines by their group."""
    return sparse.csc_array((weights, groups, np.arange(len(groups) + 1)), (count, len(groups)))
