"""What a fit hands back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

if TYPE_CHECKING:  # run.json is read without the code that trains
    from steadfit.audit.summary import Audit
    from steadfit.data.batches import Inputs
    from steadfit.data.votes import Votes
    from steadfit.features.representations import Representation
    from steadfit.label_model.beliefs import Beliefs
    from steadfit.label_model.inference import Inference
    from steadfit.learners.learner import CrossFit, Member
    from steadfit.models.calibration import Model
    from steadfit.pipeline.predictor import Predictor
    from steadfit.pipeline.stack import Learners


class Judges(NamedTuple):
    """The models that scored the rows out of fold, and what their scores show without the checks."""

    members: list[CrossFit]
    inference: Inference
    features: Callable[[], Inputs]  # in which an answer carries over to similar rows
    learners: Learners | None = None


class Trained(NamedTuple):
    model: Model
    members: Sequence[Member]
    predicted: np.ndarray  # the model's probabilities of each row's candidates
    held_out: np.ndarray | None = None  # the rows that it did not learn from, unless every row's are out of fold
    representation: Representation | None = None  # if it is not the plan's
    reasons: tuple[str, ...] = ()  # for what training has decided


@dataclass(frozen=True)
class DataFacts:
    path: str | None
    rows: int
    fingerprint: str = ""
    skipped: list[dict[str, Any]] = field(default_factory=list)
    encoding: str | None = None
    votes: str = ""  # a hash; the fingerprint knows only their majority
    roles: dict[str, str] = field(default_factory=dict)  # hashes of the weights, groups and sources, for --resume
    columns: list[str] | None = None  # of the DataFrame that was passed as X
    added: list[dict[str, Any]] = field(default_factory=list)  # each DataFile that refit --add joined to the first
    changes: list[str] = field(default_factory=list)  # what the latest of those brought
    dropped: int = 0  # the rows that answers have taken out of the training


@dataclass(frozen=True)
class TestFacts:
    accuracy: float
    plain_accuracy: float | None = None
    path: str | None = None
    encoding: str | None = None
    is_old: bool = False  # measured before a refit, which could not measure it again
    leaked: int | None = None  # rows that repeat training rows; an older RUN did not count them
    accuracy_without_leaks: float | None = None  # None if no row is left
    plain_model: str = "plain training"
    commonest: float | None = None  # the share of the test set's commonest class
    # On the test rows that are no leaks, and on held-out training labels with the same class shares.
    comparable_accuracy: float | None = None
    held_out_accuracy: float | None = None
    standard_error: float = 0.0  # of their difference
    far_worse_classes: list[str] = field(default_factory=list)  # on the test rows
    measure: str = "accuracy"  # which all the accuracies above are: of tags "micro F1", and of numbers "R²"
    rmse: float | None = None  # of numbers
    plain_rmse: float | None = None


@dataclass(frozen=True)
class Facts:
    """What run.json says of a fit. An audit by an outside model knows the data alone."""

    data: DataFacts
    method: str | None = None
    model: str | None = None
    noise_rate: float | None = None  # given or estimated
    noise_range: tuple[float, float] = (0.0, 1.0)
    reasons: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)  # as resolved
    options: dict[str, Any] = field(default_factory=dict)  # as asked for
    test: TestFacts | None = None


@dataclass(frozen=True)
class Fitted:
    predictor: Predictor
    audit: Audit
    history: pd.DataFrame
    facts: Facts
    beliefs: Beliefs | None = None  # compact; an older RUN has none
    votes: Votes | None = field(default=None, kw_only=True)  # if they came apart from the data
    # Likewise: `sample_weight`, `groups` and `sources`, if they were passed as arrays.
    weights: np.ndarray | None = field(default=None, kw_only=True)
    groups: np.ndarray | None = field(default=None, kw_only=True)
    sources: np.ndarray | None = field(default=None, kw_only=True)
    held_out: np.ndarray | None = field(default=None, kw_only=True)  # as in Trained; a RUN does not keep them
