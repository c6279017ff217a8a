"""One fold's booster, under the loss that suits the labels."""

from typing import Any

import numpy as np
from scipy.special import expit, log_expit, softmax


class Grower:
    """Cross-entropy of one class a row. Held-out rows are in its data without a gradient, so LightGBM keeps their
    scores for us. Targets and scores have a line for each output.
    """

    def __init__(
        self, booster: Any, targets: np.ndarray, bias: np.ndarray, weights: np.ndarray, is_held: np.ndarray
    ) -> None:
        self.booster, self.targets, self.bias = booster, targets, bias[:, None].astype(np.float32)
        self.weights, self.held = (weights * ~is_held).astype(np.float32), np.flatnonzero(is_held)
        # Unlike an index, `take` keeps each line in one piece, and a softmax over few lines is then far faster.
        self.held_targets, self.held_weights = targets.take(self.held, 1), weights[self.held]

    @staticmethod
    def start(targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Returns the scores before any tree."""
        return np.log((targets @ weights + 0.5) / weights.sum())

    @staticmethod
    def trees_a_round(outputs: int) -> int:
        return 1 if outputs == 2 else outputs

    @staticmethod
    def parameters(rows: int, columns: int) -> dict[str, Any]:
        return {
            "min_data_in_leaf": int(np.clip(rows // 20, 5, 20)),
            "max_bin": int(np.clip(rows // 16, 63, 255)),
            "feature_fraction": 0.7 if columns > 12 else 1.0,
        }

    def grow(self) -> float:
        """Returns the held-out loss before the new trees."""
        self.booster.update(fobj=lambda raw, _: self._derivatives(raw.T.astype(np.float32)))
        return float(self._loss())

    def _loss(self) -> Any:
        return -(self.held_targets * self.held_weights * np.log(softmax(self.held_scores, 0) + 1e-12)).sum()

    def _derivatives(self, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        classes = len(self.bias)
        if classes == 2:
            self.held_scores = np.array([[-0.5], [0.5]], np.float32) * raw[self.held] + self.bias
            p = expit(raw + (self.bias[1] - self.bias[0]))
            return self.weights * (p - self.targets[1]), self.weights * p * (1 - p)
        self.held_scores, p = raw.take(self.held, 1) + self.bias, softmax(raw + self.bias, 0)
        return (self.weights * (p - self.targets)).T, (classes / (classes - 1) * self.weights * p * (1 - p)).T


class TagGrower(Grower):
    """Cross-entropy of each tag on its own."""

    @staticmethod
    def start(targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.log((targets @ weights + 0.5) / ((1 - targets) @ weights + 0.5))

    @staticmethod
    def trees_a_round(outputs: int) -> int:
        return outputs

    def _loss(self) -> Any:
        return ((1 - self.held_targets) * self.held_scores - log_expit(self.held_scores)).sum(0) @ self.held_weights

    def _derivatives(self, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.held_scores, p = (scores := raw + self.bias)[:, self.held], expit(scores)
        return (self.weights * (p - self.targets)).T, (self.weights * p * (1 - p)).T


class NumberGrower(Grower):
    """Squared error of one number."""

    @staticmethod
    def start(targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return targets @ weights / weights.sum()

    @staticmethod
    def parameters(rows: int, columns: int) -> dict[str, Any]:
        """A number says more of its row than a class does, and so supports finer trees."""
        fraction = 0.7 if columns > 4 else 1.0
        return {"min_data_in_leaf": int(np.clip(rows // 80, 4, 20)), "max_bin": 255, "feature_fraction": fraction}

    def _loss(self) -> Any:
        return (self.held_scores - self.held_targets)[0] ** 2 @ self.held_weights

    def _derivatives(self, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.held_scores = raw[self.held] + self.bias
        return self.weights * (raw + self.bias[0] - self.targets[0]), self.weights
