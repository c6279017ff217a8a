"""The estimator for one class a row."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from steadfit.audit.summary import Audit
from steadfit.data.examples import Examples
from steadfit.data.labels import match_labels
from steadfit.errors import InputError
from steadfit.estimator import Estimator, inputs_alone
from steadfit.learners.estimator import in_class_order, logits_of
from steadfit.pipeline.held_out import audit_by_probabilities
from steadfit.progress import narrated
from steadfit.ranks import Ranks


class Classifier(ClassifierMixin, Estimator):
    """A classifier that does not learn wrong labels, and says which they are.

    Parameters
    ----------
    method : "auto", or a name that `steadfit methods` lists.
    model : "auto", a model's name, "timm:NAME", "hf:NAME", a torch module or a scikit-learn classifier.
        A copy of your own model is trained.
    optimizer : "sgd", "adamw" or "cdr"; by default, the model's usual one.
    effort : "quick", "standard" or "best".
    pretrained : whether a pretrained encoder may be downloaded for texts and images.
    noise_rate : the share of wrong labels, if it is known.
    epochs : by default, the model's usual number.
    class_weight : "balanced", or a dict from class to weight. It weighs the true classes, not the given labels.
    settings : a dict of any other settings, as `--set` takes them.
    device : by default, a GPU if there is one.
    random_state : the seed. None is 0, so that a fit repeats unless you ask otherwise.
    verbose : print the plan and the progress.

    Attributes
    ----------
    classes_ : the classes, in the order of `predict_proba`'s columns.
    audit_ : a DataFrame of row, id, given, suggested, p_suggested, p_wrong, flagged and reason, under X's index.
    verdict_ : "unverified", "contradicted", or "verified" once 30 random rows are checked.
    noise_rate_ : given or estimated; NaN if the inputs say nothing about the labels.
    noise_range_ : (low, high), which holds it. Mistakes that were made consistently may lie above.
    slices_ : a DataFrame of the sites, periods and categories whose labels are odd, and of all sources; worst first.
    transition_ : entry [i, j] is the probability that a row of class i was labelled j.
    annotators_ : after a fit on votes, a DataFrame of each annotator's votes, accuracy and commonest confusion.
    checked_ : the answers so far, as checked.csv holds them.
    history_ : a DataFrame with a line for each epoch.
    module_ : the trained copy of your own module.
    estimator_ : a copy of your own scikit-learn classifier, fitted to the corrected labels. It makes the predictions.
    """

    _target = "class"

    def __init__(
        self,
        method: str = "auto",
        model: Any = "auto",
        *,
        optimizer: str | None = None,
        effort: str = "standard",
        pretrained: bool = True,
        noise_rate: float | None = None,
        epochs: int | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        settings: Mapping[str, Any] | None = None,
        device: str | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ) -> None:
        self.method = method
        self.model = model
        self.optimizer = optimizer
        self.effort = effort
        self.pretrained = pretrained
        self.noise_rate = noise_rate
        self.epochs = epochs
        self.class_weight = class_weight
        self.settings = settings
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.classes_[self._predicted(X)]

    def _predicted(self, X: Any, examples: Examples | None = None) -> np.ndarray:
        if hasattr(self, "estimator_"):
            predicted = self.estimator_.predict(inputs_alone(X, self._fitted.predictor.schema))
            return match_labels(np.asarray(predicted), self.classes_)[0]
        examples = examples or self._examples(X)
        with narrated(self.verbose):
            return self._fitted.predictor.best_classes(examples, Ranks.alone(self.device))[0]

    @available_if(lambda self: hasattr(self.model, "predict_proba") or not hasattr(self.model, "get_params"))
    def predict_proba(self, X: Any) -> np.ndarray:
        if hasattr(self, "estimator_"):
            probabilities = self.estimator_.predict_proba(inputs_alone(X, self._fitted.predictor.schema))
            return in_class_order(self.estimator_, probabilities, self.classes_, 0)
        examples = self._examples(X)
        with narrated(self.verbose):
            return self._fitted.predictor.probabilities(examples, Ranks.alone(self.device))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a label. Labels match their class however they are typed: 1 is "1"."""
        examples = self._examples(X, y)
        if examples.labels is None:
            raise InputError("score needs labels; pass y.")
        labels = match_labels(examples.labels, self.classes_)[0]
        weights = np.ones(len(labels)) if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
        if weights.shape != labels.shape or not weights[labels >= 0].any():
            raise InputError("score needs a row with a label, and one sample_weight for each row if any.")
        return float(np.average(self._predicted(X, examples) == labels, weights=weights * (labels >= 0)))

    def _audit_by_estimator(self, X: Any, examples: Examples, leaks: np.ndarray | None) -> Audit:
        chances = softmax(logits_of(self.estimator_, inputs_alone(X, examples.schema), self.classes_), 1)
        return audit_by_probabilities(examples, self.classes_, [chances], leaks)
