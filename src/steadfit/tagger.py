"""The estimator for tags."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from steadfit.auditing import own_index
from steadfit.data.cells import cell_text, object_array
from steadfit.data.tag_sets import matrix_of, split, texts_of
from steadfit.estimator import Estimator, inputs_alone
from steadfit.io.spellings.tags import COLUMNS, FRAME, LISTS, MATRIX, SINGLE, SPARSE
from steadfit.pipeline.outputs.tags import TagOutputs, threshold_of
from steadfit.progress import narrated
from steadfit.ranks import Ranks


class MultiLabelClassifier(ClassifierMixin, Estimator):
    """A classifier for any number of tags on each row. It resists missed and wrongly added tags, and lists them.

    `y` holds a list of tags for each row, or a text that joins them, or it is a 0/1 matrix or DataFrame. `[]` is a row
    without tags, and None is a row without a label. `predict` answers in the same form as `y`.

    It has the methods, parameters and attributes of `Classifier`, except for `optimizer`, `epochs`, `class_weight` and
    `descriptions`. Only what differs is listed here.

    Parameters
    ----------
    method
        It must be `"auto"`.
    model
        `"auto"`, an encoder (`"hf:NAME"` or `"timm:NAME"`), or a scikit-learn classifier, of which a copy is trained.
    noise_rate
        The share of the rows that have a wrong or a missing tag, if you know it.
    empty
        What an empty text or NaN means among joined tags: `"no-tags"` or `"no-label"`.

    Attributes
    ----------
    classes_ : ndarray
        The tags, in the order of `predict_proba`'s columns.
    audit_ : DataFrame
        Its column `suggested` is the given list of tags, with the flagged ones added or removed.
    transition_ : ndarray
        A 2×2 table for each tag. Entry `[k, i, j]` is the probability that tag k is given (j = 1) or left out (j = 0),
        on a row where it truly applies (i = 1) or does not (i = 0).
    """

    _target = "tags"

    def __init__(
        self,
        method: str = "auto",
        model: Any = "auto",
        *,
        effort: str = "standard",
        pretrained: bool = True,
        noise_rate: float | None = None,
        empty: str | None = None,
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
        self.empty = empty
        self.settings = settings
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def predict(self, X: Any) -> Any:
        """Returns the predicted tags of each row, in the form that `y` had."""
        marks, spelling = self._marks(X), self._spelling
        if spelling.form == SINGLE:
            return self.classes_[marks.indices]
        if spelling.form == SPARSE:
            return marks
        if spelling.form == MATRIX:
            return marks.toarray()
        if spelling.form in (FRAME, COLUMNS):
            return pd.DataFrame(marks.toarray(), own_index(X), self.classes_)
        lists = spelling.for_python(pd.Series(texts_of(marks, self.classes_), dtype=object)).tolist()
        return (
            lists
            if spelling.form == LISTS
            else object_array(spelling.form.join(map(cell_text, each)) for each in lists)
        )

    def _marks(self, X: Any) -> sparse.csr_matrix:
        check_is_fitted(self)
        if self._spelling.form == SINGLE:
            return sparse.identity(len(self.classes_), np.int64, "csr")[self._outputs(X).argmax(1)]
        if hasattr(self, "estimator_"):
            marks = self.estimator_.predict(inputs_alone(X, self._fitted.predictor.schema))
        else:
            with narrated(self.verbose):
                marks = TagOutputs().marks(self._fitted.predictor, self._examples(X), Ranks.alone(self.device))
        return sparse.csr_matrix(marks, dtype=np.int64)

    @available_if(lambda self: hasattr(self.model, "predict_proba") or not hasattr(self.model, "get_params"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Returns the probability of each tag. They add up to 1 only if `y` was a single tag for each row."""
        check_is_fitted(self)
        chances = self._outputs(X)
        return chances / chances.sum(1, keepdims=True).clip(1e-300) if self._spelling.form == SINGLE else chances

    def _outputs(self, X: Any) -> np.ndarray:
        if not hasattr(self, "estimator_"):
            return super()._outputs(X)
        own, inputs = self.estimator_, inputs_alone(X, self._fitted.predictor.schema)
        chances = own.predict_proba(inputs) if hasattr(own, "predict_proba") else own.predict(inputs)
        if isinstance(chances, list):  # as a forest gives them: for each tag, of the values that it has seen
            chances = np.column_stack([each @ seen for each, seen in zip(chances, own.classes_, strict=True)])
        return np.asarray(chances, np.float64)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Returns the micro-averaged F1 score on the rows that have a label."""
        labels, weights = self._scored(X, y, sample_weight)
        marks, given = self._marks(X), [len(split(text)) if isinstance(text, str) else 0 for text in labels]
        hits, predicted = (np.ravel(each.sum(1)) for each in (marks.multiply(matrix_of(labels, self.classes_)), marks))
        return float(2 * weights @ hits / max(weights @ (predicted + given), 1e-300))

    @property
    def threshold_(self) -> float:
        """The probability from which a tag is predicted. It is chosen for the best micro F1 on the true tags."""
        return threshold_of(self._fitted.predictor)

    @property
    def p_wrong_by_tag_(self) -> pd.DataFrame:
        """For each training row and tag, the probability that giving the tag, or leaving it out, was wrong.

        The table is computed on each access, because it may be large.
        """
        beliefs, session = self._fitted.beliefs, self._session
        assert beliefs
        if len(session.checks()) and session.has_training_rows:
            beliefs = replace(
                beliefs, classes=(state := session.state()).checked.beliefs.classes, posterior=state.checked.posterior
            )
        table, checks = self._fitted.audit.table, session.checks()
        given, truths = matrix_of(table["given"].to_numpy(object), self.classes_), beliefs.widened()
        chances = truths.dense(truths.posterior)
        chances[checks.positions] = matrix_of(checks.said.astype(object), self.classes_).toarray()
        marked = given.nonzero()
        chances[marked] = 1 - chances[marked]
        chances[table["given"].isna().to_numpy()] = 0
        return pd.DataFrame(chances, self.audit_.index, self.classes_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        assert tags.classifier_tags
        tags.classifier_tags.multi_label = True
        return tags
