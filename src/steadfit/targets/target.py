"""The Target contract."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from steadfit.data.annotations import Annotations
from steadfit.data.examples import Examples
from steadfit.data.scores import Scores, Targets
from steadfit.label_model.inference import Inference
from steadfit.label_model.rivals import Rival
from steadfit.models.calibration import Calibration


@dataclass(frozen=True)
class Assumptions:
    """What is known before any model has scored a row."""

    inputs_fix_class: bool = False  # whether the inputs are what the labellers looked at: pictures or texts
    is_clean: bool = False  # whether no label is wrong; any other known rate is a source
    equal_classes: bool | None = None
    scores_are_probabilities: bool = False  # one model's, which few rows cannot overrule


@dataclass(frozen=True)
class Target(ABC):
    annotations: Annotations
    assumed: Assumptions = Assumptions()
    copies: np.ndarray | float = 1.0  # of each row, which together count as one
    slices: tuple[Rival, ...] = ()  # as the search found them: a noisy one holds its rows' posterior

    @staticmethod
    @abstractmethod
    def parse(examples: Examples, merge_spellings: bool) -> tuple[np.ndarray, Annotations]:
        """Returns the names of the outputs, and who said what of which row."""

    @abstractmethod
    def given(self) -> Targets:
        """Returns what the first models learn. The folds are stratified by it."""

    @abstractmethod
    def infer(self, scores: Scores, first: Inference | None = None) -> Inference:
        """Returns the posterior from out-of-fold scores and the labels, without the checks.

        Models that were trained on a posterior confirm it whether it is right or not. So with their scores comes the
        `first` inference, from models that saw the given labels alone, and the noise is not weighed again.
        """

    @abstractmethod
    def link(self, scores: Scores, inference: Inference) -> tuple[Calibration, np.ndarray]:
        """Returns the module that takes the models' scores to predictions, and its out-of-fold predictions."""
