"""Why the labels of some rows differ from q, which is what a model that has not seen them expects.

    a real effect   P(label | x) ∝ q^τ·exp(b)      the classes' odds are shifted, and τ is near 1
    mistakes        P(label | x) = q·T             the rows have confusions of their own

A shift leaves a sure row sure, whereas mistakes befall sure rows too. Evidence is in nats, over that of q itself.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import optimize
from scipy.special import log_softmax, logsumexp, softmax

from steadfit.data.scores import TOP_K, Scores
from steadfit.label_model import priors
from steadfit.label_model.beliefs import normalised
from steadfit.label_model.likelihood import Confusions

SHARES = np.linspace(0.01, 0.99, 50)  # of the labels that are moved
PAIR_ROUNDS = 20


@dataclass(frozen=True)
class Expected:
    """Labelled rows, and what a model expects of them. Each label is among its row's candidates."""

    classes: np.ndarray  # n×k
    logits: np.ndarray  # n×k
    labels: np.ndarray
    weights: np.ndarray
    num_classes: int

    @classmethod
    def of(cls, scores: Scores, labels: np.ndarray, weights: np.ndarray) -> Self:
        return cls(scores.classes.numpy(), scores.logits[:, :, 0].double().numpy(), labels, weights, scores.num_classes)

    def __getitem__(self, rows: np.ndarray) -> Self:
        arrays = self.classes, self.logits, self.labels, self.weights
        return type(self)(*(each[rows] for each in arrays), num_classes=self.num_classes)  # type: ignore[misc]

    @cached_property
    def chances(self) -> np.ndarray:
        return softmax(self.logits, 1)

    @cached_property
    def is_label(self) -> np.ndarray:
        return self.classes == self.labels[:, None]

    @property
    def excess(self) -> np.ndarray:
        """How many more labels each class has than expected."""
        return self.counted(self.is_label - self.chances)

    def counted(self, values: np.ndarray) -> np.ndarray:
        """Returns the sum for each class, of n×k values."""
        return np.bincount(self.classes.ravel(), (values * self.weights[:, None]).ravel(), self.num_classes)

    def log_likelihoods(self, confusions: Confusions | None = None) -> np.ndarray:
        said = confusions.at(self.classes, self.labels[:, None]) if confusions else self.is_label
        return np.log((self.chances * said).sum(1).clip(1e-12))

    def posterior(self, confusions: Confusions) -> np.ndarray:
        return normalised(self.chances * confusions.at(self.classes, self.labels[:, None]))

    def share_wrong(self, confusions: Confusions) -> float:
        return float(np.average((self.posterior(confusions) * ~self.is_label).sum(1), weights=self.weights))


class Shift(NamedTuple):
    evidence: float
    power: float
    bias: np.ndarray

    def applied(self, rows: Expected) -> np.ndarray:
        return self.power * rows.logits + self.bias[rows.classes]


class Mistakes(NamedTuple):
    kind: str
    evidence: float
    confusions: Confusions
    rate_range: tuple[float, float]


def calibration_of(rows: Expected) -> Shift:
    """Returns what turns scores of any scale into logits.

    As in Platt's scaling, one label's worth is spread over all classes. A few rows without a miss would otherwise make
    the model so sure that two later misses outweigh any hurdle.
    """
    return shift_of(rows, power_spread=100.0, smoothing=1 / (rows.weights.sum() + 1))


def shift_of(rows: Expected, power_spread: float = priors.POWER_SPREAD, smoothing: float = 0.0) -> Shift:
    """The evidence is by Laplace's method, one class at a time."""
    weights, count = rows.weights[:, None], rows.num_classes
    precisions = np.r_[power_spread, np.full(count, priors.SHIFT_SPREAD)] ** -2
    targets = (1 - smoothing) * rows.is_label + smoothing / rows.classes.shape[1]

    def objective(offsets: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        log_chances = log_softmax(Shift(0, 1 + offsets[0], offsets[1:]).applied(rows), 1)
        residuals = targets - (chances := np.exp(log_chances))
        loss = offsets**2 @ precisions / 2 - (weights * targets * log_chances).sum()
        gradient = np.r_[(weights * residuals * rows.logits).sum(), rows.counted(residuals)]
        return loss, offsets * precisions - gradient, chances

    offsets = optimize.minimize(lambda x: objective(x)[:2], np.zeros(1 + count), jac=True, method="L-BFGS-B").x
    loss, _, chances = objective(offsets)
    occam = np.log1p(rows.counted(chances * (1 - chances)) / precisions[1:]).sum() / 2 * (count - 1) / count
    return Shift(float(-loss - occam - rows.weights @ rows.log_likelihoods()), 1 + offsets[0], offsets[1:])


def mistakes_of(rows: Expected, left_out: np.ndarray | bool = False) -> Mistakes:
    """Returns the likeliest kind of confusions, and within it their posterior mean.

    `left_out` marks the classes whose labels were taken out of the rows, so that none is expected.
    """
    found = [_moved(rows, kind, floor) for kind, floor in _floors(rows, left_out).items()]
    if 2 < rows.num_classes <= TOP_K:
        found.append(_between_pairs(rows))
    found = [each._replace(evidence=each.evidence + priors.SLICE_KINDS[each.kind]) for each in found]
    return max(found, key=lambda each: each.evidence)


def rough_evidence(rows: Expected, left_out: np.ndarray | bool = False) -> float:
    """Returns about that of `mistakes_of`, in a tenth of the time."""
    return max(float(_gains(rows, floor, SHARES[1::5]).max()) for floor in _floors(rows, left_out).values())


def _floors(rows: Expected, left_out: np.ndarray | bool) -> dict[str, np.ndarray]:
    """Returns for each kind the floor of its confusions if every label is moved."""
    is_kept = ~np.broadcast_to(left_out, rows.num_classes)
    return {
        "even": is_kept / max(is_kept.sum() - 1, 1),
        "default": np.eye(1, len(is_kept), int(rows.excess.argmax()))[0],
    }


def _gains(rows: Expected, floor: np.ndarray, shares: np.ndarray) -> np.ndarray:
    change = floor[rows.labels] / np.exp(rows.log_likelihoods()) - floor.sum()
    return np.array([rows.weights @ np.log((1 + share * change).clip(1e-12)) for share in shares])


def _moved(rows: Expected, kind: str, floor: np.ndarray) -> Mistakes:
    """The share has a flat prior."""
    gains = _gains(rows, floor, SHARES)
    weights, tail = softmax(gains), (1 - priors.CREDIBLE) / 2
    bounds = np.quantile(SHARES, [tail, 1 - tail], weights=weights, method="inverted_cdf")
    low, high = (rows.share_wrong(Confusions(share * floor)) for share in bounds)
    evidence = float(logsumexp(gains) - np.log(len(SHARES)))
    return Mistakes(kind, evidence, Confusions(weights @ SHARES * floor), _widened(low, high, rows))


def _between_pairs(rows: Expected) -> Mistakes:
    """By expectation-maximisation. Each rate pays its Occam factor."""
    count = rows.num_classes
    cells, confusions = (rows.classes * count + rows.labels[:, None]).ravel(), Confusions(np.full(count, 0.5 / count))
    for _ in range(PAIR_ROUNDS):
        weighted = (rows.posterior(confusions) * rows.weights[:, None]).ravel()
        counts = np.bincount(cells, weighted, count**2).reshape(count, count) + np.eye(count) + 1e-3
        confusions = Confusions.of_matrix(counts / counts.sum(1, keepdims=True))
    gain = rows.weights @ (rows.log_likelihoods(confusions) - rows.log_likelihoods())
    occam, rate = np.log1p(count * counts * (1 - np.eye(count))).sum() / 2, rows.share_wrong(confusions)
    return Mistakes("pairs", float(gain - occam), confusions, _widened(rate, rate, rows))


def _widened(low: float, high: float, rows: Expected) -> tuple[float, float]:
    """By a standard error, since q is not exact."""
    error = float(np.sqrt(max(high * (1 - high), low * (1 - low)) / rows.weights.sum())) + priors.MARGIN
    return max(low - error, 0.0), min(high + error, 1.0)
