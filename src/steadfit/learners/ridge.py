"""Kernel ridge regression on frozen features, cross-validated in closed form.

Least squares cannot chase single wrong labels as cross-entropy does, needs no epochs, and gives every fold's model
for the price of one pass: a fold's normal equations are the total's, less its own rows'.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from steadfit.data.batches import Inputs
from steadfit.data.scores import Scores, Targets
from steadfit.learners.learner import CrossFit, gathered
from steadfit.models.basis import Basis, basis_of
from steadfit.models.catalogue import Architecture
from steadfit.models.kernel import SAMPLED_ROWS, draw_centres
from steadfit.models.network import Network

CHUNK = 2048
TUNING_ROWS, TUNING_LANDMARKS = 5000, 700
BANDWIDTHS = (0.0, 1.0, 3.0)
# Held-out rows that suffice to compare two penalties; and folds, where each fold's system is dear to solve.
JUDGED_ROWS, JUDGED_FOLDS, DEAR_COLUMNS = 10_000, 3, 1200
MOST_KEPT_BYTES = 2**29  # of the systems' factors, which serve any targets


@dataclass
class KernelRidge:
    """The kernel is chosen on the first targets. Later ones, for the same features and folds, cost little."""

    landmarks: int  # the most rows that the kernel is expanded around (Nyström)
    seed: int
    bandwidths: tuple[float, ...] = BANDWIDTHS
    solver: "_Solver | None" = None

    def cross_fit(self, features: Inputs, targets: Targets, folds: np.ndarray, include: np.ndarray) -> CrossFit:
        if self.solver is None:
            self.solver = self._tuned(
                features.store.numpy() if isinstance(features.store, Tensor) else features.store, targets, folds
            )
        else:
            self.solver.set_targets(targets)
        solver = self.solver
        network, architecture = solver.network()
        name = "kernel ridge" if architecture["family"] == "kernel" else "ridge"
        history = [{"stage": "ridge", "loss": solver.variance + solver.error}]  # the held-out squared error of a row
        settings = {"centres": self.landmarks, "ridge_penalty": solver.unit * 2.0**solver.power}
        return CrossFit(name, [network], [architecture], history, settings, scores=solver.scores(include))

    def _tuned(self, matrix: Any, targets: Targets, folds: np.ndarray) -> "_Solver":
        shuffled, landmarks = (
            np.random.default_rng(self.seed).permutation(np.flatnonzero(targets.weights)),
            self.landmarks,
        )

        def solver(bandwidth: float, rows: np.ndarray, count: int) -> _Solver:
            landmarks = matrix[np.sort(rows[:count])]
            if bandwidth:
                landmarks = draw_centres(matrix[np.sort(rows[:SAMPLED_ROWS])], len(landmarks), self.seed)
            return _Solver(basis_of(landmarks, bandwidth, len(rows)), matrix, targets, folds, np.sort(rows))

        # With more columns than rows, a kernel adds nothing but cost.
        if (
            sparse.issparse(matrix)
            or matrix.shape[1] > min(2048, max(256, 2 * len(shuffled)))
            or not any(self.bandwidths)
        ):
            return solver(0.0, shuffled, landmarks)
        trial = shuffled[: min(TUNING_ROWS, 6 * landmarks)], min(landmarks // 2, TUNING_LANDMARKS)
        bandwidth = min(self.bandwidths, key=lambda bandwidth: solver(bandwidth, *trial).error)
        if len(shuffled) > len(trial[0]):
            # The rows beyond the trial can support more than a straight line, unless each class gets few landmarks.
            bandwidth = (bandwidth or 1.0) if targets.num_classes < landmarks else 0.0
        return solver(bandwidth, shuffled, landmarks)


class _Solver:
    """Regression of class probabilities on a basis, with the penalty that has the least held-out squared error."""

    def __init__(self, basis: Basis, matrix: Any, targets: Targets, folds: np.ndarray, rows: np.ndarray) -> None:
        self.basis, self.matrix, self.classes, self.folds = basis, matrix, targets.num_classes, folds
        self.rows, self.rows_by_fold = rows, [rows[folds[rows] == fold] for fold in range(folds.max() + 1)]
        self.weights = torch.tensor(targets.weights / targets.weights[rows].mean()).float()[:, None]
        # Centred columns keep float32 products accurate.
        sample = rows[:: math.ceil(len(rows) / CHUNK)]
        self.mean = (basis.expand(matrix[sample]) * self.weights[sample]).sum(0) / self.weights[sample].sum()
        self.grams = [self._gram(own) for own in self.rows_by_fold]
        self.gram = sum((gram.double() for gram in self.grams), torch.zeros(1))
        # Penalties are counted from the variance of a row in the kernel's space.
        spread = (torch.cholesky_inverse(torch.linalg.cholesky(basis.norm)) * self.gram).sum()
        self.unit, self.power = max(float(spread) / len(rows), 1e-9), 1
        self.factors: dict[tuple[int, int | None], Tensor] = {}
        self.set_targets(targets)

    def set_targets(self, targets: Targets) -> None:
        classes, probabilities = targets.classes[self.rows].flatten(), targets.probabilities[self.rows]
        weighted = probabilities * self.weights[self.rows] / len(self.rows)
        self.shares = torch.zeros(self.classes).index_add_(0, classes, weighted.flatten())
        self.variance = float((probabilities * weighted).sum() - self.shares.square().sum())
        self.moments = [self._moment(own, targets) for own in self.rows_by_fold]
        self.moment = sum((moment.double() for moment in self.moments), torch.zeros(1))

        error = cache(self._held_out_error)
        for direction in (-1, 1):  # downhill, in steps of two
            while -8 < self.power + direction < 12 and error(self.power + direction) < error(self.power):
                self.power += direction
        self.error = error(self.power)
        self.factors = {key: factor for key, factor in self.factors.items() if abs(key[0] - self.power) <= 1}

    def scores(self, include: np.ndarray) -> Scores:
        parts = []
        for fold in range(len(self.grams)):
            weights = self._weights(self.power, without=fold)
            for chunk, columns in self._columns(np.flatnonzero(self.folds == fold)):
                parts.append(Scores.top(torch.addmm(self.shares, columns, weights), torch.tensor(include[chunk])))
        return gathered(parts, self.folds)

    def network(self) -> tuple[Network, Architecture]:
        """Returns the model of all folds."""
        weights = self._weights(self.power)
        return self.basis.network(weights, self.shares - self.mean @ weights)

    def _columns(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Tensor]]:
        for start in range(0, len(rows), CHUNK):
            chunk = rows[start : start + CHUNK]
            yield chunk, self.basis.expand(self.matrix[chunk]).sub_(self.mean)

    def _gram(self, rows: np.ndarray) -> Tensor:
        gram = torch.zeros(len(self.mean), len(self.mean))
        for chunk, columns in self._columns(rows):
            gram.addmm_(columns.T, columns * self.weights[chunk])
        return gram

    def _moment(self, rows: np.ndarray, targets: Targets) -> Tensor:
        moment = torch.zeros(self.classes, len(self.mean))
        for chunk, columns in self._columns(rows):
            moment.addmm_(targets.dense(chunk).sub_(self.shares).mul_(self.weights[chunk]).T, columns)
        return moment.T

    def _weights(self, power: int, without: int | None = None) -> Tensor:
        moment = self.moment if without is None else self.moment - self.moments[without]
        factor = self._factor(power, without)
        halfway = torch.linalg.solve_triangular(factor, moment.float(), upper=False)
        return torch.linalg.solve_triangular(factor.T, halfway, upper=True)

    def _factor(self, power: int, without: int | None) -> Tensor:
        """Returns the system's Cholesky factor. Its condition is the root of the system's, so float32 can hold it."""
        if (power, without) in self.factors:
            return self.factors[power, without]
        system = torch.add(self.gram, self.basis.norm, alpha=self.unit * 2.0**power)
        if without is not None:
            system -= self.grams[without]
        factor, failed = torch.linalg.cholesky_ex(system.T)  # the same matrix, in LAPACK's layout
        # Rounding can make the system indefinite when the penalty is tiny.
        factor = self._factor(power + 2, without) if failed else factor.float()
        if (len(self.factors) + 1) * factor.nbytes <= MOST_KEPT_BYTES:
            self.factors[power, without] = factor
        return factor

    def _held_out_error(self, power: int) -> float:
        """For each row, less the error of predicting the class shares."""
        error, rows = 0.0, 0
        for fold, own in enumerate(self.rows_by_fold[: JUDGED_FOLDS if len(self.mean) > DEAR_COLUMNS else None]):
            if rows < JUDGED_ROWS:
                weights = self._weights(power, without=fold)
                error += float((weights * (self.grams[fold] @ weights - 2 * self.moments[fold])).sum())
                rows += len(own)
        return error / rows
