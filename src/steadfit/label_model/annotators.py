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

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from scipy.special import expit, logit
from torch import Tensor

from steadfit.data.annotations import Annotations, Checks
from steadfit.data.scores import Scores
from steadfit.label_model.copying import independence
from steadfit.label_model.likelihood import FIT_ROWS

STEPS, CORRELATION = 10, 1.3  # ρ is the latter times the squared share of the classes' entropy that is explained
FLATTERY = 2.0  # by which agreeing with the inputs overstates the power of people's votes
POWERS, POWER_SPREAD = np.geomspace(0.5, 8, 17).tolist(), 0.5  # the latter is the prior deviation of a logarithm
CLEAR_LEAD = 2.0  # standard errors
PRIOR_VOTES = 5.0  # how many votes the crowd's confusions and accuracy count for
RULE_PRECISION, RULE_VOTES = 0.8, 2.0  # before any is counted, and how many votes that counts for
LEAST_OVERLAP = 1.25  # votes a row
FEWEST_TO_JUDGE = 20  # votes, before an annotator who never names most classes is taken for a rule
FEW_DISAGREEMENTS, VOTES_MARGIN = 3.0, 0.25  # the latter is a share of the rate


class Verdict(NamedTuple):
    posterior: Tensor
    noise_range: tuple[float, float]
    is_judged: bool  # whether anything speaks for or against the labels

    def with_votes(
        self, scores: Scores, prior: Tensor, annotations: Annotations, is_clean: float, perceptual: bool
    ) -> "Verdict":
        """From the inputs' verdict on the majority, in which `is_clean` is the belief that no label is wrong."""
        if not (overlaps := overlap(annotations)) and not self.is_judged:
            return self._replace(posterior=_as_voted(scores, prior, annotations))
        voted = consensus(scores, prior, self.posterior, annotations, perceptual)
        # Votes that never disagree give no reason to doubt labels that the inputs leave in peace.
        posterior = voted.lerp(self.posterior, is_clean * math.exp(-_disagreements(annotations) / FEW_DISAGREEMENTS))
        labels = torch.tensor(annotations.given)
        p_right = scores.at(posterior, labels)[labels >= 0]
        rate = max(1 - float(p_right.mean()), 0)
        reach = VOTES_MARGIN * rate + 2 * math.sqrt(rate * (1 - rate) / len(p_right))
        low, high = max(rate - reach, 0.0), min(rate + reach, 1.0)
        # Annotators may share mistakes, so the range keeps the top that the inputs allow.
        high = max(high, self.noise_range[1] * self.is_judged)
        return Verdict(posterior, (low if overlaps else min(low, self.noise_range[0]), high), True)


def consensus(scores: Scores, prior: Tensor, start: Tensor, annotations: Annotations, perceptual: bool) -> Tensor:
    """N×k, as are `prior` and `start`, the posterior from the majority. Checks only show who is right."""
    order = scores.classes.argsort(1)
    candidates, checks, given = scores.classes.gather(1, order), annotations.checks, torch.tensor(annotations.given)
    votes, prior = _Votes(annotations, candidates.numpy()), prior.gather(1, order)
    # The model of the inputs learned from the majority, and is trusted as far as that is right.
    log_prior = scores.at(start, given)[given >= 0].mean() * prior.clamp(min=1e-8).log()
    known = (candidates[checks.positions] == torch.tensor(checks.labels)[:, None]).float()

    def evidence_under(posterior: Tensor, votes: _Votes) -> Tensor:
        posterior[checks.positions] = known
        return votes.log_likelihood(posterior.numpy())

    def converged(votes: _Votes) -> Tensor:
        posterior = F.normalize(start.gather(1, order) + votes.tally(), p=1)  # copies may have made the majority
        # Without the design effect, with which every step would doubt the annotators more. It would do the same to
        # probabilities, whose one source has nobody to be compared with.
        for _ in range(1 if votes.are_soft else STEPS):
            posterior = (log_prior + evidence_under(posterior, votes)).softmax(1)
        return posterior

    posterior = converged(votes)
    if votes.has_copies:
        # Experts among guessers agree like copies. They are taken for experts unless the rest speaks against it.
        experts = _Votes(annotations, votes.candidates, seeks_copies=False)
        rival = converged(experts)
        fits = [(log_prior + evidence_under(each, votes)).logsumexp(1).double() for each in (posterior, rival)]
        if (lead := fits[0] - fits[1]).sum() < CLEAR_LEAD * lead.norm():
            votes, posterior = experts, rival
    evidence = evidence_under(posterior, votes)
    factors = _factors(votes, evidence, prior, perceptual)
    return torch.empty_like(posterior).scatter_(1, order, (log_prior + factors * evidence).softmax(1))


def from_votes_alone(annotations: Annotations) -> np.ndarray:
    """Each row's likeliest class, or -1."""
    if not overlap(annotations):
        return annotations.given
    given, classes = torch.tensor(annotations.given), annotations.num_classes
    # How often rules name a class says how broad they are, not how common it is.
    is_counted = (given >= 0) & bool(rules_among(annotations)[annotations.annotators].mean() < 0.5)
    shares = F.normalize(torch.bincount(given[is_counted], minlength=classes) + 1.0, p=1, dim=0)
    chunks = torch.tensor(annotations.named_classes).split(FIT_ROWS)
    candidates = torch.cat([Scores.top(shares.expand(len(named), -1), named).classes for named in chunks])
    scores, prior = Scores(candidates, shares[candidates, None].log(), classes), F.normalize(shares[candidates], p=1)
    start = torch.where(given[:, None] >= 0, (candidates == given[:, None]).float(), prior)
    best = consensus(scores, prior, start, replace(annotations, checks=Checks()), False).argmax(1, keepdim=True)
    return candidates.gather(1, best)[:, 0].where(given >= 0, -1).numpy()


def _as_voted(scores: Scores, prior: Tensor, annotations: Annotations) -> Tensor:
    """N×k: each candidate's share of a row's votes, or the prior where there are none."""
    tally = _Votes(annotations, scores.classes.numpy(), seeks_copies=False).tally()
    return F.normalize(tally + 1e-9 * prior, p=1)


def overlap(annotations: Annotations) -> bool:
    """Whether the rows have votes enough for those to judge each other, without the inputs."""
    assert annotations.strengths is not None
    return bool(annotations.strengths.sum() > LEAST_OVERLAP * (annotations.given >= 0).sum())


def _disagreements(annotations: Annotations) -> float:
    """The votes against the majority. The rest of a row's probabilities counts too."""
    assert annotations.strengths is not None
    return float(annotations.strengths[annotations.labels != annotations.given[annotations.positions]].sum())


def _factors(votes: "_Votes", evidence: Tensor, prior: Tensor, perceptual: bool) -> Tensor:
    """N×1: how far each row's votes can be believed. That depends on how well they foretell what the inputs say."""
    candidates, some = torch.from_numpy(votes.candidates), slice(None, None, 1 + len(prior) // FIT_ROWS)
    shares = (torch.bincount(candidates.flatten(), prior.flatten()) / len(prior)).clamp(min=1e-8)
    # Inputs may overrule votes that agree only as far as they explain the classes themselves.
    explained = (1 - torch.xlogy(prior, prior).sum(1).mean() / torch.xlogy(shares, shares).sum()).clamp(min=0)
    design_effect = 1 + (CORRELATION * explained**2).clamp(max=1) * (votes.counts[:, None] - 1).clamp(min=0)
    log_shares = shares[candidates[some]].log()
    log_ratios = (prior[some].log() - log_shares).clamp(min=-14)

    def factors(power: float) -> Tensor:
        """A vote counts once at most. Probabilities may have been smoothed, and say more than they seem to."""
        return (power / design_effect).clamp(max=torch.inf if votes.are_soft else 1)

    def plausibility(power: float) -> float:
        """log P(x | votes) / P(x), and the prior."""
        foretold = (log_shares + factors(power)[some] * evidence[some]).log_softmax(1) + log_ratios
        return float(foretold.logsumexp(1).sum()) - (np.log(power) / POWER_SPREAD) ** 2 / 2

    power = max(POWERS, key=plausibility)
    # People who see what the model sees share its mistakes, so there its agreement flatters them.
    return factors(max(min(power, 1), power / FLATTERY) if perceptual and not votes.are_soft else power)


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

    def __init__(self, annotations: Annotations, candidates: np.ndarray, seeks_copies: bool = True) -> None:
        assert annotations.strengths is not None
        self.annotations, self.candidates, self.strengths = annotations, candidates, annotations.strengths
        is_rule = rules_among(annotations)
        shares = independence(annotations, is_rule) if seeks_copies else np.ones(len(self.strengths))
        self.weights = (annotations.strengths * shares).astype(np.float32)
        self.has_copies = bool(np.mean((shares < 0.75) & ~is_rule[annotations.annotators]) > 0.05)
        self.counts = torch.tensor(np.bincount(annotations.positions, self.weights, annotations.num_rows)).float()
        self.are_soft = bool((annotations.strengths < 1).any())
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

    def tally(self) -> Tensor:
        """N×k: the weight of the votes for each candidate."""
        annotations, shape = self.annotations, (self.annotations.num_rows, self.annotations.num_classes)
        tally = sparse.csr_array((self.weights, (annotations.positions, annotations.labels)), shape)
        rows = np.repeat(np.arange(len(self.candidates)), self.candidates.shape[1])
        return torch.tensor(tally[rows, self.candidates.flatten()]).view(self.candidates.shape)

    def _by_confusions(self, posterior: np.ndarray) -> np.ndarray:
        """For each vote, log C_a[:, vote]. C_a is counted on the other rows, or a vote would confirm itself."""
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
        accuracy = (np.trace(counts, axis1=1, axis2=2) + PRIOR_VOTES * usual) / (totals.sum(1) + PRIOR_VOTES)
        right = expit(logit(crowd.diagonal().astype(float)) + (logit(accuracy) - logit(usual))[:, None])[:, None]
        expected = np.where(is_right, right, crowd * (1 - right) / (1 - crowd.diagonal()))

        shrunk = (counts + PRIOR_VOTES * expected).astype(np.float32)[annotators, labels]
        return np.log((shrunk - own).clip(1e-4) / (totals[annotators] + PRIOR_VOTES - own))

    def _by_precision(self, posterior: np.ndarray) -> np.ndarray:
        """For each vote, how much likelier it is under its own class than under another, as a logarithm."""
        annotations, at, sources = self.annotations, self.plain, self.sources
        positions, labels, strengths = annotations.positions[at], annotations.labels[at], self.strengths[at]
        is_named = self.candidates[positions] == labels[:, None]
        right, counts = (posterior[positions] * is_named).sum(1) * strengths, np.bincount(sources, strengths)
        precision = ((np.bincount(sources, right) + RULE_VOTES * RULE_PRECISION) / (counts + RULE_VOTES))[sources]
        shares = np.bincount(self.candidates.ravel(), posterior.ravel(), annotations.num_classes) / len(posterior)
        share = np.where(self.is_rule[annotations.annotators[at]], shares[labels], 1 / annotations.num_classes)
        evidence = (logit(precision) - logit(share.clip(1e-4, 1 - 1e-4))).clip(0)
        return (is_named * evidence[:, None]).astype(np.float32)


def _summed(groups: np.ndarray, weights: np.ndarray, count: int) -> sparse.csc_array:
    """A matrix that sums weighted lines by their group."""
    return sparse.csc_array((weights, groups, np.arange(len(groups) + 1)), (count, len(groups)))
