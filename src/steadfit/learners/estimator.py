"""The user's own scikit-learn classifier. It sees X as the user gave it, and the labels as they were written."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from steadfit.data.batches import Inputs
from steadfit.data.labels import match_labels
from steadfit.data.scores import Scores, Targets
from steadfit.data.weights import class_weights
from steadfit.errors import InputError
from steadfit.learners.learner import CrossFit, gathered, training_rows


@dataclass(frozen=True)
class OwnEstimator:
    estimator: Any
    X: Any
    rows: np.ndarray  # of X, for each example
    classes: np.ndarray
    seed: int
    groups: np.ndarray | None = None  # of the examples, which no fold parts
    class_weight: Any = None

    def cross_fit(self, features: Inputs, targets: Targets, folds: np.ndarray, include: np.ndarray) -> CrossFit:
        """Its scores alone are kept."""
        labels, parts = targets.likeliest, []
        for fold, rows in enumerate(training_rows(targets, folds)):
            held = np.flatnonzero(folds == fold)
            logits = np.zeros((len(held), len(self.classes)))
            if len(np.unique(labels[rows])) > 1:
                with warnings.catch_warnings(action="ignore"):  # the final fit will give the same ones
                    fitted = self.fitted(rows, labels[rows], targets.weights[rows])
                    logits = logits_of(fitted, self.inputs(held), self.classes)
            parts.append(Scores.top(torch.tensor(logits).float(), torch.tensor(include[held])))
        return CrossFit(type(self.estimator).__name__, [], [], scores=gathered(parts, folds))

    def fitted_to(self, posterior: Targets, given: np.ndarray, flagged: np.ndarray, checked: np.ndarray) -> Any:
        """Flagged and `checked` rows get their likeliest class; with weights, partly their given one too.

        Otherwise it would never see a right label that looks wrong, and be too sure of itself.
        """
        rows, is_corrected = np.flatnonzero(posterior.weights), flagged.copy()
        is_corrected[checked] = True
        labels, weights = np.where(is_corrected, posterior.likeliest, given)[rows], posterior.weights[rows]
        if weight_parameter(self.estimator) or _routes_weights(self.estimator):
            is_given = posterior.classes == torch.tensor(given)[:, None]
            p_given = (posterior.probabilities * is_given).sum(1).numpy()[rows]
            p_other, other = posterior.probabilities.masked_fill(is_given, -1).max(1)
            both = np.flatnonzero(is_corrected[rows] & (p_given > 0.01) & (p_given < 0.99))
            share = p_given[both] / (p_given[both] + p_other.numpy()[rows[both]])
            labels[both] = posterior.classes.gather(1, other[:, None])[:, 0].numpy()[rows[both]]
            weights = np.r_[weights, weights[both] * share]
            weights[both] *= 1 - share
            rows, labels = np.r_[rows, rows[both]], np.r_[labels, given[rows[both]]]
        return self.fitted(
            rows, labels, weights * class_weights(self.class_weight, self.classes, posterior.counts)[labels]
        )

    def fitted(self, rows: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Any:
        return self.fitted_on(rows, self.classes[labels], weights)

    def fitted_on(self, rows: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Any:
        from sklearn import clone, config_context

        estimator = clone(self.estimator)
        unseeded = [
            name for name, value in estimator.get_params().items() if name.endswith("random_state") and value is None
        ]
        estimator.set_params(**dict.fromkeys(unseeded, self.seed % 2**31))
        X = self.inputs(rows)
        if (weights == 1).all():
            return estimator.fit(X, y)
        if parameter := weight_parameter(estimator):
            # Routing would need a request from every step, which a user who passed no weights has no reason to make.
            with config_context(enable_metadata_routing=False):
                return estimator.fit(X, y, **{parameter: weights})
        if _routes_weights(estimator):
            return estimator.fit(X, y, sample_weight=weights)
        raise InputError(f"{type(estimator).__name__}.fit takes no sample_weight; leave the weights out.")

    def inputs(self, positions: np.ndarray) -> Any:
        from sklearn.utils import _safe_indexing

        return _safe_indexing(self.X, self.rows[positions])


def weight_parameter(estimator: Any) -> str:
    """Returns the argument of `fit` that takes weights to the classifier without metadata routing, or "" if none."""
    from sklearn.base import is_classifier
    from sklearn.ensemble import StackingClassifier, VotingClassifier
    from sklearn.model_selection._search import BaseSearchCV
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    if isinstance(estimator, Pipeline):
        step, final = estimator.steps[-1]
        return (parameter := weight_parameter(final)) and f"{step}__{parameter}"
    if isinstance(estimator, BaseSearchCV):
        # A search may try other classifiers in the last step. One that took no weights would lose by failing.
        grids = getattr(estimator, "param_grid", None) or getattr(estimator, "param_distributions", {})
        choices = [each for grid in ([grids] if isinstance(grids, Mapping) else grids) for each in grid.values()]
        tried = [each for values in choices if isinstance(values, Sequence) for each in values if hasattr(each, "fit")]
        return weight_parameter(estimator.estimator) if _all_take_weights(filter(is_classifier, tried)) else ""
    if isinstance(estimator, VotingClassifier | StackingClassifier):
        parts = [part for _, part in estimator.estimators] + [getattr(estimator, "final_estimator", None)]
        return "sample_weight" if _all_take_weights(part for part in parts if hasattr(part, "fit")) else ""
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else ""


def _all_take_weights(estimators: Iterable[Any]) -> bool:
    return all(weight_parameter(each) == "sample_weight" for each in estimators)


def _routes_weights(estimator: Any) -> bool:
    """Whether the user has turned metadata routing on, and has requested weights for a part of the estimator."""
    from sklearn import get_config
    from sklearn.utils.metadata_routing import get_routing_for_object

    is_on = get_config()["enable_metadata_routing"]
    return is_on and bool(get_routing_for_object(estimator).consumes("fit", ["sample_weight"]))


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
