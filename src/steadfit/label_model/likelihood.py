"""How likely the given labels are under one hypothesis about the noise.

    P(given j | x) = Σ_i f_i(x)·T[i, j]        f = softmax(weights·signals + slopes·log g + bias)

f is the probability of the true class, the signals are the models' scores, and g is what they say of the given label.
However high a class's score, its share of the given labels levels off at T[i, i]. That is all that tells wrong labels
from classes that overlap. Scores that are merely too confident of some class would level off a little too, and the
slopes are there to explain that without any noise.

People err more on hard rows, and towards the classes that those resemble. Under such instance-dependent noise, row i of
T becomes T[i, j]·f_j(x)^dependence for each x, normalised again.

Tables here are k×N, with the rows last, on which a softmax over few classes is several times faster.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from steadfit.data.scores import TOP_K, Scores
from steadfit.models.calibration import above_floor

FIT_ROWS = 20_000
WEIGHT_SPREAD, BIAS_SPREAD = 2.5, 3.0  # prior deviations; the first is of a logarithm
SLOPE_SPREADS = 0.15, 0.5  # with two classes, whose slopes can only bend one curve; with more
# Where classes run into each other, about a ninth of a class's rows have under a quarter of its mean margin.
NEAR, USUALLY_NEAR = 0.25, 0.11
MOST_STEPS, TOLERANCE = 30, 0.02  # of Fisher scoring; nats


@dataclass(frozen=True)
class Hypothesis:
    """With probability `floor.sum()`, a label is drawn anew in proportion to `floor`. `pairs` is a T of any form."""

    floor: Tensor  # K
    weights: Tensor  # M + 1
    bias: Tensor  # K
    slopes: Tensor  # K
    pairs: Tensor | None = None
    dependence: float = 0.0
    # The share of labels that say nothing beyond what the inputs do, because the labeller guessed; see `class_prior`.
    guessed: float = 0.0


@dataclass(frozen=True)
class Rows:
    """Scored rows with their labels. Where some classes are no candidates, a last line stands for all of those.

    Without it, a wrong label would seem plausible merely because it is always among the few candidates.
    """

    classes: Tensor  # k×N
    scores: Tensor  # M×k×N
    labels: Tensor  # N; -1 where missing
    num_classes: int
    offsets: Tensor  # k×1
    given: Tensor  # k×N: g
    least_weight: float = 0.0  # of all signals together, where the scores come calibrated

    @classmethod
    def of(cls, scores: Scores, labels: Tensor, least_weight: float = 0.0) -> Self:
        classes, logits, count = scores.classes, scores.logits, scores.num_classes
        offsets = torch.zeros(classes.shape[1] + scores.is_partial, 1)
        if scores.is_partial:
            weakest = logits.mean(2).masked_fill(classes == labels[:, None], math.inf).argmin(1, keepdim=True)
            offsets[-1] = math.log(count - classes.shape[1])
            classes = torch.cat([classes, classes.gather(1, weakest)], 1)
            logits = torch.cat([logits, logits.take_along_dim(weakest[:, :, None], 1)], 1)
        classes, logits = classes.T.contiguous(), logits.permute(2, 1, 0).contiguous()
        return cls(classes, logits, labels, count, offsets, torch.ones(classes.shape), least_weight)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, at: Tensor) -> Self:
        tables = {name: getattr(self, name)[..., at] for name in ("classes", "scores", "labels", "given")}
        return replace(self, **tables)

    @property
    def is_partial(self) -> bool:
        return self.num_classes > TOP_K

    @property
    def bias_spread(self) -> float:
        return BIAS_SPREAD * (1 - self.least_weight)

    @property
    def slope_spread(self) -> float:
        return SLOPE_SPREADS[self.num_classes > 2] * (1 - self.least_weight)

    @cached_property
    def is_given(self) -> Tensor:
        is_given = (self.classes == self.labels).float()
        is_given[TOP_K:] = 0
        return is_given

    def with_given(self, weights: Tensor, bias: Tensor) -> Self:
        logits = torch.tensordot(weights, self.scores, 1) + self.of_classes(bias)
        return replace(self, given=(logits + self.offsets).softmax(0) / self.offsets.exp())

    @cached_property
    def log_given(self) -> Tensor:
        return above_floor(self.given, torch.zeros(()))

    @cached_property
    def gap(self) -> tuple[float, float]:
        """The log evidence that few rows lie between the classes, and the share that does. Of a middling class."""
        top = self.log_given.topk(2, 0)
        margins, predicted = top.values[0] - top.values[1], self.classes.gather(0, top.indices[:1])[0]
        counts = torch.bincount(predicted, minlength=self.num_classes)
        usual = torch.bincount(predicted, margins, self.num_classes) / counts.clamp(min=1)
        near = torch.bincount(predicted, (margins < NEAR * usual[predicted]).float(), self.num_classes)
        shares = (near / counts.clamp(min=1)).clamp(max=USUALLY_NEAR)
        divergence = (
            torch.xlogy(shares, shares / USUALLY_NEAR) + (1 - shares) * ((1 - shares) / (1 - USUALLY_NEAR)).log()
        )
        return float((counts * divergence).median()), float(near.sum() / len(self))

    @cached_property
    def usual_weights(self) -> Tensor:
        """Those with which the models together would give logits of deviation 2."""
        spread = self.scores.std(1, correction=0).mean(1).clamp(min=1e-6)
        return torch.cat([2 / len(spread) / spread, torch.tensor([0.3])])

    def of_classes(self, values: Tensor) -> Tensor:
        """`values[classes]`, with a much faster backward pass."""
        return values.gather(0, self.classes.flatten()).view(self.classes.shape)

    def per_class(self, values: Tensor) -> Tensor:
        """K×N, from k×N."""
        return values.new_zeros(self.num_classes, len(self)).scatter_add_(0, self.classes, values)

    def class_means(self, values: Tensor) -> Tensor:
        return values.new_zeros(self.num_classes).index_add(0, self.classes.flatten(), values.flatten()) / len(self)

    def signals(self, floor: Tensor) -> Tensor:
        """(M + 1)×k×N. Models of noisy labels level off as the labels do, and the last signal undoes that."""
        return torch.cat([self.scores, above_floor(self.given, self.of_classes(floor))[None]])

    def log_prior(self, hypothesis: Hypothesis, signals: Tensor | None = None) -> Tensor:
        """log f: what the inputs alone say about each candidate."""
        signals = self.signals(hypothesis.floor) if signals is None else signals
        weights = hypothesis.weights * (self.least_weight / hypothesis.weights.sum()).clamp(min=1)
        logits = torch.tensordot(weights, signals, 1) + self.of_classes(hypothesis.bias)
        return (logits + self.of_classes(hypothesis.slopes) * self.log_given + self.offsets).log_softmax(0)

    def likelihood(self, hypothesis: Hypothesis, log_f: Tensor | None = None) -> Tensor:
        """P(the given label | each candidate). Instance dependence needs `log_f`."""
        floor, pairs = hypothesis.floor, hypothesis.pairs
        if pairs is None:
            likelihood = self.is_given * (1 - floor.sum()) + floor[self.labels] + 1e-9
        else:
            cells = self.classes * self.num_classes + self.labels.clamp(min=0)
            likelihood = pairs.flatten().gather(0, cells.flatten()).view(cells.shape)
            if hypothesis.dependence and log_f is not None:
                factors = (hypothesis.dependence * (log_f - self.offsets)).clamp(min=-20).exp()
                every = factors.amin(0).expand(self.num_classes, -1).scatter(0, self.classes, factors)
                likelihood = likelihood * (factors * self.is_given).sum(0) / (pairs @ every).gather(0, self.classes)
        return likelihood.where(self.labels >= 0, 1)

    def posterior(self, hypothesis: Hypothesis) -> tuple[Tensor, Tensor]:
        """The probability of each candidate's being the true class: from the inputs alone, and with the label."""
        log_f = self.log_prior(hypothesis)
        joint = log_f + self.likelihood(hypothesis, log_f).log()
        return log_f.exp(), torch.lerp(joint.softmax(0), log_f.exp(), hypothesis.guessed)

    def penalty(self, hypothesis: Hypothesis) -> Tensor:
        """Minus the log prior of a calibration."""
        weights = (hypothesis.weights / self.usual_weights).log() / WEIGHT_SPREAD
        return (
            torch.cat([weights, hypothesis.bias / self.bias_spread, hypothesis.slopes / self.slope_spread])
            .square()
            .sum()
            / 2
        )


@dataclass(frozen=True)
class Fit:
    hypothesis: Hypothesis
    log_likelihood: float
    rate: float  # the share of wrong labels
    explained: float  # the share of the true classes' entropy that the inputs explain
    overlap: float  # the share of rows whose true class is not their likeliest

    @classmethod
    def of(cls, rows: Rows, hypothesis: Hypothesis, log_f: Tensor) -> Self:
        f = log_f.exp()
        joint = f * rows.likelihood(hypothesis, log_f)
        chances = joint.sum(0) + 1e-30
        shares = rows.class_means(f)
        explained = 1 - float(
            (f * (log_f - rows.offsets)).sum(0).mean() / torch.xlogy(shares, shares).sum().clamp(max=-1e-9)
        )
        rate = 1 - float(((joint * rows.is_given).sum(0) / chances).mean())
        return cls(
            hypothesis,
            float(chances.log().sum(dtype=torch.float64)),
            max(rate, 0.0),
            explained,
            1 - float(f.amax(0).mean()),
        )


def calibrated(rows: Rows, start: Hypothesis) -> Fit:
    """The weights and biases that suit the hypothesis best, by Fisher scoring. All rows must have a label."""
    signals, likelihood, count = rows.signals(start.floor), rows.likelihood(start), len(start.weights)
    # A class that is seldom a candidate could take any bias, and would then win rows where it is none.
    biases = 0 if rows.is_partial else rows.num_classes
    precision = torch.tensor(
        [WEIGHT_SPREAD**-2] * count + [rows.bias_spread**-2] * biases + [rows.slope_spread**-2] * biases
    )

    def measured(hypothesis: Hypothesis) -> tuple[float, Tensor, Tensor]:
        log_f = rows.log_prior(hypothesis, signals)
        chances = (log_f.exp() * likelihood).sum(0) + 1e-30
        return float(chances.log().sum(dtype=torch.float64) - rows.penalty(hypothesis)), log_f, chances

    best, (value, log_f, chances) = start, measured(start)
    for _ in range(MOST_STEPS):
        surprise = log_f.exp() * (likelihood / chances - 1)  # the gradient of a row's log-likelihood by its logits
        gradients = (signals * surprise).sum(1) * best.weights[:, None]
        if biases:
            gradients = torch.cat([gradients, rows.per_class(surprise), rows.per_class(surprise * rows.log_given)])
        gradient = gradients.sum(1) - precision * torch.cat(
            [(best.weights / rows.usual_weights).log(), best.bias[:biases], best.slopes[:biases]]
        )
        step = torch.linalg.solve((gradients @ gradients.T).double() + precision.diag(), gradient.double()).float()
        if step @ gradient < TOLERANCE:
            break
        step /= max(1.0, float(step[:count].abs().max()) / 1.5)
        for length in (1, 0.4, 0.1, 0.02):
            weights, bias, slopes = (length * step).split([count, biases, biases])
            trial = replace(best, weights=best.weights * weights.exp())
            if biases:
                trial = replace(trial, bias=best.bias + bias, slopes=best.slopes + slopes)
            if (result := measured(trial))[0] > value:
                break
        else:
            break
        best, gain, (value, log_f, chances) = trial, result[0] - value, result
        if gain < TOLERANCE:
            break
    return Fit.of(rows, best, log_f)
