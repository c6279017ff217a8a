"""A first look at every slice, by a linear regression that leaves it out. That costs one small system a slice."""

from dataclasses import replace

import numpy as np
import torch
from scipy import sparse

from steadfit.data.batches import Inputs
from steadfit.data.scores import Scores
from steadfit.label_model.odd_labels import Expected, calibration_of

MOST_ROWS, MOST_COLUMNS, MOST_CALIBRATING = 20_000, 192, 3000
PENALTY = 0.01  # as a share of a feature's mean sum of squares
INTERCEPT = 10.0  # a constant feature, so large that the penalty hardly holds its weight back


class Screen:
    def __init__(self, features: Inputs, labels: np.ndarray, weights: np.ndarray, num_classes: int) -> None:
        self.features, self.labels, self.weights, self.num_classes = features, labels, weights, num_classes
        shuffled = np.random.default_rng(0).permutation(np.flatnonzero(weights))
        sample, self.axes = np.sort(shuffled[:MOST_ROWS]), None
        self.is_sampled = np.isin(np.arange(len(labels)), sample)
        if features.shape[0] > MOST_COLUMNS:
            from sklearn.utils.extmath import randomized_svd

            some = self.features.matrix(np.sort(shuffled[:MOST_CALIBRATING]))
            self.axes = randomized_svd(some, MOST_COLUMNS, n_iter=1, random_state=0)[2].T
        self.gram, self.moment = self._sums(sample)
        self.gram += (1 + PENALTY * self.gram.diagonal()[:-1].mean()) * np.eye(len(self.gram))
        self.calibration = calibration_of(self._left_out(np.sort(shuffled[: min(MOST_CALIBRATING, len(sample) // 3)])))

    def expected(self, rows: np.ndarray) -> Expected:
        """Returns what the other rows expect of these, or of an even share of them if they are many."""
        left_out = self._left_out(rows)
        return replace(left_out, logits=self.calibration.applied(left_out))

    def _left_out(self, rows: np.ndarray) -> Expected:
        gram, moment = self._sums(rows[self.is_sampled[rows]])
        slopes = np.linalg.solve(self.gram - gram, self.moment - moment).astype(np.float32)
        rows = rows[:: -(-len(rows) // MOST_CALIBRATING)]
        scores = Scores.top(torch.tensor(self._columns(rows) @ slopes), torch.tensor(self.labels[rows, None]))
        return Expected.of(scores, self.labels[rows], self.weights[rows])

    def _sums(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        columns, weights = self._columns(rows), self.weights[rows].astype(np.float32)
        labels = sparse.csr_matrix((weights, (self.labels[rows], np.arange(len(rows)))), (self.num_classes, len(rows)))
        return (columns.T @ (columns * weights[:, None])).astype(float), (labels @ columns).T.astype(float)

    def _columns(self, rows: np.ndarray) -> np.ndarray:
        matrix = self.features.matrix(rows) if self.axes is None else self.features.matrix(rows) @ self.axes
        dense = matrix.toarray() if sparse.issparse(matrix) else matrix
        return np.column_stack([dense, np.full(len(rows), INTERCEPT)]).astype(np.float32)
