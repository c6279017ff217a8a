"""The one way from scores and annotations to a posterior, for auto, named methods, `audit` and checked rows alike."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from steadfit.data.annotations import Annotations
from steadfit.data.batches import Inputs
from steadfit.data.scores import Scores, Targets
from steadfit.label_model.annotators import Verdict
from steadfit.label_model.beliefs import Beliefs
from steadfit.label_model.class_prior import chance_of_equal_classes, rebalanced
from steadfit.label_model.embedding import Embedding
from steadfit.label_model.hypotheses import Weighed, weighed
from steadfit.label_model.in_sample import InSample
from steadfit.label_model.likelihood import FIT_ROWS, Fit, Hypothesis, Rows, calibrated
from steadfit.label_model.minimise import minimise
from steadfit.label_model.verified import Lesson, learn
from steadfit.models.calibration import Calibration

FEWEST_TO_JUDGE, CHANCE_THRESHOLD = 100, 3.0  # rows; standard errors
MOST_KEPT = 6  # hypotheses with noise, that stand for all of them
TAIL = 0.05  # of the belief, on either side of the range
MARGIN = 0.005  # for right labels on rows so unusual that they look like mistakes
HEDGE, HEDGED_RATE = 0.5, 0.05  # the chance of that, and the rate at which it has fallen by e
OVERRULING_ROWS = 4000
LEAST_MOVED = 0.005  # of the posterior, by the votes
CHUNK = 65_536


@dataclass(frozen=True)
class Inference:
    posterior: Targets  # of the true class, given the inputs and the annotations
    prior: Tensor  # the same, given the inputs alone
    calibration: Calibration  # which gives that for any scores
    noise_range: tuple[float, float]
    kinds: dict[str, float]  # the belief in each kind of noise
    better_than_chance: bool  # whether the scores, or the other votes, say anything about the labels
    equal_classes: float  # the chance that the true classes are equally common
    beliefs: Beliefs  # from which further checks are learned
    lesson: Lesson | None = None  # of the checks, if there are any
    is_told: bool = False  # whether votes or checks say enough beyond the given labels to train on


@dataclass(frozen=True)
class LabelModel:
    """The fields are what is known or assumed beforehand."""

    is_clean: bool = False  # whether no label is wrong; for any other known rate, see `given_rate`
    equal_classes: bool | None = None
    perceptual: bool = False  # whether the inputs are what the labellers looked at
    calibrated: bool = False  # whether the scores are one model's log-probabilities, which few rows cannot overrule
    # What scores of models that saw nothing but the given labels have shown. Models that were trained on a posterior
    # would confirm it whether it is right or not.
    earlier: Inference | None = None

    def infer(
        self,
        scores: Scores,
        annotations: Annotations,
        features: Inputs | None = None,
        held_out: np.ndarray | None = None,
    ) -> Inference:
        """`features` carry checks over to similar rows. If only some rows are out of sample, `held_out` names them."""
        labels, weights = torch.tensor(annotations.given), annotations.weights * (annotations.best_known >= 0)
        sample = _sample((annotations.given >= 0) & (weights > 0))
        least_weight = self.calibrated * math.exp(-math.sqrt(len(sample) / OVERRULING_ROWS))
        rows, zeros = Rows.of(scores[sample], labels[sample], least_weight), torch.zeros(scores.num_classes)
        plain = calibrated(rows, Hypothesis(zeros, rows.usual_weights, zeros, zeros)).hypothesis
        label_weights = plain.weights[:-1].clamp(min=least_weight)

        def rows_at(at: Tensor) -> Rows:
            return Rows.of(scores[at], labels[at], least_weight).with_given(label_weights, plain.bias)

        rows = rows.with_given(label_weights, plain.bias)
        start = replace(plain, weights=torch.cat([0.7 * label_weights, torch.tensor([0.3])]), bias=0.7 * plain.bias)
        clean = calibrated(rows, start)
        judged = rows if held_out is None or len(held_out) < FEWEST_TO_JUDGE else rows_at(torch.tensor(held_out))
        knows = self.earlier.better_than_chance if self.earlier else _is_better_than_chance(judged)
        in_sample = None if held_out is None else InSample(rows, torch.isin(sample, torch.tensor(held_out)))
        beliefs = self._beliefs(rows, clean, in_sample) if knows else [Weighed("none", clean, 1.0)]

        kept = _representatives(beliefs)
        equal_classes = self._equal_classes(scores[sample], labels[sample], beliefs)
        kept = [(share, rebalanced(hypothesis, rows, equal_classes)) for share, hypothesis in kept]

        def mixed() -> list[Tensor]:
            parts = [_mixture(rows_at(at), kept) for at in torch.arange(len(scores)).split(CHUNK)]
            return [
                F.normalize(torch.cat(each)[:, : scores.classes.shape[1]], p=1) for each in zip(*parts, strict=True)
            ]

        (prior, posterior), judging = mixed(), kept
        noise_range, is_told = self._range(beliefs, rows) if knows else (0.0, 1.0), False
        if annotations.are_votes:
            chance_of_clean = sum(float(each.share) for each in beliefs if each.kind == "none")
            unvoted = Verdict(posterior, noise_range, knows)
            voted = unvoted.with_votes(scores, prior, annotations, chance_of_clean, self.perceptual)
            is_told = voted.is_judged and bool(
                (voted.posterior - posterior)[sample].abs().sum(1).mean() / 2 > LEAST_MOVED
            )
            posterior, noise_range, knows = voted
        unchecked = Beliefs(scores.classes.numpy(), prior.numpy(), posterior.numpy(), prior.numpy(), scores.num_classes)
        if lesson := self._lesson(unchecked, annotations, features):
            unchecked, posterior = lesson.beliefs, torch.tensor(lesson.posterior)
            is_told = is_told or lesson.is_material
        if is_told or np.ptp(weights[weights > 0]):
            at = _sample(weights > 0)
            likeliest = max(kept, key=lambda each: each[0])[1]
            kept = [(1.0, _fitted_to(posterior[at].T, torch.tensor(weights)[at], rows_at(at), likeliest))]
        elif not self.perceptual:
            kept = _hedged(kept, clean.hypothesis, sum(each.share * each.fit.rate for each in beliefs))
        if kept is not judging:
            prior = mixed()[0]
            unchecked = replace(unchecked, predicted=prior.numpy())

        tensors = {
            name: torch.stack([getattr(each, name) for _, each in kept])
            for name in ("weights", "bias", "slopes", "floor")
        }
        shares = torch.tensor([share for share, _ in kept])
        return Inference(
            Targets(scores.classes, posterior, scores.num_classes, weights),
            prior,
            Calibration.of(label_weights=label_weights, label_bias=plain.bias, shares=shares, **tensors),
            noise_range,
            {
                kind: sum(each.share for each in beliefs if each.kind == kind)
                for kind in {each.kind: 0 for each in beliefs}
            },
            knows,
            equal_classes,
            unchecked,
            lesson,
            is_told,
        )

    def _lesson(self, unchecked: Beliefs, annotations: Annotations, features: Inputs | None) -> Lesson | None:
        if not len(annotations.checks):
            return None
        if first := self.earlier and self.earlier.lesson:
            directions = first.kernel.directions
            # Models that were trained on what the answers showed agree with them, and hide how wrong the labels are.
            unchecked = first.beliefs.among(unchecked.classes) if first.systematic > 0.5 else unchecked
        else:
            directions = None if features is None else Embedding(features).directions
        return learn(unchecked, annotations.given, annotations.checks, directions)

    def _equal_classes(self, scores: Scores, labels: Tensor, beliefs: list[Weighed]) -> float:
        """Skewed counts are suspected only of labellers whose confusions are evident. Else they are as they seem."""
        if self.is_clean or self.equal_classes is not None:
            return float(not self.is_clean and bool(self.equal_classes))
        if self.earlier:
            return self.earlier.equal_classes
        confuses = sum(each.share for each in beliefs if each.kind == "pairs")
        return chance_of_equal_classes(scores, labels) if self.perceptual and confuses > 0.5 else 0.0

    def _beliefs(self, rows: Rows, clean: Fit, in_sample: InSample | None) -> list[Weighed]:
        if self.is_clean:
            return [Weighed("none", clean, 1.0)]
        return weighed(rows, clean, self.earlier.kinds if self.earlier else None, self.perceptual, in_sample)

    def _range(self, beliefs: list[Weighed], rows: Rows) -> tuple[float, float]:
        if self.is_clean:
            return 0.0, 0.0
        shares, rates, reaches = np.array([(each.share, each.fit.rate, each.reach) for each in beliefs]).T
        reaches = np.hypot(reaches, np.sqrt(rates * (1 - rates) / len(rows)))
        low = np.quantile(rates - reaches, TAIL, weights=shares, method="inverted_cdf") - MARGIN
        # However unlikely noise is, the range says how much of it the labels leave room for.
        noisy = shares * (rates > MARGIN / 5) + 1e-12 * (rates <= MARGIN / 5)
        high = np.quantile(rates + reaches, 1 - TAIL, weights=noisy, method="inverted_cdf") + MARGIN
        if self.perceptual:  # any label that the models disagree with may be a mistake
            high = max(high, 1 - rows.is_given.gather(0, rows.given.argmax(0, keepdim=True)).mean().item())
        low = min(low, self.earlier.noise_range[0]) if self.earlier else low
        return max(float(low), 0.0), min(float(high), 1.0)


def _sample(is_among: np.ndarray) -> Tensor:
    rows = torch.tensor(np.flatnonzero(is_among))
    return rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))[:FIT_ROWS]]


def _representatives(beliefs: list[Weighed]) -> list[tuple[float, Hypothesis]]:
    """That without noise, and others at even steps through the rest of the belief, with their shares."""
    clean, *noisy = beliefs
    total = sum(each.share for each in noisy)
    if total < 0.01:
        return [(1.0, clean.fit.hypothesis)]
    steps = (np.arange(MOST_KEPT) + 0.5) / MOST_KEPT * total
    places, counts = np.unique(np.cumsum([each.share for each in noisy]).searchsorted(steps), return_counts=True)
    kept = [
        (float(total * count / MOST_KEPT), noisy[place].fit.hypothesis)
        for place, count in zip(places, counts, strict=True)
    ]
    return [(float(clean.share), clean.fit.hypothesis), *kept]


def _hedged(kept: list[tuple[float, Hypothesis]], clean: Hypothesis, rate: float) -> list[tuple[float, Hypothesis]]:
    """For predictions. A table's few surprises may be real outcomes, which it would be costly to rule out."""
    hedge = HEDGE * math.exp(-((rate / HEDGED_RATE) ** 2))
    return [(hedge, clean), *((share * (1 - hedge), each) for share, each in kept)] if len(kept) > 1 else kept


def _mixture(rows: Rows, kept: list[tuple[float, Hypothesis]]) -> Tensor:
    """2×N×k: the prior and the posterior."""
    each = [share * torch.stack(rows.posterior(hypothesis)) for share, hypothesis in kept]
    return torch.stack(each).sum(0).transpose(1, 2)


def _fitted_to(posterior: Tensor, weights: Tensor, rows: Rows, start: Hypothesis) -> Hypothesis:
    """The calibration that best predicts the posterior of rows with these weights."""
    log_weights, bias, signals = start.weights.log(), start.bias.clone(), rows.signals(start.floor)
    targets = (posterior * weights / weights.mean()).float()

    def hypothesis() -> Hypothesis:
        return replace(start, weights=log_weights.clamp(max=12).exp(), bias=bias)

    def objective() -> Tensor:
        log_f = rows.log_prior(hypothesis(), signals)[: len(targets)]
        return (rows.penalty(hypothesis()) - (targets * log_f).sum()) / len(rows)

    minimise(objective, [log_weights] if rows.is_partial else [log_weights, bias])
    return hypothesis()


def _is_better_than_chance(rows: Rows) -> bool:
    """Whether the models agree with the given labels more often than they would with shuffled ones."""
    given = F.one_hot(rows.given.argmax(0), len(rows.given)).T.float() if rows.is_partial else rows.given
    shares = rows.of_classes(torch.bincount(rows.labels, minlength=rows.num_classes) / len(rows))
    centred = given - rows.of_classes(rows.class_means(given))
    expected = (centred * shares).sum(0)
    variance = (centred.square() * shares).sum(0) - expected.square()
    return bool(
        ((centred * rows.is_given).sum(0) - expected).sum() > CHANCE_THRESHOLD * variance.sum().clamp(min=1e-12).sqrt()
    )


def transition_of(posterior: Targets, given: np.ndarray) -> np.ndarray:
    """T[i, j] = P(given j | true i), counted from the posterior."""
    labelled, classes = torch.tensor(given >= 0), posterior.num_classes
    cells = posterior.classes[labelled] * classes + torch.tensor(given)[labelled, None]
    counts = torch.zeros(classes**2).index_add_(0, cells.flatten(), posterior.probabilities[labelled].flatten())
    counts = counts.view(classes, classes)
    counts.diagonal().add_(1e-6)
    return counts.div_(counts.sum(1, keepdim=True)).numpy()
