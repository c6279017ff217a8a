"""Kernel ridge regression on frozen features, cross-validated in closed form.

Least squares cannot chase single wrong labels as cross-entropy does, needs no epochs, and gives every fold's model
for the price of one pass: a fold's normal equations are the total's, less its own rows'.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from steadfit.auto.members import Targets
from steadfit.models.catalogue import Architecture, build
from steadfit.models.kernel import Similarities
from steadfit.models.network import Network
from steadfit.noise.shortlist import WIDTH, Shortlist, candidates

CHUNK = 2048
TUNING_ROWS, TUNING_CENTRES = 5000, 700
BANDWIDTHS = (0.0, 1.0, 3.0)  # gamma times the mean squared distance between rows; 0 is a linear model
# Held-out rows that suffice to compare two penalties; and folds, where each fold's system is dear to solve.
JUDGED_ROWS, JUDGED_FOLDS, DEAR_COLUMNS = 10_000, 3, 1200


def tuned_ridge(matrix: Any, labels: np.ndarray, classes: int, folds: np.ndarray, centres: int, seed: int) -> "Ridge":
    """`matrix` is dense or CSR. `centres` bounds the number of rows that the kernel is expanded around."""
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(labels >= 0))

    def ridge(bandwidth: float, rows: np.ndarray, count: int) -> Ridge:
        return Ridge(_basis(matrix[np.sort(rows[:count])], bandwidth), matrix, labels, classes, folds, np.sort(rows))

    if sparse.issparse(matrix) or matrix.shape[1] > 2048:
        return ridge(0.0, shuffled, centres)
    trial_rows, trial_centres = shuffled[: min(TUNING_ROWS, 6 * centres)], min(centres // 2, TUNING_CENTRES)
    bandwidth = min(BANDWIDTHS, key=lambda bandwidth: ridge(bandwidth, trial_rows, trial_centres).error)
    if len(shuffled) > len(trial_rows):
        # The rows beyond the trial can support more than a straight line, unless each class gets few of the centres.
        bandwidth = (bandwidth or 1.0) if classes < centres else 0.0
    return ridge(bandwidth, shuffled, centres)


@dataclass(frozen=True)
class _Basis:
    """`expand` makes columns of rows. Weights w on the columns make a function of squared norm wᵀ·norm·w."""

    expand: Callable[[Any], Tensor]
    norm: Tensor
    architecture: Architecture
    state: dict[str, Tensor] = field(default_factory=dict)
    to_head: Callable[[Tensor], Tensor] = lambda weights: weights


def _dense(rows: Any) -> Tensor:
    return torch.tensor(rows.toarray() if sparse.issparse(rows) else rows, dtype=torch.float32)


def _definite(similarities: Tensor) -> Tensor:
    jitter = 1e-3 * max(float(similarities.diagonal().mean()), 1e-9)
    return similarities.double() + jitter * torch.eye(len(similarities))


def _basis(centres: Any, bandwidth: float) -> _Basis:
    count, width = centres.shape
    linear = {"family": "linear", "shape": [width]}
    if not bandwidth and width <= max(count, 1024):
        return _Basis(_dense, torch.eye(width).double(), linear)
    if not bandwidth:  # more columns than rows: work in the span of the rows
        transposed = centres.T.tocsr() if sparse.issparse(centres) else centres.T

        def expand(rows: Any) -> Tensor:
            return _dense(rows @ transposed)

        return _Basis(expand, _definite(expand(centres)), linear, to_head=lambda w: _dense(transposed @ w.numpy()))
    distance = max(2 * float(_dense(centres).var(0, correction=0).sum()), 1e-6)
    similarities = Similarities(width, count, bandwidth / distance)
    similarities.centres.copy_(_dense(centres))
    norm = torch.block_diag(
        4 * distance * torch.eye(width).double(), _definite(similarities(similarities.centres)[:, width:])
    )
    architecture = {"family": "kernel", "shape": [width], "centres": count, "gamma": similarities.gamma}
    return _Basis(lambda rows: similarities(_dense(rows)), norm, architecture, {"body.centres": similarities.centres})


class Ridge:
    """Regression of class probabilities on a basis, with the penalty that has the least held-out squared error."""

    def __init__(
        self, basis: _Basis, matrix: Any, labels: np.ndarray, classes: int, folds: np.ndarray, rows: np.ndarray
    ) -> None:
        """It starts out aimed at the given labels of `rows`."""
        self.basis, self.matrix, self.labels, self.classes, self.folds = basis, matrix, labels, classes, folds
        self.rows, self.rows_by_fold = rows, [rows[folds[rows] == fold] for fold in range(folds.max() + 1)]
        # Centred columns keep float32 products accurate.
        self.mean = basis.expand(matrix[rows[:: math.ceil(len(rows) / CHUNK)]]).mean(0)
        self.grams = [self._gram(own) for own in self.rows_by_fold]
        self.gram = sum((gram.double() for gram in self.grams), torch.zeros(1))
        # Penalties are counted from the variance of a row in the kernel's space.
        spread = (torch.cholesky_inverse(torch.linalg.cholesky(basis.norm)) * self.gram).sum()
        self.unit, self.power = max(float(spread) / len(rows), 1e-9), 1
        self.aim_at(Targets.hard(labels))

    def aim_at(self, targets: Targets) -> None:
        classes, probabilities = targets.classes[self.rows].flatten(), targets.probabilities[self.rows].flatten()
        self.shares = torch.zeros(self.classes).index_add_(0, classes, probabilities) / len(self.rows)
        self.variance = float(probabilities.square().sum() / len(self.rows) - self.shares.square().sum())
        self.moments = [self._moment(own, targets) for own in self.rows_by_fold]
        self.moment = sum((moment.double() for moment in self.moments), torch.zeros(1))

        error = cache(self._held_out_error)
        for direction in (-1, 1):  # downhill, in steps of two
            while -8 < self.power + direction < 12 and error(self.power + direction) < error(self.power):
                self.power += direction
        self.error = error(self.power)

    def loss(self) -> float:
        """The held-out squared error of a row."""
        return self.variance + self.error

    def shortlist(self) -> Shortlist:
        """Each row's scores come from the other folds."""
        labels = torch.tensor(self.labels)
        classes = torch.empty(len(labels), min(WIDTH, self.classes), dtype=torch.int64)
        scores = torch.empty(classes.shape)
        for fold in range(len(self.grams)):
            weights = self._weights(self.power, without=fold)
            for chunk, columns in self._columns(np.flatnonzero(self.folds == fold)):
                logits = torch.addmm(self.shares, columns, weights)
                classes[chunk] = shortlisted = candidates(logits, labels[chunk])
                scores[chunk] = logits.gather(1, shortlisted)
        return Shortlist(labels, classes, scores[:, :, None], self.classes)

    def network(self) -> tuple[Network, Architecture]:
        """Fitted to all folds."""
        weights, architecture = self._weights(self.power), self.basis.architecture | {"classes": self.classes}
        network = build(architecture)
        head = {"head.weight": self.basis.to_head(weights).T, "head.bias": self.shares - self.mean @ weights}
        network.load_state_dict(self.basis.state | head)
        return network, architecture

    def _columns(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Tensor]]:
        for start in range(0, len(rows), CHUNK):
            chunk = rows[start : start + CHUNK]
            yield chunk, self.basis.expand(self.matrix[chunk]).sub_(self.mean)

    def _gram(self, rows: np.ndarray) -> Tensor:
        gram = torch.zeros(len(self.mean), len(self.mean))
        for _, columns in self._columns(rows):
            gram.addmm_(columns.T, columns)
        return gram

    def _moment(self, rows: np.ndarray, targets: Targets) -> Tensor:
        moment = torch.zeros(self.classes, len(self.mean))
        for chunk, columns in self._columns(rows):
            moment.addmm_(targets.dense(chunk, self.classes).sub_(self.shares).T, columns)
        return moment.T

    def _weights(self, power: int, without: int | None = None) -> Tensor:
        system, moment = torch.add(self.gram, self.basis.norm, alpha=self.unit * 2.0**power), self.moment
        if without is not None:
            system, moment = system.sub_(self.grams[without]), moment - self.moments[without]
        factor, failed = torch.linalg.cholesky_ex(system)
        # Rounding can make the system indefinite when the penalty is tiny.
        return self._weights(power + 2, without) if failed else torch.cholesky_solve(moment, factor).float()

    def _held_out_error(self, power: int) -> float:
        """For each row, less the error of predicting the class shares."""
        error, rows = 0.0, 0
        for fold, own in enumerate(self.rows_by_fold[: JUDGED_FOLDS if len(self.mean) > DEAR_COLUMNS else None]):
            if rows < JUDGED_ROWS:
                weights = self._weights(power, without=fold)
                error += float((weights * (self.grams[fold] @ weights - 2 * self.moments[fold])).sum())
                rows += len(own)
        return error / rows
