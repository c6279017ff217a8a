"""The Learner contract."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from torch import nn

from steadfit.data.batches import Inputs
from steadfit.data.scores import Scores, Targets
from steadfit.effort import Effort
from steadfit.models.catalogue import Architecture
from steadfit.models.network import Network
from steadfit.ranks import Ranks
from steadfit.training.engine import Runtime
from steadfit.training.recipe import Recipe
from steadfit.training.scoring import evaluating, top_scores

FEW_CLASSES = 50  # trees and sparse solvers work class by class


@dataclass(frozen=True)
class Member:
    """A fitted model, whose logits are the mean of its parts'."""

    name: str
    parts: Sequence[nn.Module]
    architectures: list[Architecture]
    history: list[dict[str, Any]] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)  # as resolved


@dataclass(frozen=True)
class CrossFit(Member):
    scores: Scores = field(kw_only=True)  # out of fold


class Learner(Protocol):
    def cross_fit(self, features: Inputs, targets: Targets, folds: np.ndarray, include: np.ndarray) -> CrossFit:
        """Each row is scored by a model of the other folds: for the classes in `include`, and its likeliest others."""


class Stacked(Learner, Protocol):
    def is_useful(self) -> bool: ...


@dataclass(frozen=True)
class Setup:
    """What a learner on frozen features may decide by, such as whether to join the stack at all."""

    features: Inputs
    table_width: int  # how many of them, from the first, are a table's columns
    table_columns: int  # the same with a column of categories counted once, since a row has only one of its features
    num_classes: int
    effort: Effort
    runtime: Runtime
    network: tuple[Architecture, Callable[[], Network]]
    recipe: Recipe
    asks_for_networks: bool
    has_classes: bool = True  # one a row, as networks need
    # Known once the first learners are fitted
    ridge_penalty: float = 1.0
    is_promising: bool = False  # whether dear learners may pay


def training_rows(targets: Targets, folds: np.ndarray) -> list[np.ndarray]:
    """Returns those of each fold's model. Where all rows are one group, its one model has them all."""
    return [
        np.flatnonzero(((folds != fold) | (folds.max() == 0)) & (targets.weights > 0))
        for fold in range(folds.max() + 1)
    ]


def gathered(parts: Sequence[Scores], folds: np.ndarray) -> Scores:
    """Returns the scores in row order, from those of each fold's rows."""
    scores = Scores(
        torch.cat([part.classes for part in parts]), torch.cat([part.logits for part in parts]), parts[0].num_classes
    )
    return scores[torch.tensor(folds).argsort(stable=True).argsort()]


def out_of_fold(
    parts: Sequence[nn.Module], features: Inputs, folds: np.ndarray, include: np.ndarray, classes: int, ranks: Ranks
) -> Scores:
    def scored(part: nn.Module, rows: np.ndarray) -> Scores:
        with evaluating(part.to(ranks.device)):
            return top_scores(features, rows, include, classes, lambda x, _: part(x), ranks)

    return gathered([scored(part, np.flatnonzero(folds == fold)) for fold, part in enumerate(parts)], folds)
