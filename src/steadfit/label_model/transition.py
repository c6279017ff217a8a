"""How the given labels arose, estimated from given labels alone.

    P(given j | x) = Σ_i f_i(x)·T[i, j]        f = softmax(weights·scores + bias)

f and T are fitted together by maximum likelihood. What tells them apart is the models' most confident rows:
however high a class's score, its share of the given labels levels off at T[i, i].

People err more on hard rows, and towards the classes that those resemble. Under such instance-dependent noise, row i of
T becomes T[i, j]·f_j(x)^dependence for each x, normalised again.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from steadfit.data.scores import Scores
from steadfit.label_model.anchors import most_confident
from steadfit.label_model.minimise import minimise

FIT_ROWS = 20_000
MOST_CLASSES_WITH_PAIRS = 300  # beyond this, T is symmetric
PAIR_SPREAD = 1.5  # prior deviation of log T[i, j] from symmetric noise
# Weights of a penalty on f's entropy. Without it, an unconfident f explains any noise about as well as T does. The
# first finds the right basin, and the second disturbs the calibration less.
SHARPNESS = (0.05, 0.02)
MOST_DEPENDENCE = 0.3
CONFIDENT_SHARE = 0.25
CHANCE_THRESHOLD = 3.0  # standard errors


@dataclass(frozen=True)
class NoiseModel:
    weights: Tensor  # M
    bias: Tensor  # K
    transition: Tensor  # K×K
    dependence: float = 0.0
    # The share of labels that say nothing beyond what the inputs do, because the labeller guessed; see `class_prior`.
    guessed: float = 0.0

    def log_prior(self, scores: Scores) -> Tensor:
        """log f: what the inputs alone say about each candidate."""
        return (scores.logits @ self.weights + self.bias[scores.classes]).log_softmax(1)

    def posterior(self, scores: Scores, labels: Tensor) -> Tensor:
        """The probability that each candidate is the true class, given inputs and label."""
        log_f = self.log_prior(scores)
        likelihood = self.transition[scores.classes, labels[:, None]].log()
        if self.dependence:
            likelihood += _log_dependence(scores, labels, self.dependence * log_f, self.transition)
        joint = log_f + likelihood.masked_fill(labels[:, None] < 0, 0)
        return torch.lerp(joint.softmax(1), log_f.exp(), self.guessed)


def fit_noise_model(scores: Scores, labels: Tensor, noise_rate: float | None, instance_dependent: bool) -> NoiseModel:
    """All rows must have a label. With `noise_rate`, the model is held to that share of wrong ones."""
    sample = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))[:FIT_ROWS]
    rows, labels = scores[sample], labels[sample]
    fit = _Fit(rows, labels)
    if noise_rate is not None:
        return fit.improved(SHARPNESS[0], rates=(noise_rate, noise_rate))
    model = fit.improved(SHARPNESS[0])
    if not instance_dependent or rows.num_classes > MOST_CLASSES_WITH_PAIRS:
        return model

    # The likelihood barely tells instance-dependent noise from clean labels on hard data. So there may be only as
    # much as the evidence allows: that the most confident rows are mislabelled less often than T says all rows are.
    rate = float(1 - rows.at(model.posterior(rows, labels), labels).mean())
    shortfall = max(rate - _most_noise_among_confident(rows, labels, model), 0.0)
    dependence = min(MOST_DEPENDENCE, shortfall / max(rate, 1e-6))
    return fit.improved(SHARPNESS[1], dependence, rates=(0, rate + 2 * shortfall))


class _Fit:
    def __init__(self, rows: Scores, labels: Tensor) -> None:
        self.rows, self.labels, classes, models = rows, labels, rows.num_classes, rows.logits.shape[2]
        self.spread = rows.logits.std(1, correction=0).mean(0).clamp(min=1e-6)
        self.start = math.log(2 / models)
        self.log_weights, self.bias = torch.full((models,), self.start), torch.zeros(classes)
        self.log_odds = torch.tensor(math.log(4))  # of a label being right
        self.pairs = torch.zeros((classes, classes) if classes <= MOST_CLASSES_WITH_PAIRS else (1, 1))
        # Each pair's data is thin; scaling its parameter evens out the curvature, and L-BFGS needs far fewer steps.
        self.pair_scale = math.sqrt(len(self.pairs))

    def weights(self) -> Tensor:
        return self.log_weights.clamp(max=6).exp() / self.spread

    def log_transition(self, true: Tensor, given: Tensor) -> Tensor:
        classes = self.rows.num_classes
        diagonal = self.log_odds + math.log(classes - 1)
        if len(self.pairs) == 1:
            return (true == given) * diagonal - torch.logaddexp(diagonal, torch.tensor(math.log(classes - 1)))
        whole = (diagonal * torch.eye(classes) + self.pair_scale * self.pairs).log_softmax(1)
        return _picked(whole.flatten(), true * classes + given)

    def transition(self) -> Tensor:
        every = torch.arange(self.rows.num_classes)
        return self.log_transition(every[:, None], every[None, :]).exp()

    def with_other_classes(self, joint: Tensor, log_f: Tensor) -> Tensor:
        """Adds a column for the classes that are no candidates, each with the weakest rival's score and its own bias.

        Without them, a wrong label would seem plausible merely because it is always among the few candidates, and a
        large bias would cost nothing for a class that is seldom a rival.
        """
        classes, is_given = self.rows.num_classes, self.rows.classes == self.labels[:, None]
        weakest = (log_f - _picked(self.bias, self.rows.classes)).masked_fill(is_given, torch.inf).amin(1, keepdim=True)
        others = weakest + self.bias.logsumexp(0) + math.log(1 - log_f.shape[1] / classes)
        mistaken = F.logsigmoid(-self.log_odds) - math.log(classes - 1)
        return torch.cat([joint, others + mistaken], 1) - F.softplus(others)

    def improved(
        self, sharpness: float, dependence: float = 0.0, rates: tuple[float, float] | None = None
    ) -> NoiseModel:
        """`rates` bound the share of wrong labels."""
        rows, labels = self.rows, self.labels

        def objective() -> Tensor:
            log_f = ((rows.logits * self.weights()).sum(2) + _picked(self.bias, rows.classes)).log_softmax(1)
            joint = log_f + self.log_transition(rows.classes, labels[:, None])
            if dependence:
                joint = joint + _log_dependence(rows, labels, dependence * log_f, self.transition())
            if rows.is_partial:
                joint = self.with_other_classes(joint, log_f)
            prior = (
                (self.pair_scale * self.pairs / PAIR_SPREAD).square().sum()
                + self.bias.square().sum()
                + ((self.log_weights - self.start) / 2).square().sum()
                + (self.log_odds / 6) ** 2
            )
            loss = prior / 2 / len(rows) - joint.logsumexp(1).mean() - sharpness * (log_f.exp() * log_f).sum(1).mean()
            if rates:
                rate = 1 - rows.at(joint.softmax(1)[:, : log_f.shape[1]], labels).mean()
                loss = loss + 100 * (rate - rate.clamp(*rates)) ** 2
            return loss

        minimise(objective, [self.log_weights, self.bias, self.log_odds, self.pairs])
        return NoiseModel(self.weights(), self.bias.clone(), self.transition().clamp_(min=1e-12), dependence)


def _picked(values: Tensor, index: Tensor) -> Tensor:
    """`values[index]`, with a much faster backward pass."""
    return values.gather(0, index.flatten()).view(index.shape)


def _log_dependence(rows: Scores, labels: Tensor, log_factors: Tensor, transition: Tensor) -> Tensor:
    """What it adds to log T[candidate, given]. Classes that are no candidates count as the least likely one."""
    factors = log_factors.clamp(min=-20).exp()
    every = factors.amin(1, keepdim=True).expand(-1, rows.num_classes).scatter(1, rows.classes, factors)
    return (rows.at(factors, labels)[:, None] / (every @ transition.T).gather(1, rows.classes)).log()


def _most_noise_among_confident(rows: Scores, labels: Tensor, model: NoiseModel) -> float:
    """An upper confidence bound on the share of them whose given label is not the predicted one."""
    confidence, best = model.log_prior(rows).max(1)
    predicted = rows.classes.gather(1, best[:, None])[:, 0]
    anchors = most_confident(predicted, confidence, CONFIDENT_SHARE)
    share = (float((predicted != labels)[anchors].sum()) + 1) / (len(anchors) + 2)
    return share + 2 * math.sqrt(share * (1 - share) / len(anchors))


def is_better_than_chance(rows: Scores, labels: Tensor, model: NoiseModel) -> bool:
    """Whether the models agree with the given labels more often than they would with shuffled ones."""
    prior = model.log_prior(rows).exp()
    if rows.is_partial:
        prior = F.one_hot(prior.argmax(1), prior.shape[1]).float()
    label_shares = torch.bincount(labels, minlength=rows.num_classes) / len(rows)
    centred = prior - (rows.per_class(prior) / len(rows))[rows.classes]
    gain = rows.at(centred, labels) - (centred * label_shares[rows.classes]).sum(1)
    chance_variance = (centred.square() * label_shares[rows.classes]).sum(1) - (
        centred * label_shares[rows.classes]
    ).sum(1).square()
    return bool(gain.sum() > CHANCE_THRESHOLD * chance_variance.sum().clamp(min=1e-12).sqrt())
