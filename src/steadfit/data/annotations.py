"""Who said what of which row. Rows, annotators and classes are numbered from 0."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Checks:
    """Verified labels: the entries that are certain."""

    positions: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # among the examples
    labels: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    sampled: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))  # drawn at random

    def __len__(self) -> int:
        return len(self.positions)


@dataclass(frozen=True)
class Annotations:
    """The three arrays have an entry for each label that was given. A missing label is no entry."""

    num_rows: int
    num_classes: int
    positions: np.ndarray
    annotators: np.ndarray
    labels: np.ndarray
    checks: Checks = field(default_factory=Checks)
    weights: np.ndarray | float = 1.0  # of the rows, as the user gave them

    @classmethod
    def single(cls, labels: np.ndarray, num_classes: int, checks: Checks | None = None) -> Self:
        """Of one annotator, from a label for each row, with -1 for a missing one."""
        at = np.flatnonzero(labels >= 0)
        return cls(len(labels), num_classes, at, np.zeros_like(at), labels[at], checks or Checks())

    @cached_property
    def given(self) -> np.ndarray:
        """Each row's commonest label, or -1."""
        pairs, counts = np.unique(self.positions * self.num_classes + self.labels, return_counts=True)
        positions, labels = np.divmod(pairs[np.argsort(counts, kind="stable")], self.num_classes)
        given = np.full(self.num_rows, -1)
        given[positions] = labels  # the last write to a row stands
        return given

    @cached_property
    def best_known(self) -> np.ndarray:
        """The given labels, with the verified ones in their place."""
        labels = self.given.copy()
        labels[self.checks.positions] = self.checks.labels
        return labels

    @property
    def named_classes(self) -> np.ndarray:
        """N×2: the classes whose scores the label model cannot do without, or -1."""
        return np.column_stack([self.given, self.best_known])
