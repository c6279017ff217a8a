"""The estimator for numbers."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from steadfit.errors import InputError
from steadfit.estimator import Estimator, inputs_alone
from steadfit.models.links import LEVEL
from steadfit.pipeline.outputs.numbers import link_of
from steadfit.progress import narrated
from steadfit.ranks import Ranks


class Regressor(RegressorMixin, Estimator):
    """A regressor that resists wrong target values, and says which values those are.

    `y` holds a number for each row, or None or NaN where the number is unknown.

    It has the methods, parameters and attributes of `Classifier`, except for `optimizer`, `epochs`, `class_weight`,
    `descriptions`, `classes_` and `predict_proba`. Only what differs is listed here.

    Parameters
    ----------
    method
        It must be `"auto"`.
    model
        `"auto"`, an encoder (`"hf:NAME"` or `"timm:NAME"`), or a scikit-learn regressor, of which a copy is trained.

    Attributes
    ----------
    audit_ : DataFrame
        Its column `suggested` is the expected value, and `low` and `high` are the ends of its 90% interval.
    transition_ : ndarray
        The share of the values that are right, followed by that of each kind of mistake.
    """

    _target = "number"

    def __init__(
        self,
        method: str = "auto",
        model: Any = "auto",
        *,
        effort: str = "standard",
        pretrained: bool = True,
        noise_rate: float | None = None,
        settings: Mapping[str, Any] | None = None,
        device: str | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ) -> None:
        self.method = method
        self.model = model
        self.effort = effort
        self.pretrained = pretrained
        self.noise_rate = noise_rate
        self.settings = settings
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def predict(self, X: Any) -> np.ndarray:
        """Returns the expected true value of each row."""
        check_is_fitted(self)
        if hasattr(self, "estimator_"):
            return np.ravel(self.estimator_.predict(inputs_alone(X, self._fitted.predictor.schema)))
        return self._outputs(X)[:, 0]

    def predict_interval(self, X: Any, level: float = LEVEL) -> np.ndarray:
        """Returns N×2: the ends of an interval that holds each row's true value with the probability `level`."""
        if not (isinstance(level, numbers.Real) and 0 < level < 1):
            raise InputError(f"level is {level!r}; pass a probability between 0 and 1, such as 0.9.")
        return self._outputs(X, float(level))[:, 1:]

    def _outputs(self, X: Any, level: float = LEVEL) -> np.ndarray:
        check_is_fitted(self)
        predictor, link = self._fitted.predictor, link_of(self._fitted.predictor)
        if hasattr(self, "estimator_"):
            standard = link.scale.standard(torch.tensor(self.predict(X)).double())
            return link.values(torch.stack([standard, torch.ones_like(standard)], 1), level).numpy()
        with narrated(self.verbose):
            outputs = predictor.scan(self._examples(X), Ranks.alone(self.device), lambda each: each)
        return link.values(outputs.double(), level).numpy()

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Returns R² on the rows that have a value."""
        labels, weights = self._scored(X, y, sample_weight)
        return float(r2_score(np.nan_to_num(labels.astype(np.float64)), self.predict(X), sample_weight=weights))
