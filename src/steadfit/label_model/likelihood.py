"""How likely the given labels are, under one hypothesis about their confusions.

    P(label j | x) = Σ_i f_i(x)·T[i, j]        f = softmax(weights·[scores, log(g - floor)] + slopes·log g + bias)

f is the probability of the true class, and g that of each label, from the same scores. However high a class's score,
its share of the labels levels off at T[i, i]. That is all that tells wrong labels from classes that overlap. Scores
that are merely too confident would level off a little too, and the slopes explain that without any noise.

Tables here are k×N, with the rows last, on which a softmax over few classes is several times faster.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch

from steadfit.data.scores import TOP_K, Scores
from steadfit.label_model import priors
from steadfit.label_model.optimise import maximise
from steadfit.models.calibration import above_floor

# From f: the log-likelihood of each row, the posterior of its true class, and that again or, where it is no function
# of an observed label, a class drawn from it. How the gradient towards the last varies gives Fisher's information.
Likelihood = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Confusions:
    """T = (1 - Σ floor)·I + floor + pairs: a share of the labels is drawn anew, and some pairs are confused besides."""

    floor: np.ndarray  # K
    pairs: np.ndarray | None = None  # K×K, with rows that sum to 0

    @classmethod
    def of_matrix(cls, transition: np.ndarray) -> Self:
        floor = transition.min(0)
        return cls(floor, transition - floor - (1 - floor.sum()) * np.eye(len(floor)))

    @classmethod
    def mean_of(cls, each: Sequence["Confusions"], shares: np.ndarray) -> Self:
        pairs = [share * one.pairs for share, one in zip(shares, each, strict=True) if one.pairs is not None]
        return cls(shares @ [one.floor for one in each], np.sum(pairs, 0) if pairs else None)

    def at(self, classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Returns T[classes, labels], and 1 where there is no label. A class of -1 stands for any other."""
        chances = (classes == labels) * (1 - self.floor.sum()) + self.floor[labels] + 1e-9
        if self.pairs is not None:
            chances = chances + self.pairs[classes, labels] * (classes >= 0)
        return np.where(labels >= 0, chances, 1).astype(np.float32)


@dataclass(frozen=True)
class Rows:
    """Scored rows. The calibration's parameters are one vector: the log weights, the biases, the slopes."""

    classes: np.ndarray  # k×N
    scores: np.ndarray  # M×k×N
    log_counts: np.ndarray  # k×1: of the classes that each line stands for
    labels: np.ndarray  # -1 where missing
    weights: np.ndarray
    num_classes: int
    label_probabilities: np.ndarray  # k×N: g

    @classmethod
    def of(cls, scores: Scores, labels: np.ndarray, weights: np.ndarray) -> Self:
        """The candidates must be in the order of the classes. A last line, of class -1, stands for all others.

        Without it, a wrong label would seem plausible merely because it is always among the few candidates.
        """
        classes, logits = scores.classes.numpy(), scores.logits.numpy()
        counts = np.ones((classes.shape[1], 1), np.float32)
        if others := scores.num_classes - classes.shape[1]:
            weakest = np.where(classes == labels[:, None], np.inf, logits.mean(2)).argmin(1)
            logits = np.concatenate([logits, logits[np.arange(len(logits)), weakest][:, None]], 1)
            classes, counts = (
                np.c_[classes, np.full(len(classes), -1)],
                np.r_[counts, np.full((1, 1), others, np.float32)],
            )
        classes, logits = np.ascontiguousarray(classes.T), np.ascontiguousarray(logits.transpose(2, 1, 0))
        unknown = np.ones(classes.shape, np.float32)
        return cls(classes, logits, np.log(counts), labels, weights.astype(np.float32), scores.num_classes, unknown)

    @cached_property
    def is_label(self) -> np.ndarray:
        return (self.classes == self.labels) & (self.labels >= 0)

    @cached_property
    def predictions(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Each row's likeliest label, and its probability."""
        confidence, best = torch.from_numpy(self.label_probabilities[:TOP_K]).max(0)
        return torch.from_numpy(self.classes).gather(0, best[None])[0], confidence

    @property
    def num_biases(self) -> int:
        """A class that is seldom a candidate could take any bias, and would then win rows where it is none."""
        return self.num_classes * (not self.log_counts.any())

    @cached_property
    def log_label_probabilities(self) -> np.ndarray:
        return above_floor(torch.from_numpy(self.label_probabilities), torch.zeros(())).numpy()

    def with_label_probabilities(self, parameters: np.ndarray) -> Self:
        g = self.probabilities(parameters, self.signals(np.zeros(self.num_classes)))
        return replace(self, label_probabilities=g / np.exp(self.log_counts))

    def signals(self, floor: np.ndarray) -> np.ndarray:
        """Returns (M + 1)×k×N. Models of noisy labels level off as the labels do, and the last signal undoes that."""
        floors = np.append(floor, floor.mean()).astype(np.float32)[self.classes]
        undone = above_floor(torch.from_numpy(self.label_probabilities), torch.from_numpy(floors))
        return np.concatenate([self.scores, undone.numpy()[None]])

    def split(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the weights, the biases and the slopes."""
        log_weights, per_class = np.split(parameters.astype(np.float32), [len(self.scores) + 1])
        return np.exp(log_weights), per_class[: self.num_biases], per_class[self.num_biases :]

    def probabilities(self, parameters: np.ndarray, signals: np.ndarray) -> np.ndarray:
        """Returns f."""
        weights, bias, slopes = self.split(parameters)
        logits = np.tensordot(weights, signals, 1) + self.log_counts
        if self.num_biases:
            logits += bias[:, None] + slopes[:, None] * self.log_label_probabilities
        f = np.exp((logits - logits.max(0)).clip(-60))
        return f / f.sum(0)

    def mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weights))

    def likelihood(self, confusions: Confusions) -> Likelihood:
        chances = confusions.at(self.classes, self.labels)

        def of_labels(f: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            joint = f * chances
            total = joint.sum(0)
            return np.log(total), (posterior := joint / total), posterior

        return of_labels


@dataclass(frozen=True)
class Calibrator:
    """Fits the calibration of some rows' scores, under a normal prior on its parameters."""

    rows: Rows  # with g
    means: np.ndarray
    spreads: np.ndarray
    label_parameters: np.ndarray  # which give g

    @classmethod
    def of(cls, rows: Rows, are_probabilities: bool = False) -> Self:
        """`are_probabilities` says that the scores are one model's log-probabilities."""
        models, biases = len(rows.scores), rows.num_biases
        # Together, the models usually give logits of deviation 2.
        usual = np.ones(1) if are_probabilities else 2 / models / rows.scores.std(1).mean(1).clip(1e-6)
        slope_spread = priors.SLOPE_SPREADS["two classes" if rows.num_classes == 2 else "more"]
        spreads = np.repeat([priors.WEIGHT_SPREAD, priors.BIAS_SPREAD, slope_spread], [models + 1, biases, biases])
        spreads = spreads * (priors.TRUST_IN_PROBABILITIES if are_probabilities else 1)
        means = np.r_[np.log(usual), np.log(0.3), np.zeros(2 * biases)]
        clean = Confusions(np.zeros(rows.num_classes))
        plain = cls(rows, means, spreads, means).fit(clean.floor, rows.likelihood(clean), means)[0]
        return cls(rows.with_label_probabilities(plain), means, spreads, plain)

    @property
    def start(self) -> np.ndarray:
        """Parameters under which f is g."""
        weights, bias, slopes = self.rows.split(self.label_parameters)
        return np.r_[np.log(0.7 * weights[:-1]), np.log(0.3), 0.7 * bias, 0 * slopes]

    def fit(
        self, floor: np.ndarray, likelihood: Likelihood, start: np.ndarray, tolerance: float = 1e-3
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the likeliest parameters, and f under them."""
        rows, signals, precisions = self.rows, self.rows.signals(floor), self.spreads**-2

        def objective(parameters: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            f, offsets = rows.probabilities(parameters, signals), parameters - self.means
            log_likelihoods, posterior, drawn = likelihood(f)

            def gradients(targets: np.ndarray) -> np.ndarray:
                by_logits = targets - f
                by_weights = np.einsum("mkn,kn->mn", signals, by_logits) * rows.split(parameters)[0][:, None]
                per_class = [by_logits, by_logits * rows.log_label_probabilities] if rows.num_biases else []
                return np.concatenate([by_weights, *per_class])

            expected = gradients(posterior)
            observed = expected if drawn is posterior else gradients(drawn)
            return (
                (log_likelihoods * rows.weights).sum(dtype=float) - offsets**2 @ precisions / 2,
                expected @ rows.weights - precisions * offsets,
                (observed * rows.weights) @ observed.T + np.diag(precisions),  # Fisher's information
            )

        parameters = maximise(objective, start, tolerance)
        return parameters, rows.probabilities(parameters, signals)
