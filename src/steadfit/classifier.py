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
    """A scikit-learn classifier that resists wrong labels, and says which labels those are.

    Parameters
    ----------
    method
        `"auto"`, or a training method that `steadfit methods` lists.
    model
        `"auto"`, a model's name, `"timm:NAME"`, `"hf:NAME"`, a PyTorch module or a scikit-learn classifier. Your own
        model is copied, and the copy is trained.
    optimizer
        `"sgd"`, `"adamw"` or `"cdr"`, for networks. The default is the model's usual one.
    effort
        How much time to spend: `"quick"`, `"standard"` or `"best"`.
    pretrained
        Whether a pretrained encoder may be downloaded for texts and images.
    noise_rate
        The share of wrong labels, if you know it.
    epochs
        The passes over the data when a network is trained. The default is the model's usual number.
    class_weight
        `"balanced"`, or a dict from class to weight. It weights the true classes, not the given labels.
    settings
        Any other settings, by the names that `--set` takes.
    device
        A PyTorch device, such as `"cpu"`. The default is a GPU if there is one.
    random_state
        The seed. None means 0, so a fit is repeatable by default.
    verbose
        Whether to print the plan and the progress.

    Attributes
    ----------
    classes_ : ndarray
        The classes, in the order of `predict_proba`'s columns.
    audit_ : DataFrame
        A line for each training row, in order and under the index of `X`. It has the columns of labels.csv, such as
        `given`, `suggested`, `p_wrong`, `flagged` and `reason`.
    verdict_ : str
        `"unverified"`, `"contradicted"`, or `"verified"` once 30 random rows are checked.
    noise_rate_ : float
        The share of wrong labels, as given or estimated. It is NaN if the inputs say nothing about the labels.
    noise_range_ : tuple
        The lowest and highest plausible noise rate. Until random rows are checked, it misses consistent mistakes.
    slices_ : DataFrame
        All sources, and the categories and periods whose labels are odd, with the worst first.
    transition_ : ndarray
        Entry `[i, j]` is the probability that a row of true class i was labelled j.
    annotators_ : DataFrame
        After a fit on votes, each annotator's number of votes, accuracy and commonest confusion.
    checked_ : DataFrame
        The reviewers' answers so far, as in checked.csv.
    history_ : DataFrame
        A line for each epoch of training.
    module_ : Module
        If you passed a PyTorch module, its trained copy.
    estimator_ : estimator
        If you passed a scikit-learn classifier, a copy that is fitted to the corrected labels. It makes the
        predictions.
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
        """Returns the predicted class of each row."""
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
        """Returns each row's probability of each true class, in the order of `classes_`."""
        if hasattr(self, "estimator_"):
            probabilities = self.estimator_.predict_proba(inputs_alone(X, self._fitted.predictor.schema))
            return in_class_order(self.estimator_, probabilities, self.classes_, 0)
        examples = self._examples(X)
        with narrated(self.verbose):
            return self._fitted.predictor.probabilities(examples, Ranks.alone(self.device))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Returns the accuracy on the rows that have a label. Types need not match: the label 1 is the class "1"."""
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
