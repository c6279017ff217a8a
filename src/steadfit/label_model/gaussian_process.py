"""What the answers say of the rows that resemble the checked ones, such as all that one rule or prompt got wrong.

It is a Gaussian process on the answers' indicators. Its kernel sums three: the likeness of two rows' features, that of
their given labels and scores, and the product of both. The marginal likelihood weighs them, and it does not care how
the checked rows were picked, as long as that was from their inputs and from earlier answers.
"""

import itertools
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg, sparse
from scipy.special import softmax

from steadfit.label_model import priors
from steadfit.label_model.beliefs import Beliefs, chunks

NOISE, TRUST = priors.PROCESS["noise"][0], np.array(priors.PROCESS["trust"])
WEIGHTS = np.array(list(itertools.product(*(priors.PROCESS[part] for part in ("features", "labels", "both")))))
MOST_WEIGHING = 300  # checks that the weights are judged on

Rows = np.ndarray | slice


@dataclass(frozen=True)
class Kernel:
    beliefs: Beliefs
    given: np.ndarray
    directions: np.ndarray | None  # of the rows' features
    weights: np.ndarray = field(default_factory=lambda: np.array([1, 0.3, 1]))

    def __call__(self, rows: Rows, others: np.ndarray) -> np.ndarray:
        first, second, both = (float(weight) for weight in self.weights)
        features, labels = self.parts(rows, others)
        return features * (first + both * labels) + second * (4 * labels + 1)

    def parts(self, rows: Rows, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the likeness of the features, and that of the labels and scores. A row's own is 1."""
        labels = self._traits[rows] @ self._traits[others].T.toarray()
        return (0 * labels if self.directions is None else self.directions[rows] @ self.directions[others].T), labels

    def weighted(self, weights: np.ndarray) -> Self:
        kernel = replace(self, weights=weights)
        vars(kernel)["_traits"] = self._traits
        return kernel

    @cached_property
    def _traits(self) -> sparse.csr_matrix:
        beliefs, (count, width) = self.beliefs, self.beliefs.classes.shape
        columns = np.column_stack([beliefs.classes, beliefs.num_classes + 1 + self.given])
        values = np.sqrt(np.column_stack([beliefs.prior, np.ones(count, np.float32)]) / 2)
        starts = np.arange(count + 1) * (width + 1)
        return sparse.csr_matrix((values.ravel(), columns.ravel(), starts), (count, 2 * beliefs.num_classes + 1))


def expected_answers(kernel: Kernel, positions: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, Kernel]:
    """Returns N×k values, each without its row's own answer, and the kernel as weighed."""
    beliefs, checked = kernel.beliefs, kernel.beliefs[positions]
    even = 1 / beliefs.num_classes
    answers = checked.dense((checked.classes == labels[:, None]).astype(float)) - even
    believed = checked.dense(checked.posterior) - even
    kernel, trust = _weighed(kernel, *(each[-MOST_WEIGHING:] for each in (positions, answers, believed)))

    inverse = linalg.inv(kernel(positions, positions) + NOISE * np.eye(len(positions)))
    solved = inverse @ (answers - trust * believed)
    expected = trust * (beliefs.posterior - even)
    for rows in chunks(len(beliefs)):
        expected[rows] += np.take_along_axis(kernel(rows, positions) @ solved.astype("f"), beliefs.classes[rows], 1)
    expected[positions] = np.take_along_axis(answers - solved / inverse.diagonal()[:, None], checked.classes, 1)
    return expected, kernel


def _weighed(kernel: Kernel, positions: np.ndarray, answers: np.ndarray, believed: np.ndarray) -> tuple[Kernel, float]:
    """Returns the posterior means of the weights and of the trust. The classes count as one, as they sum to 1."""
    features, labels = kernel.parts(positions, positions)
    parts, count = np.stack([features, 4 * labels + 1, features * labels]).astype(float), len(positions)
    evidence = []
    for weights in WEIGHTS:
        factor = np.linalg.cholesky(np.tensordot(weights, parts, 1) + NOISE * np.eye(count))
        a, b = (linalg.solve_triangular(factor, each, lower=True, check_finite=False) for each in (answers, believed))
        error = (a * a).sum() - 2 * TRUST * (a * b).sum() + TRUST**2 * (b * b).sum()
        evidence.append(-count / 2 * np.log(error.clip(0) + 1e-3) - np.log(factor.diagonal()).sum())
    shares = softmax(evidence)
    return kernel.weighted(shares.sum(1) @ WEIGHTS), float(shares.sum(0) @ TRUST)
