"""The true classes from several opinions of each row, and from its inputs (Dawid and Skene 1979; Raykar et al. 2010).

    P(true i | x, votes) ∝ f_i(x) · Π_votes C_a[i, vote]^w

f is what the inputs say, and C_a the confusions of annotator a. Expectation-maximisation alternates between the two.
C_a is shrunk towards the crowd's confusions at the annotator's own accuracy, so a few votes move it little.

Votes are not independent, and w < 1 keeps them from being counted as if they were: sources may copy each other, and a
row that misleads one annotator misleads the next. n votes count as n / (1 + ρ·(n - 1)), which is Kish's design effect.
The inputs, as a witness, may raise that or lower it.

A rule names one class or abstains. Its confusions would say nothing, so its evidence lies in when it fires:
P(fires | its class) / P(fires | another), which its precision gives. Beyond TOP_K classes nobody's confusions can be
counted, and everyone has just a precision.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import sparse
from scipy.special import expit, log_softmax, logit, logsumexp, softmax, xlogy

from steadfit.data.annotations import Annotations
from steadfit.data.scores import Scores
from steadfit.label_model import priors
from steadfit.label_model.beliefs import Beliefs, chunks, normalised
from steadfit.label_model.calibrating import FIT_ROWS
from steadfit.label_model.inference import Inference, Source
from steadfit.sources.copying import independence

STEPS = 10  # of expectation-maximisation


@dataclass(frozen=True)
class Annotators(Source):
    annotations: Annotations  # their checks only show who is right
    majority: Inference  # from the inputs and each row's commonest vote

    def log_likelihood(self, beliefs: Beliefs) -> np.ndarray:
        annotations, majority, noise = self.annotations, self.majority.beliefs, self.majority.noise
        assert noise and annotations.strengths is not None
        if noise.better_than_chance or overlap(annotations):
            voted = consensus(majority, annotations)
            # Votes that never disagree give no reason to doubt labels that the inputs leave in peace.
            dissent = annotations.strengths[annotations.labels != annotations.given[annotations.positions]].sum()
            posterior = voted + noise.chance_of_none * np.exp(-dissent / priors.PRIOR_ROWS) * (
                majority.posterior - voted
            )
        else:  # nothing can judge the votes
            posterior = _Votes(annotations, beliefs.classes, seeks_copies=False).tally() + 1e-9 * beliefs.prior
        return np.log(posterior.clip(1e-37) / beliefs.prior)

    def noise_range(self, earlier: tuple[float, float], beliefs: Beliefs) -> tuple[float, float]:
        (low, high), labels = self.majority.noise_range, self.annotations.given
        if not overlap(self.annotations):
            return low, high
        # Annotators may share mistakes, so the range is wider than chance, and keeps the top that the inputs allow.
        rate = beliefs.share_wrong(labels)
        reach = rate / 4 + 2 * float(np.sqrt(rate * (1 - rate) / (labels >= 0).sum()))
        return max(rate - reach, 0.0), min(max(rate + reach, high * self.majority.better_than_chance), 1.0)


def consensus(majority: Beliefs, annotations: Annotations) -> np.ndarray:
    """Returns the N×k posterior from the inputs and every vote. The candidates must be in the order of the classes."""
    candidates, checks = majority.classes, annotations.checks
    votes = _Votes(annotations, candidates)
    # The model of the inputs learned from the majority. Beside other votes, it is trusted as far as that is right.
    trust = 1 - majority.share_wrong(annotations.given) if overlap(annotations) else 1
    log_prior = np.float32(trust) * np.log(majority.prior.clip(1e-8))

    def evidence_under(posterior: np.ndarray, votes: _Votes) -> np.ndarray:
        posterior[checks.positions] = candidates[checks.positions] == checks.labels[:, None]
        return votes.log_likelihood(posterior)

    def converged(votes: _Votes) -> np.ndarray:
        posterior = normalised(majority.posterior + votes.tally())  # copies may have made the majority
        # Without the design effect, with which every step would doubt the annotators more. It would do the same to
        # probabilities, whose one source has nobody to be compared with.
        for _ in range(1 if votes.are_soft else STEPS):
            posterior = softmax(log_prior + evidence_under(posterior, votes), 1)
        return posterior

    posterior = converged(votes)
    if votes.has_copies:
        # Experts among guessers agree like copies. They are taken for experts unless the rest speaks against it.
        experts = _Votes(annotations, candidates, seeks_copies=False)
        rival = converged(experts)
        fits = [logsumexp(log_prior + evidence_under(each, votes), 1).astype(float) for each in (posterior, rival)]
        if (lead := fits[0] - fits[1]).sum() < 2 * np.linalg.norm(lead):  # two standard errors
            votes, posterior = experts, rival
    evidence = evidence_under(posterior, votes)
    return softmax(log_prior + _powers(votes, evidence, majority.prior) * evidence, 1)


def from_votes_alone(annotations: Annotations) -> np.ndarray:
    """Returns each row's likeliest class, or -1."""
    given, count = annotations.given, annotations.num_classes
    if not overlap(annotations):
        return given
    # How often rules name a class says how broad they are, not how common it is.
    is_counted = (given >= 0) & (rules_among(annotations)[annotations.annotators].mean() < 0.5)
    counts, named = np.bincount(given[is_counted], minlength=count) + 1.0, torch.tensor(annotations.named_classes)
    tops = (Scores.top(torch.tensor(counts).expand(len(named[at]), -1), named[at]) for at in chunks(len(given)))
    classes = np.sort(np.concatenate([top.classes.numpy() for top in tops]))
    prior = normalised(counts[classes])
    majority = Beliefs(classes, prior, np.where(given[:, None] >= 0, classes == given[:, None], prior), prior, count)
    best = consensus(majority, replace(annotations, checks=annotations.checks[:0])).argmax(1)
    return np.where(given >= 0, classes[np.arange(len(given)), best], -1)


def overlap(annotations: Annotations) -> bool:
    """Whether the rows have votes enough for those to judge each other, without the inputs."""
    assert annotations.strengths is not None
    return bool(annotations.strengths.sum() > priors.LEAST_OVERLAP * (annotations.given >= 0).sum())


def _powers(votes: "_Votes", evidence: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Returns N×1: how far each row's votes can be believed, by how well they foretell what the inputs say."""
    candidates, some = votes.candidates, slice(None, None, 1 + len(prior) // FIT_ROWS)
    shares = (np.bincount(candidates.ravel(), prior.ravel()) / len(prior)).clip(1e-8)
    explained = max(1 - xlogy(prior, prior).sum(1).mean() / xlogy(shares, shares).sum(), 0)
    design_effect = 1 + min(priors.VOTE_CORRELATION * explained**2, 1) * (votes.counts[:, None] - 1).clip(0)
    log_shares = np.log(shares[candidates[some]])
    log_ratios = (np.log(prior[some]) - log_shares).clip(-14)

    def powers(power: float) -> np.ndarray:
        """A vote counts once at most. Probabilities may have been smoothed, and say more than they seem to."""
        return (power / design_effect).clip(max=np.inf if votes.are_soft else 1).astype(np.float32)

    def plausibility(power: float) -> float:
        """Returns log P(x | votes) / P(x), plus a log-normal prior."""
        foretold = log_softmax(log_shares + powers(power)[some] * evidence[some], 1) + log_ratios
        return float(logsumexp(foretold, 1).sum() - 2 * np.log(power) ** 2)

    power = max(np.geomspace(0.5, 8, 17), key=plausibility)
    return powers(power if votes.are_soft else max(min(power, 1), power / priors.VOTE_DISCOUNT))


def rules_among(annotations: Annotations) -> np.ndarray:
    """Returns which annotators name at most half of the classes, although they had votes enough for the others."""
    classes, annotators = annotations.num_classes, annotations.annotators
    named = np.bincount(np.unique(annotators * classes + annotations.labels) // classes)
    counts = np.bincount(annotators, annotations.strengths)
    is_rule = (2 * named <= classes) & (counts >= priors.FEWEST_VOTES * named)
    # Among rules, one that seldom fires is a rule too.
    is_of_rules = counts[is_rule].sum() > counts.sum() / 2
    return is_rule | ((named == 1) & is_of_rules)


class _Votes:
    """Candidates are in the order of the classes, so that without any left out a column is a class."""

    def __init__(self, annotations: Annotations, candidates: np.ndarray, seeks_copies: bool = True) -> None:
        assert annotations.strengths is not None
        self.annotations, self.candidates, self.strengths = annotations, candidates, annotations.strengths
        is_rule = rules_among(annotations)
        shares = independence(annotations, is_rule) if seeks_copies else np.ones(len(self.strengths))
        self.weights = (annotations.strengths * shares).astype(np.float32)
        self.has_copies = bool(np.mean((shares < 0.75) & ~is_rule[annotations.annotators]) > 0.05)
        self.counts = np.bincount(annotations.positions, self.weights, annotations.num_rows)
        self.are_soft = bool((annotations.strengths < 1).any())
        is_plain = is_rule[annotations.annotators] | (candidates.shape[1] < annotations.num_classes)
        self.plain, self.confused = np.flatnonzero(is_plain), np.flatnonzero(~is_plain)
        # Each class that a rule names is a rule of its own.
        kinds = annotations.annotators * (annotations.num_classes + 1)
        kinds = kinds + is_rule[annotations.annotators] * (annotations.labels + 1)
        self.sources, self.is_rule = np.unique(kinds[self.plain], return_inverse=True)[1], is_rule

    def log_likelihood(self, posterior: np.ndarray) -> np.ndarray:
        """Returns N×k: of each row's votes, given its true class."""
        total = np.zeros_like(posterior)
        for at, evidence in ((self.confused, self._by_confusions), (self.plain, self._by_precision)):
            if len(at):
                total += _summed(self.annotations.positions[at], self.weights[at], len(total)) @ evidence(posterior)
        return total

    def tally(self) -> np.ndarray:
        """Returns N×k: the weight of the votes for each candidate."""
        annotations, shape = self.annotations, (self.annotations.num_rows, self.annotations.num_classes)
        tally = sparse.csr_array((self.weights, (annotations.positions, annotations.labels)), shape)
        rows = np.repeat(np.arange(len(self.candidates)), self.candidates.shape[1])
        return tally[rows, self.candidates.flatten()].reshape(self.candidates.shape)

    def _by_confusions(self, posterior: np.ndarray) -> np.ndarray:
        """Returns for each vote log C_a[:, vote]. C_a is counted on the other rows, or a vote would confirm itself."""
        annotations, at, classes = self.annotations, self.confused, self.annotations.num_classes
        annotators, labels, count = annotations.annotators[at], annotations.labels[at], len(self.is_rule)
        own = posterior[annotations.positions[at]] * self.strengths[at, None].astype(np.float32)
        ones = np.ones(len(at), np.float32)
        counts = (_summed(annotators * classes + labels, ones, count * classes) @ own).reshape(count, classes, classes)
        totals, is_right = counts.sum(1), np.eye(classes, dtype=bool)  # counts are [annotator, vote, true class]

        crowd = counts.sum(0) + 0.5 * is_right + 0.5 / classes
        crowd /= crowd.sum(0)
        usual = (totals * crowd.diagonal()).sum(1) / totals.sum(1).clip(1e-9)
        usual = np.where(totals.sum(1) > 0, usual, 0.5)
        accuracy = (np.trace(counts, axis1=1, axis2=2) + priors.PRIOR_ROWS * usual) / (
            totals.sum(1) + priors.PRIOR_ROWS
        )
        right = expit(logit(crowd.diagonal().astype(float)) + (logit(accuracy) - logit(usual))[:, None])[:, None]
        expected = np.where(is_right, right, crowd * (1 - right) / (1 - crowd.diagonal()))

        shrunk = (counts + priors.PRIOR_ROWS * expected).astype(np.float32)[annotators, labels]
        return np.log((shrunk - own).clip(1e-4) / (totals[annotators] + priors.PRIOR_ROWS - own))

    def _by_precision(self, posterior: np.ndarray) -> np.ndarray:
        """Returns for each vote how much likelier it is under its own class than under another, as a logarithm."""
        annotations, at, sources = self.annotations, self.plain, self.sources
        positions, labels, strengths = annotations.positions[at], annotations.labels[at], self.strengths[at]
        is_named = self.candidates[positions] == labels[:, None]
        right, counts = (posterior[positions] * is_named).sum(1) * strengths, np.bincount(sources, strengths)
        precision = ((np.bincount(sources, right) + 2 * priors.RULE_PRECISION) / (counts + 2))[sources]
        shares = np.bincount(self.candidates.ravel(), posterior.ravel(), annotations.num_classes) / len(posterior)
        share = np.where(self.is_rule[annotations.annotators[at]], shares[labels], 1 / annotations.num_classes)
        evidence = (logit(precision) - logit(share.clip(1e-4, 1 - 1e-4))).clip(0)
        return (is_named * evidence[:, None]).astype(np.float32)


def _summed(groups: np.ndarray, weights: np.ndarray, count: int) -> sparse.csc_array:
    """Returns a matrix that sums weighted lines by their group."""
    return sparse.csc_array((weights, groups, np.arange(len(groups) + 1)), (count, len(groups)))
