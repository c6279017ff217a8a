"""The Target contract. How labels are written is a `Spelling`, and what a fitted model gives is its `Outputs`."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from torch import nn

from steadfit.audit.finding import Evidence
from steadfit.audit.summary import Audit
from steadfit.data.annotations import Annotations, Checks
from steadfit.data.examples import Examples
from steadfit.data.scores import Scores, Targets
from steadfit.features.embedding import Embedding
from steadfit.label_model.beliefs import Beliefs
from steadfit.label_model.inference import Inference
from steadfit.label_model.rivals import Rival
from steadfit.learners.estimator import OwnEstimator
from steadfit.learners.growers import Grower
from steadfit.learners.learner import CrossFit
from steadfit.models.calibration import Model
from steadfit.slices.candidates import Partition
from steadfit.sources.checks import CheckedPosterior
from steadfit.targets.correction import Correction

if TYPE_CHECKING:
    from steadfit.pipeline.stack import Learners


@dataclass(frozen=True)
class Assumptions:
    """What is known before any model has scored a row."""

    inputs_fix_class: bool = False  # whether the inputs are what the labellers looked at: pictures or texts
    is_clean: bool = False  # whether no label is wrong; any other known rate is a source
    equal_classes: bool | None = None
    scores_are_probabilities: bool = False  # one model's, which few rows cannot overrule


@dataclass(frozen=True)
class Target(ABC):
    grower: ClassVar[type[Grower]]  # the loss of boosted trees
    beliefs: ClassVar[type[Beliefs]]
    estimator_type: ClassVar[str] = "classifier"  # of the user's own

    annotations: Annotations
    assumed: Assumptions = Assumptions()
    copies: np.ndarray | float = 1.0  # of each row, which together count as one
    slices: tuple[Rival, ...] = ()  # of classes, as the search found them: a noisy one holds its rows' posterior
    partitions: tuple[Partition, ...] = ()  # whose slices are compared
    classes: np.ndarray = field(default_factory=lambda: np.zeros(0, object))  # or tags

    # The labels

    @classmethod
    @abstractmethod
    def parse(cls, examples: Examples, merge_spellings: bool) -> tuple[np.ndarray, Annotations]:
        """Returns the names of the classes or tags, and who said what of which row."""

    @staticmethod
    @abstractmethod
    def annotated(examples: Examples, classes: np.ndarray, audit: Audit | None = None) -> Annotations:
        """Returns the annotations again, for a fit that has these classes and this audit."""

    @abstractmethod
    def described(self) -> str:
        """Returns a line on the labels, for the plan."""

    def with_checks(self, checks: Checks) -> Self:
        """Keeps what has been worked out from the labels alone."""
        other = copy.copy(self)
        vars(other)["annotations"] = replace(self.annotations, checks=checks)
        return other

    def rows_of_each(self, is_taken: np.ndarray) -> np.ndarray:
        """Returns how many of these rows were given each class or tag."""
        return np.zeros(len(self.classes), np.int64)

    def has_class(self, number: int) -> np.ndarray:
        """Returns which rows were given this class or tag."""
        return self.annotations.given == number

    # The fit

    @abstractmethod
    def given(self) -> Targets:
        """Returns what the first models learn."""

    @property
    @abstractmethod
    def strata(self) -> np.ndarray:
        """Of the rows, for the folds."""

    @abstractmethod
    def judge(self, learners: Learners, briefly: bool) -> tuple[list[CrossFit], Inference]:
        """Returns models that scored the rows out of fold, and what that shows. `briefly` if they are not shipped."""

    @abstractmethod
    def infer(self, scores: Scores, first: Inference | None = None) -> Inference:
        """Returns the posterior from out-of-fold scores and the labels, without the checks.

        Models that were trained on a posterior confirm it whether it is right or not. So with their scores comes the
        `first` inference, from models that saw the given labels alone, and the noise is not weighed again.
        """

    @abstractmethod
    def at_given_rate(self, inference: Inference, rate: float) -> Inference:
        """Returns the nearest posterior under which this share of the labels is wrong."""

    @abstractmethod
    def train(
        self, learners: Learners, judges: list[CrossFit], unchecked: Inference, inference: Inference
    ) -> list[CrossFit]:
        """Returns the models that predict. `inference` holds the checks."""

    @abstractmethod
    def link(self, scores: Scores, inference: Inference) -> tuple[nn.Module, np.ndarray]:
        """Returns the module that takes the models' scores to predictions, and its out-of-fold predictions."""

    @abstractmethod
    def own_model(self, own: OwnEstimator, inference: Inference, table: pd.DataFrame, earlier: Model | None) -> Model:
        """Returns the user's estimator, fitted to the corrected labels. `earlier` is its model before the checks."""

    # Checks

    @abstractmethod
    def checked(self, beliefs: Beliefs, checks: Checks, directions: np.ndarray | None) -> CheckedPosterior:
        """Returns what the answers show. They carry over to rows whose features have like `directions`."""

    @abstractmethod
    def most_instructive(
        self, checked: CheckedPosterior, checks: Checks, is_open: np.ndarray, count: int
    ) -> np.ndarray:
        """Returns all open positions, of which the first `count` would teach most."""

    @abstractmethod
    def measured(
        self, audit: Audit, checked: CheckedPosterior, embedding: Embedding | None, weights: np.ndarray, is_final: bool
    ) -> Audit:
        """Adds how well the random rows are predicted: by the final model, or by the judges in its place."""

    @abstractmethod
    def correction(self, checked: CheckedPosterior, embedding: Embedding, weights: np.ndarray) -> Correction | None:
        """Returns what lets a fitted model follow the answers without training, or None if it needs nothing."""

    # The audit

    @abstractmethod
    def issues(self, evidence: Evidence) -> dict[str, Any]:
        """Returns the audit's columns on wrong labels."""

    @abstractmethod
    def reasons(self, table: pd.DataFrame, evidence: Evidence, earlier: pd.DataFrame) -> np.ndarray:
        """Returns a reason for each flagged row, and "" for the others."""

    @abstractmethod
    def summary(self, evidence: Evidence) -> dict[str, Any]:
        """Returns the audit's transition, its agreement, and any annotators."""
