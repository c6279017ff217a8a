"""Learning from checked rows what the given labels alone cannot show (after Hendrycks et al., 2018).

Three accounts of the answers are weighed by their evidence, so that checks which reveal nothing change nothing:

1. The posterior without checks is right.
2. It trusts the labels too much or too little, perhaps between certain classes.
3. The mistakes follow the inputs, and the answers at similar rows say more than the labels do.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import log_softmax, softmax

from steadfit.data.annotations import Checks
from steadfit.label_model.beliefs import Beliefs, normalised
from steadfit.label_model.neighbours import Kernel, expected_answers

MOST_CHECKS = 2000  # that teach; any others are still certain
MOST_CLASSES_WITH_PAIRS = 16
SLIPS = 0.02  # the share of the answers that may be wrong without anything being amiss
# Of the accounts, beforehand. Early picks are the most doubtful rows, and a run of luck among them must not be carried
# over to all others. Where mistakes do follow the inputs, twenty answers overcome these odds.
LOG_ODDS = np.array([0.0, -5.0, -11.0])
# The prior means and deviations of the weights of: the posterior, the prior, the given label, the similar rows.
RECALIBRATED = np.array([[1, 0, 0], [0.3, 0.3, 1]])
FOLLOWING = np.array([[0, 0, 0, 6], [0.3, 0.15, 0.5, 2]])
PAIR_SPREAD = 1.0
LEAST_SURPRISE, LEAST_MENDED = 0.9, 0.025


@dataclass(frozen=True)
class Lesson:
    """What the checks have taught."""

    beliefs: Beliefs  # without them, but with their classes among the candidates
    posterior: np.ndarray
    kernel: Kernel
    surprise: float = 0.0  # the belief in the second or third account
    systematic: float = 0.0  # in the third
    mended: float = 0.0  # the share of all rows whose label an answer changed

    @property
    def is_surprising(self) -> bool:
        """Whether the answers show more than the labels did."""
        return self.surprise > LEAST_SURPRISE

    @property
    def is_material(self) -> bool:
        """Whether training has anything to gain from it."""
        return self.is_surprising or self.mended > LEAST_MENDED

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, beliefs=self.beliefs[rows], posterior=self.posterior[rows])


def learn(beliefs: Beliefs, given: np.ndarray, checks: Checks, directions: np.ndarray | None) -> Lesson:
    """`directions` are those of the features' embedding. Checked rows become certain."""
    beliefs = beliefs.including(checks.positions, checks.labels, given)
    kernel = Kernel(beliefs, given, directions)
    if not len(checks):
        return Lesson(beliefs, beliefs.posterior, kernel)
    at, labels, classes = checks.positions[-MOST_CHECKS:], checks.labels[-MOST_CHECKS:], beliefs.num_classes
    answers = (beliefs.classes[at] == labels[:, None]).astype(float)
    expected, kernel = expected_answers(kernel, at, labels)
    believed = np.log((1 - SLIPS) * beliefs.posterior + SLIPS / classes)
    signals = np.stack([believed, np.log(beliefs.prior + 0.01), beliefs.classes == given[:, None], expected], 2)

    pairs = (given[:, None] + 1) * classes + beliefs.classes
    count = (classes + 1) * classes * (classes <= MOST_CLASSES_WITH_PAIRS)
    known = np.concatenate([signals[at, :, :3], pairs[at, :, None] == np.arange(count)], 2)
    weights, second = softmax_regression(known, answers, *np.c_[RECALIBRATED, np.tile([[0], [PAIR_SPREAD]], count)])
    change = signals[:, :, :3] @ (weights[:3] - RECALIBRATED[0]).astype("f") + (weights[3:][pairs] if count else 0)
    recalibrated = softmax(believed + change, 1)
    weights, third = softmax_regression(signals[at], answers, *FOLLOWING)
    following = softmax(signals @ weights.astype("f"), 1)

    shares = softmax(LOG_ODDS + np.array([(believed[at] * answers).sum(), second, third]))
    posterior = normalised(shares[0] * beliefs.posterior + shares[1] * recalibrated + shares[2] * following)
    posterior[checks.positions] = beliefs.classes[checks.positions] == checks.labels[:, None]
    mended = float((checks.labels != given[checks.positions]).sum() / len(given))
    return Lesson(beliefs, posterior, kernel, float(1 - shares[0]), float(shares[2]), mended)


def softmax_regression(
    signals: np.ndarray, targets: np.ndarray, means: np.ndarray, spreads: np.ndarray
) -> tuple[np.ndarray, float]:
    """The likeliest weights of N×k×S signals under a normal prior, and the log evidence by Laplace's method."""
    signals, offset = signals * spreads, signals @ means
    flat, mass = signals.reshape(-1, len(means)), targets.sum(1, keepdims=True)

    def value(weights: np.ndarray) -> float:
        return float((targets * log_softmax(offset + signals @ weights, 1)).sum() - weights @ weights / 2)

    weights = np.zeros(len(means))
    for _ in range(30):  # Newton's method
        chances = softmax(offset + signals @ weights, 1)
        gradient = (targets - mass * chances).ravel() @ flat - weights
        centres = np.einsum("nk,nks->ns", chances, signals)
        hessian = flat.T @ (flat * (mass * chances).reshape(-1, 1)) - centres.T @ (mass * centres) + np.eye(len(means))
        step, before = np.linalg.solve(hessian, gradient), value(weights)
        if step @ gradient < 1e-3:
            break
        while value(weights + step) < before:
            step /= 2
        weights += step
    return means + spreads * weights, value(weights) - np.linalg.slogdet(hessian)[1] / 2


def wilson(hits: np.ndarray) -> tuple[float, float, float]:
    """Their share, and its 95% interval."""
    count, share, z = len(hits), float(hits.mean()), 1.959964
    centre, reach = share + z**2 / (2 * count), z * (share * (1 - share) / count + (z / count) ** 2 / 4) ** 0.5
    low, high = ((centre + sign * reach) / (1 + z**2 / count) for sign in (-1, 1))
    return share, low if hits.any() else 0.0, high if not hits.all() else 1.0


def sampled_noise_rate(checks: Checks, labels: np.ndarray) -> tuple[float, float, float] | None:
    """The share of wrong labels among the rows drawn at random, and its interval; with all rows checked, exactly."""
    given = labels[checks.positions]
    is_wrong = checks.labels != given
    if (given >= 0).sum() == (labels >= 0).sum() > 0:
        rate = float(is_wrong[given >= 0].mean())
        return rate, rate, rate
    is_drawn = checks.sampled & (given >= 0)
    return wilson(is_wrong[is_drawn]) if is_drawn.any() else None
