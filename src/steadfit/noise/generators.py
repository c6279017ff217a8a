"""The papers' synthetic label noise. Labels are class numbers from 0; each function returns a corrupted copy."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from steadfit.errors import InputError

_CIFAR100_SUPERCLASSES = (
    (4, 30, 55, 72, 95), (1, 32, 67, 73, 91), (54, 62, 70, 82, 92), (9, 10, 16, 28, 61), (0, 51, 53, 57, 83),
    (22, 39, 40, 86, 87), (5, 20, 25, 84, 94), (6, 7, 14, 18, 24), (3, 42, 43, 88, 97), (12, 17, 37, 68, 76),
    (23, 33, 49, 60, 71), (15, 19, 21, 31, 38), (34, 63, 64, 66, 75), (26, 45, 77, 79, 99), (2, 11, 35, 46, 98),
    (27, 29, 44, 78, 93), (36, 50, 65, 74, 80), (47, 52, 56, 59, 96), (8, 13, 48, 58, 90), (41, 69, 81, 85, 89),
)  # fmt: skip


def _cycles(groups: Sequence[Sequence[int]]) -> dict[int, int]:
    return {source: group[(i + 1) % len(group)] for group in groups for i, source in enumerate(group)}


MAPS: dict[str, dict[int, int]] = {
    "mnist": {2: 7, 3: 8, 5: 6, 6: 5},
    "fashion-mnist": {0: 6, 2: 4, 5: 7},
    "cifar10": {9: 1, 2: 0, 4: 7, 3: 5, 5: 3},
    "cifar10-both-ways": _cycles([(9, 1), (2, 0), (4, 7), (3, 5)]),
    "cifar100": _cycles(_CIFAR100_SUPERCLASSES),
    "cifar100-blocks": _cycles([range(start, start + 5) for start in range(0, 100, 5)]),
}


def symmetric(
    labels: ArrayLike, rate: float, *, num_classes: int | None = None, inclusive: bool = False, seed: int = 0
) -> np.ndarray:
    """Move each label, with probability `rate`, to one of the other classes.

    With `inclusive`, a share `rate` of the labels is redrawn from all K classes, so rate·(K-1)/K end up wrong.
    """
    given, classes = _checked(labels, rate, num_classes)
    rng = np.random.default_rng(seed)
    if inclusive:
        redrawn = rng.permutation(len(given)) < round(rate * len(given))
        return np.where(redrawn, rng.integers(classes, size=len(given)), given)
    return np.where(rng.random(len(given)) < rate, (given + rng.integers(1, classes, len(given))) % classes, given)


def asymmetric(labels: ArrayLike, rate: float, mapping: Mapping[int, int] | str, *, seed: int = 0) -> np.ndarray:
    """Move each label that `mapping` lists, with probability `rate`, to the class that it is mapped to.

    `mapping` may name one of the papers' maps: mnist, fashion-mnist, cifar10, cifar10-both-ways, cifar100 (within
    superclasses) or cifar100-blocks (within runs of five class numbers, as CDR's code does).
    """
    given, classes = _checked(labels, rate, None)
    if isinstance(mapping, str):
        if mapping not in MAPS:
            raise InputError(f"There is no map called {mapping!r}; choose from {', '.join(MAPS)}.")
        mapping = MAPS[mapping]
    targets = np.array([mapping.get(source, source) for source in range(classes)])
    return np.where(np.random.default_rng(seed).random(len(given)) < rate, targets[given], given)


def pairflip(labels: ArrayLike, rate: float, *, num_classes: int | None = None, seed: int = 0) -> np.ndarray:
    """Move each label, with probability `rate`, to the next class; the last class wraps round to the first."""
    given, classes = _checked(labels, rate, num_classes)
    return asymmetric(given, rate, _cycles([range(classes)]), seed=seed)


def instance(
    labels: ArrayLike, rate: float, x: ArrayLike, *, num_classes: int | None = None, scale: float = 1.0, seed: int = 0
) -> np.ndarray:
    """Noise that depends on each row's inputs (Xia et al., 2020).

    A row flips with a probability drawn from Normal(rate, 0.1), truncated to [0, 1], and its new class follows
    softmax(scale·x·W), with one random W for each true class. At the scale of raw pixels that is an argmax.
    """
    from scipy.stats import truncnorm

    given, classes = _checked(labels, rate, num_classes)
    inputs = np.asarray(x)
    if len(inputs) != len(given):
        raise InputError(f"x has {len(inputs)} rows but there are {len(given)} labels.")
    if rate == 0:
        return given
    rng = np.random.default_rng(seed)
    flip_rates = truncnorm.rvs(-rate / 0.1, (1 - rate) / 0.1, rate, 0.1, size=len(given), random_state=rng)
    noisy = given.copy()
    for true_class in range(classes):
        rows = np.flatnonzero(given == true_class)
        projection = rng.standard_normal((inputs[0].size, classes))
        scores = scale * (inputs[rows].reshape(len(rows), len(projection)) @ projection)
        chances = instance_probabilities(scores, true_class, flip_rates[rows])
        noisy[rows] = (chances.cumsum(1)[:, :-1] <= rng.random((len(rows), 1))).sum(1)
    return noisy


def instance_probabilities(scores: np.ndarray, true_class: int, flip_rates: np.ndarray) -> np.ndarray:
    """ρ·softmax(scores of the other classes), and 1-ρ on the true class."""
    from scipy.special import softmax

    is_true = np.arange(scores.shape[1]) == true_class
    others = softmax(np.where(is_true, -np.inf, scores), axis=1)
    return np.where(is_true, 1 - flip_rates[:, None], flip_rates[:, None] * others)


def _checked(labels: ArrayLike, rate: float, num_classes: int | None) -> tuple[np.ndarray, int]:
    given = np.asarray(labels)
    if not 0 <= rate <= 1:
        raise InputError(f"The noise rate must be between 0 and 1, not {rate}.")
    if given.ndim != 1 or not len(given) or given.dtype.kind not in "iu" or given.min() < 0:
        raise InputError("Labels must be a flat, non-empty array of class numbers, counted from 0.")
    classes = num_classes or max(int(given.max()) + 1, 2)
    if classes < 2 or given.max() >= classes:
        raise InputError(f"num_classes must be at least 2 and above the largest label, {given.max()}.")
    return given.astype(np.int64), classes
