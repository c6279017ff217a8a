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

from steadfit.models.catalogue import Architecture, build
from steadfit.models.kernel import Similarities
from steadfit.models.network import Network
from steadfit.noise.shortlist import WIDTH, Shortlist, candidates

CHUNK = 2048
TUNING_ROWS, TUNING_CENTRES = 5000, 700
BANDWIDTHS = (0.0, 1.0, 3.0)  # gamma times the mean squared distance between rows; 0 is a linear model
JUDGED_ROWS = 10_000  # held-out rows that suffice to compare two penalties


@dataclass(frozen=True)
class Probed:
    network: Network
    architecture: Architecture
    shortlist: Shortlist  # out of fold


def probe(matrix: Any, labels: np.ndarray, num_classes: int, folds: np.ndarray, centres: int, seed: int) -> Probed:
    """`matrix` is dense or CSR. `centres` bounds the number of rows that the kernel is expanded around."""
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(labels >= 0))

    def ridge(bandwidth: float, rows: np.ndarray, count: int) -> _Ridge:
        return _Ridge(
            _basis(matrix[np.sort(rows[:count])], bandwidth), matrix, labels, num_classes, folds, np.sort(rows)
        )

    if sparse.issparse(matrix) or matrix.shape[1] > 2048:
        return ridge(0.0, shuffled, centres).probed()
    trial_centres = min(centres, TUNING_CENTRES)
    bandwidth = min(BANDWIDTHS, key=lambda bandwidth: ridge(bandwidth, shuffled[:TUNING_ROWS], trial_centres).error)
    if len(shuffled) > TUNING_ROWS and num_classes < centres / 8:
        bandwidth = bandwidth or 1.0  # the rows beyond the trial can support more than a straight line
    return ridge(bandwidth, shuffled, centres).probed()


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


class _Ridge:
    """Regression of one-hot labels on a basis, with the penalty that has the least held-out squared error."""

    def __init__(
        self, basis: _Basis, matrix: Any, labels: np.ndarray, num_classes: int, folds: np.ndarray, rows: np.ndarray
    ) -> None:
        self.basis, self.matrix, self.labels, self.num_classes, self.folds = basis, matrix, labels, num_classes, folds
        # Centred columns keep float32 products accurate.
        self.mean = basis.expand(matrix[rows[:: math.ceil(len(rows) / CHUNK)]]).mean(0)
        self.shares = torch.tensor(np.bincount(labels[rows], minlength=num_classes) / len(rows))
        self.by_fold = [self.normal_equations(rows[folds[rows] == fold]) for fold in range(folds.max() + 1)]
        self.gram, self.moment = (
            sum(part.double() for part in parts) + torch.zeros(1) for parts in zip(*self.by_fold, strict=True)
        )
        self.judges = self.by_fold[: math.ceil(len(self.by_fold) * min(1, JUDGED_ROWS / len(rows)))]

        # Downhill in steps of two, from the variance of a row in the kernel's space.
        unit = max(
            float((torch.cholesky_inverse(torch.linalg.cholesky(basis.norm)) * self.gram).sum()) / len(rows), 1e-9
        )
        error = cache(lambda power: self.held_out_error(unit * 2.0**power))
        power = 1
        for direction in (1, -1):
            while -8 < power + direction < 12 and error(power + direction) < error(power):
                power += direction
        self.penalty, self.error = unit * 2.0**power, error(power)

    def columns(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Tensor]]:
        for start in range(0, len(rows), CHUNK):
            chunk = rows[start : start + CHUNK]
            yield chunk, self.basis.expand(self.matrix[chunk]).sub_(self.mean)

    def normal_equations(self, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        gram, sums = torch.zeros(len(self.mean), len(self.mean)), torch.zeros(self.num_classes, len(self.mean))
        for chunk, columns in self.columns(rows):
            gram.addmm_(columns.T, columns)
            sums.index_add_(0, torch.tensor(self.labels[chunk]), columns)
        return gram, (sums - self.shares[:, None].float() * sums.sum(0)).T

    def weights(self, penalty: float, without: tuple[Tensor | int, Tensor | int] = (0, 0)) -> Tensor:
        system = torch.add(self.gram, self.basis.norm, alpha=penalty).sub_(without[0])
        factor, failed = torch.linalg.cholesky_ex(system)
        # Rounding can make the system indefinite when the penalty is tiny.
        return (
            self.weights(4 * penalty, without)
            if failed
            else torch.cholesky_solve(self.moment - without[1], factor).float()
        )

    def held_out_error(self, penalty: float) -> float:
        """Less the error of predicting the class shares."""
        error = 0.0
        for gram, moment in self.judges:
            weights = self.weights(penalty, without=(gram, moment))
            error += float((weights * (gram @ weights - 2 * moment)).sum())
        return error

    def probed(self) -> Probed:
        labels, shares = torch.tensor(self.labels), self.shares.float()
        classes = torch.empty(len(labels), min(WIDTH, self.num_classes), dtype=torch.int64)
        scores = torch.empty(classes.shape)
        for fold, sums in enumerate(self.by_fold):
            weights = self.weights(self.penalty, without=sums)
            for chunk, columns in self.columns(np.flatnonzero(self.folds == fold)):
                logits = torch.addmm(shares, columns, weights)
                classes[chunk] = shortlisted = candidates(logits, labels[chunk])
                scores[chunk] = logits.gather(1, shortlisted)

        weights = self.weights(self.penalty)
        architecture = self.basis.architecture | {"classes": self.num_classes}
        network = build(architecture)
        head = {"head.weight": self.basis.to_head(weights).T, "head.bias": shares - self.mean @ weights}
        network.load_state_dict(self.basis.state | head)
        return Probed(network, architecture, Shortlist(labels, classes, scores[:, :, None], self.num_classes))
