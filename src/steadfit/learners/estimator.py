"""The user's own scikit-learn classifier. It sees X as the user gave it, and the labels as they were written."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from steadfit.data.batches import Inputs
from steadfit.data.labels import match_labels
from steadfit.data.scores import Scores, Targets
from steadfit.errors import InputError
from steadfit.learners.learner import CrossFit, gathered, training_rows


@dataclass(frozen=True)
class OwnEstimator:
    estimator: Any
    X: Any
    rows: np.ndarray  # of X, for each example
    classes: np.ndarray
    seed: int

    def cross_fit(self, features: Inputs, targets: Targets, folds: np.ndarray, include: np.ndarray) -> CrossFit:
        """Its scores alone are kept."""
        labels, parts = targets.likeliest, []
        for fold, rows in enumerate(training_rows(targets, folds)):
            held = np.flatnonzero(folds == fold)
            logits = np.zeros((len(held), len(self.classes)))
            if len(np.unique(labels[rows])) > 1:
                with warnings.catch_warnings(action="ignore"):  # the final fit will give the same ones
                    fitted = self.fitted(rows, labels[rows], targets.weights[rows])
                    logits = logits_of(fitted, self._rows(held), self.classes)
            parts.append(Scores.top(torch.tensor(logits).float(), torch.tensor(include[held])))
        return CrossFit(type(self.estimator).__name__, [], [], gathered(parts, folds))

    def fitted_to(
        self, posterior: Targets, given: np.ndarray, is_corrected: np.ndarray, class_weights: np.ndarray
    ) -> Any:
        """The corrected rows get their likeliest class. If it takes weights, they count partly as their given one too.

        Otherwise it would never see a right label that looks wrong, and be too sure of itself.
        """
        rows = np.flatnonzero(posterior.weights)
        labels, weights = np.where(is_corrected, posterior.likeliest, given)[rows], posterior.weights[rows]
        if self._weight_parameter:
            is_given = posterior.classes == torch.tensor(given)[:, None]
            p_given = (posterior.probabilities * is_given).sum(1).numpy()[rows]
            p_other, other = posterior.probabilities.masked_fill(is_given, -1).max(1)
            both = np.flatnonzero(is_corrected[rows] & (p_given > 0.01) & (p_given < 0.99))
            share = p_given[both] / (p_given[both] + p_other.numpy()[rows[both]])
            labels[both] = posterior.classes.gather(1, other[:, None])[:, 0].numpy()[rows[both]]
            weights = np.r_[weights, weights[both] * share]
            weights[both] *= 1 - share
            rows, labels = np.r_[rows, rows[both]], np.r_[labels, given[rows[both]]]
        return self.fitted(rows, labels, weights * class_weights[labels])

    def fitted(self, rows: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Any:
        from sklearn.base import clone

        estimator = clone(self.estimator)
        unseeded = [
            name for name, value in estimator.get_params().items() if name.endswith("random_state") and value is None
        ]
        estimator.set_params(**dict.fromkeys(unseeded, self.seed % 2**31))
        if (is_weighted := bool((weights != 1).any())) and not self._weight_parameter:
            raise InputError(f"{type(estimator).__name__}.fit takes no sample_weight; leave the weights out.")
        extra = {self._weight_parameter: weights} if is_weighted else {}
        return estimator.fit(self._rows(rows), self.classes[labels], **extra)

    def _rows(self, positions: np.ndarray) -> Any:
        from sklearn.utils import _safe_indexing

        return _safe_indexing(self.X, self.rows[positions])

    @property
    def _weight_parameter(self) -> str:
        from sklearn.pipeline import Pipeline
        from sklearn.utils.validation import has_fit_parameter

        final, prefix = self.estimator, ""
        while isinstance(final, Pipeline):
            prefix, final = f"{prefix}{final.steps[-1][0]}__", final.steps[-1][1]
        return f"{prefix}sample_weight" if has_fit_parameter(final, "sample_weight") else ""


def logits_of(fitted: Any, X: Any, classes: np.ndarray) -> np.ndarray:
    if hasattr(fitted, "predict_proba"):
        return np.log(in_class_order(fitted, fitted.predict_proba(X), classes, 0) + 1e-3 / len(classes))
    if not hasattr(fitted, "decision_function"):
        return np.eye(len(classes))[match_labels(np.asarray(fitted.predict(X)), classes)[0]]
    margins = fitted.decision_function(X)
    margins = np.column_stack([-margins, margins]) if margins.ndim == 1 else margins
    return in_class_order(fitted, margins, classes, margins.min())


def in_class_order(fitted: Any, columns: np.ndarray, classes: np.ndarray, absent: float) -> np.ndarray:
    """From an estimator's order, with `absent` for the classes that it never saw."""
    ordered = np.full((len(columns), len(classes)), absent, np.float64)
    ordered[:, match_labels(np.asarray(fitted.classes_), classes)[0]] = columns
    return ordered
