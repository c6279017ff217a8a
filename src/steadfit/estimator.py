"""What the scikit-learn estimators share: the fit, the audit, the loop of checks, and saving."""

import copy
import numbers
import os
import re
import sys
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted
from torch import nn

from steadfit.audit.summary import Audit
from steadfit.auditing import audit_frame, indexed, own_index
from steadfit.data.examples import Columns, Examples, Schema
from steadfit.data.identity import Identities
from steadfit.data.keys import row_keys
from steadfit.data.labels import class_names
from steadfit.data.weights import row_weights
from steadfit.errors import DataWarning, InputError
from steadfit.io.answers import as_answers
from steadfit.io.arrow_tables import is_foreign_frame, to_pandas
from steadfit.io.class_descriptions import as_descriptions
from steadfit.io.objects import as_examples
from steadfit.io.spellings import Spelling, spelling_for, spelling_of
from steadfit.io.table_files import tidy_names
from steadfit.io.votes import with_votes
from steadfit.learners.estimator import OwnEstimator
from steadfit.models.own import Kept, OwnModule, takes_mask
from steadfit.pipeline.cost import check_memory
from steadfit.pipeline.fit import fit, method_reason
from steadfit.pipeline.held_out import audit_by_model, audit_by_outputs, find_leaks
from steadfit.pipeline.job import prepare
from steadfit.pipeline.mismatch import warn_of_mismatch
from steadfit.pipeline.options import Options
from steadfit.pipeline.outcome import Fitted
from steadfit.pipeline.outputs import OUTPUTS
from steadfit.pipeline.verdict import verdict_of
from steadfit.progress import log, narrated
from steadfit.ranks import Ranks
from steadfit.review.loop import suspects_of
from steadfit.review.progress import Progress, progress_of
from steadfit.review.session import Session, by_row
from steadfit.run import storage
from steadfit.run.export import corrected_labels
from steadfit.run.folder import findings_of
from steadfit.run.source import stored_answers
from steadfit.run.training_rows import stored_audit
from steadfit.training.engine import Runtime

if TYPE_CHECKING:
    from steadfit.review.server import Page


class Estimator(BaseEstimator):
    """The base of Classifier, MultiLabelClassifier and Regressor, which differ in labels and predictions."""

    _target: ClassVar[str]

    # Each estimator's parameters. Those for networks and classes are the Classifier's alone.
    method: str
    model: Any
    settings: Mapping[str, Any] | None
    device: str | None
    random_state: int | np.random.RandomState | None
    verbose: bool

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        votes: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        sources: Any = None,
        descriptions: Any = None,
        checked: Any = None,
        keep: Iterable[str] = (),
    ) -> Self:
        """Trains the model, audits the labels, and returns the estimator.

        Parameters
        ----------
        X
            An array, a sparse matrix, a pandas, polars or Arrow table, texts, images or their paths, or a `Dataset` of
            PyTorch or Hugging Face.
        y
            The labels, with None for a row that has none. It may also be the name of a column of `X`, or hold each
            row's class probabilities.
        votes
            Several annotators' labels, in place of `y`. Pass a DataFrame or a file, either with the columns `row` (or
            `id`), `annotator` and `label`, or with a column for each annotator.
        sample_weight
            How much each row counts. A row of weight 0 is audited, but not learned from.
        groups
            A value for each row. Rows with the same value stay in one cross-validation fold.
        sources
            Who or what made each label, such as a site or a date: the name of a column, or a value for each row.
        descriptions
            For texts, a dict from each class to what it means. It may name classes that no row has yet.
        checked
            Labels that a person has checked, in any form that `learn` takes.
        keep
            The names of columns to use as inputs although they look like ids or copies of the label.
        """
        options = replace(self._options(), descriptions=None if descriptions is None else as_descriptions(descriptions))
        with narrated(self.verbose):
            masked = not isinstance(self.model, nn.Module) or takes_mask(self.model)
            own_module = isinstance(self.model, nn.Module)
            columns = Columns(target=self._target, empty=getattr(self, "empty", None))
            spelling = spelling_for(columns, None)
            y = y if votes is None or isinstance(y, str) else None
            examples = as_examples(
                X,
                y,
                groups=groups,
                sources=sources,
                keep=keep,
                own_module=own_module,
                takes_mask=masked,
                spelling=spelling,
            )
            if votes is not None:
                index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
                examples = with_votes(examples, votes, columns, index=index)
            if sample_weight is not None:
                weights = row_weights(sample_weight, len(examples) + len(examples.skipped), "sample_weight")
                examples = replace(examples, weights=weights[examples.rows])
            answers = None if checked is None else as_answers(by_row(checked, own_index(X, y)), examples.schema)
            job = prepare(examples, options, Runtime(Ranks.alone(self.device), options.seed), answers)
            check_memory(job)
            for line in [
                job.bare_target.described(),
                *job.plan.reasons,
                method_reason(job),
            ] * self.verbose:
                log.info(line)
            own = None
            if options.has_estimator:
                inputs = copy.deepcopy(inputs_alone(X, examples.schema))  # it is fitted again after each `learn`
                own = OwnEstimator(
                    self.model, inputs, examples.rows, job.classes, options.seed, job.groups, options.class_weight
                )
            fitted = job.with_given_arrays(fit(job, own=own))
        index, names = own_index(X, y), None
        if isinstance(X, pd.DataFrame) or is_foreign_frame(X):
            header, aside = to_pandas(X).columns, _no_inputs(examples.schema)
            names = header[[name not in aside for name in tidy_names(header)]].tolist()
        is_named = names is not None and all(isinstance(name, str) for name in names)
        data = replace(fitted.facts.data, columns=names if is_named else [])
        fitted = replace(fitted, facts=replace(fitted.facts, data=data))
        examples = _own_copy(examples)
        kept = stored_answers(None, findings_of(fitted), Identities.of(examples, job.keys))
        if job.answers is not None:
            kept.add(job.answers)
        features = None if job.plan.fine_tuning else job.features  # the predictor may have others
        session = Session(fitted, kept, self.device, index, examples, features, own)
        session.note_changes(None)
        self._begin(session)
        if names is not None or len(getattr(X, "shape", ())) == 2:
            self.n_features_in_ = X.shape[1] if names is None else len(names)
        return self

    def suspects(self) -> pd.DataFrame:
        """Returns the flagged lines of `audit_`, with the most suspect first and a `reason` for each."""
        check_is_fitted(self)
        table = self._fitted.audit.table
        positions = suspects_of(table)[: table["flagged"].sum()]
        return self._shown(table.iloc[positions[~np.isin(positions, self._session.checks().positions)]])

    def queue(self, count: int | None = None, *, random: int = 0, reviewer: str | None = None) -> pd.DataFrame:
        """Returns the next rows to check, under the index of `X`.

        The column `row` is their position in `X`, and `sampled` marks those that were drawn at random.

        Parameters
        ----------
        count
            The number of rows. The default is `random` if you give that, and otherwise 10.
        random
            How many rows at the start of the queue are drawn at random. Thirty make the verdict `"verified"`.
        reviewer
            Who will answer. Each reviewer gets different rows, except for one in ten that measures their agreement.
        """
        check_is_fitted(self)
        random = _row_count("random", random)
        count = (random or 10) if count is None else _row_count("count", count)
        return self._shown(self._session.queue(count, random, reviewer))

    def learn(self, answers: Any, *, reviewer: str | None = None, new_classes: Iterable[Any] = ()) -> Self:
        """Takes in checked labels, and returns the estimator.

        The attributes, the queue and the predictions follow the answers at once, without a new fit.

        Parameters
        ----------
        answers
            A dict from a row's position to its true label, a Series under the index of `X`, or a DataFrame or file with
            the columns `row` (or `id`) and `label`. The answer `"(drop)"` drops a row, and None is no answer.
        reviewer
            Who answered. An answer replaces the same reviewer's earlier one, but never another reviewer's.
        new_classes
            The classes that the answers may add. Any other unknown label is refused.
        """
        check_is_fitted(self)
        with narrated(self.verbose):
            self._session.learn(answers, reviewer, new_classes, self._adopt)
        return self

    def conflicts(self) -> pd.DataFrame:
        """Returns the rows on which reviewers disagree, with their `answers`.

        To settle them, add a column `label` and pass the table to `learn`.
        """
        check_is_fitted(self)
        return indexed(self._session.answers.conflicts(), self._session.index)

    def progress(self) -> Progress:
        """Returns what the checks have shown so far, and whether to go on. Print it, or read its fields."""
        check_is_fitted(self)
        return progress_of(self._session.loop, self._session.state()).of_team(self._session.answers)

    def review(
        self, *, port: int | None = None, wait: bool | None = None, random: int = 0, reviewer: str | None = None
    ) -> "Page":
        """Serves the review page, and returns it. The estimator learns from each answer as it comes.

        Parameters
        ----------
        port
            The port to listen on, at 127.0.0.1. 0 takes any free one.
        wait
            If true, the call returns only after Ctrl-C. If false, it returns at once, and the page is served at its
            `url` until you call its `close()`. The default is to wait in a script, but not in a notebook or at a
            prompt.
        random
            How many rows at the start are drawn at random.
        reviewer
            Who answers.
        """
        check_is_fitted(self)
        page = self._session.page(port, _row_count("random", random), reviewer, self._adopt)
        print(f"The answers are also kept in {page.review.answers.path}.")
        if wait or (wait is None and not hasattr(sys, "ps1") and "ipykernel" not in sys.modules):
            page.wait()
        else:
            print(f"Open {page.url} to check labels.", flush=True)
        return page

    def corrected(self, accept: float | None = None) -> pd.Series:
        """Returns the labels with the reviewers' answers in place, under the index of `X`. A dropped row has None.

        With `accept`, it also applies each suggestion whose probability is at least that high.
        """
        check_is_fitted(self)
        if accept is not None and not (isinstance(accept, numbers.Real) and 0 <= accept <= 1):
            raise InputError(f"accept is {accept!r}; pass a probability from 0 to 1, such as 0.9.")
        audit, session = self._fitted.audit, self._session
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # new classes were confirmed in `learn`
            spelling = replace(self._spelling, classes=self._spelling.with_added(session.answers.table()))
        listed, _, labels, _ = corrected_labels(
            audit, spelling, session.answers.checks(spelling.classes), accept, "accept"
        )
        return indexed(
            audit.table[["row"]].assign(label=spelling.for_python(class_names(listed, labels))), session.index
        )["label"]

    def audit(self, X: Any, y: Any = None) -> pd.DataFrame:
        """Returns a table like `audit_` for rows that the model was not trained on, such as a test set.

        The table's `attrs` hold `verdict`, `noise_rate` and `noise_range`. If the training data is still available, the
        column `leak_of` names the training row that a row repeats. For the training data itself it returns `audit_`,
        because the model would favour the labels that it has seen.
        """
        examples, predictor, ranks = self._examples(X, y), self._fitted.predictor, Ranks.alone(self.device)
        if examples.labels is None:
            raise InputError("audit needs labels; pass y.")
        training = None
        with suppress(InputError):
            training = self._session.training_rows()
        if found := stored_audit(findings_of(self._fitted), examples, row_keys(examples), training):
            return self._for_python(audit_frame(found, own_index(X, y)))
        with narrated(self.verbose):
            if hasattr(self, "estimator_"):
                leaks = None if training is None else find_leaks(examples, training, predictor, ranks)
                found = self._audit_by_estimator(X, examples, leaks)
            else:
                found = audit_by_model(examples, predictor, ranks, training)
        return self._for_python(audit_frame(found, own_index(X, y)))

    def _audit_by_estimator(self, X: Any, examples: Examples, leaks: np.ndarray | None) -> Audit:
        return audit_by_outputs(examples, self._spelling.classes, self._outputs(X), None, leaks)

    def _outputs(self, X: Any) -> np.ndarray:
        """Returns the probabilities, or the values with their intervals."""
        examples = self._examples(X)
        with narrated(self.verbose):
            return OUTPUTS[self._target].of(self._fitted.predictor, examples, Ranks.alone(self.device))

    @property
    def _spelling(self) -> Spelling:
        return spelling_of(self._fitted.predictor.schema, self._fitted.predictor.classes)

    def _for_python(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(**{name: self._spelling.for_python(table[name]) for name in ("given", "suggested")})

    def _shown(self, table: pd.DataFrame) -> pd.DataFrame:
        return indexed(self._for_python(table), self._session.index)

    def _scored(self, X: Any, y: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray]:
        """Returns the labels and the weights for `score`, which are 0 where there is no label."""
        if (labels := self._examples(X, y).labels) is None:
            raise InputError("score needs labels; pass y.")
        weights = np.ones(len(labels)) if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
        if weights.shape != labels.shape or not weights[pd.notna(labels)].any():
            raise InputError("score needs a row with a label, and one sample_weight for each row if any.")
        return labels, weights * pd.notna(labels)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Writes a run folder. Existing results are replaced only with `overwrite`, and checked.csv is always kept."""
        check_is_fitted(self)
        run = Path(path)
        storage.protect_others_files(run)
        with storage.claimed(run):
            if storage.holds_results(run) and not overwrite:
                raise InputError(f"{run} already holds results; pass overwrite=True, or choose another folder.")
            self._session.save(run, self._fitted)

    def _options(self) -> Options:
        seed = self.random_state or 0
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31)
        shared: dict[str, Any] = {name: getattr(self, name, None) for name in SHARED_WITH_OPTIONS}
        return Options(**shared, seed=int(seed), settings=self.settings or {})

    def _begin(self, session: Session) -> None:
        if "_session" in vars(self):
            self._session.close()
        for name in ("feature_names_in_", "n_features_in_", "module_", "estimator_", "annotators_"):
            self.__dict__.pop(name, None)
        self._session: Session = session
        if (width := session.first.predictor.width) is not None:
            self.n_features_in_ = width
        if names := _feature_names(session.first):
            self.feature_names_in_, self.n_features_in_ = np.array(names, object), len(names)
        self.checked_ = session.answers.table()
        self._adopt(session.first)

    def _adopt(self, fitted: Fitted) -> None:
        session = self._session
        session.note_changes(self.checked_)
        self._fitted, self.checked_ = fitted, session.answers.table()
        self.history_ = fitted.history
        if len(fitted.predictor.classes):
            self.classes_ = fitted.predictor.classes
        self.audit_, self.transition_ = self._for_python(fitted.audit.table.copy()), fitted.audit.transition
        if session.index is not None:
            self.audit_ = indexed(self.audit_, session.index)
        self.slices_ = fitted.audit.listed_slices
        self.noise_rate_ = np.nan if fitted.facts.noise_rate is None else fitted.facts.noise_rate
        self.noise_range_, self.verdict_ = fitted.facts.noise_range, verdict_of(fitted.audit, fitted.facts.test).name
        if fitted.audit.annotators is not None:
            self.annotators_ = fitted.audit.annotators.copy()
        if isinstance(first := fitted.predictor.model.members[0], OwnModule):
            self.module_ = first.module
        elif isinstance(first, Kept):
            self.estimator_ = first.estimator

    def _examples(self, X: Any, y: Any = None) -> Examples:
        check_is_fitted(self)
        predictor = self._fitted.predictor
        examples = as_examples(
            X, y, schema=predictor.schema, own_module=isinstance(self.model, nn.Module), spelling=self._spelling
        )
        if examples.skipped:  # an array of predictions has no way to leave a row out
            first, done = examples.skipped[0], "classified" if len(predictor.classes) else "predicted"
            raise InputError(f"Row {first.row} ({first.id}) cannot be {done}, since {first.reason}; leave it out.")
        warn_of_mismatch(examples, predictor.representation)
        return examples

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags


def _row_count(name: str, count: Any) -> int:
    if not isinstance(count, numbers.Integral) or count < 0:
        raise InputError(f"{name} is {count!r}; pass the number of rows that you want to check.")
    return int(count)


def _own_copy(examples: Examples) -> Examples:
    """So that the caller can go on changing X and y in place. Inputs too large to hold twice stay shared."""
    is_large = any(getattr(column.values, "nbytes", 0) > _MOST_BYTES_COPIED for column in examples.inputs)
    return (
        replace(examples, labels=copy.copy(examples.labels)) if is_large else examples.taken(np.arange(len(examples)))
    )


def _feature_names(fitted: Fitted) -> list[str]:
    """Those of the DataFrame, or else of a table's inputs. An array's columns have none."""
    names, schema = fitted.facts.data.columns, fitted.predictor.schema
    if names is not None:
        return names
    is_unnamed = all(re.fullmatch(r"x?\d*|text|image|input_ids", name) for name in schema.inputs)
    return [] if is_unnamed and not (schema.label or schema.voters) else list(schema.inputs)


def _no_inputs(schema: Schema) -> tuple[str | None, ...]:
    return schema.label, schema.group, schema.source


def inputs_alone(X: Any, schema: Schema) -> Any:
    """Without the columns that were named as the labels, the groups or the sources."""
    if sparse.issparse(X):
        return X.tocsr()
    if not isinstance(X, pd.DataFrame) or not any(_no_inputs(schema)):
        return X
    return X.loc[:, [name not in _no_inputs(schema) for name in tidy_names(X.columns)]]


_MOST_BYTES_COPIED = 2**30
SHARED_WITH_OPTIONS = ("method", "model", "optimizer", "effort", "pretrained", "noise_rate", "epochs", "class_weight")
