"""Who said what of which row. Rows, annotators and classes are numbered from 0."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd

from steadfit.data.examples import COMBINATIONS, Examples
from steadfit.data.labels import encode_labels
from steadfit.data.votes import Votes, winners

MOST_NAMED = 8  # of a row's voted classes


@dataclass(frozen=True)
class Checks:
    """Verified labels: the entries that are certain."""

    positions: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # among the examples
    labels: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    sampled: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))  # drawn at random
    # Positions as well: those that only have the answer of an identical row, and further ones that were dropped.
    copies: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    dropped: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    spent: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # checked before the labels were mended
    said: np.ndarray = field(default_factory=lambda: np.zeros(0, "U1"))  # the answers as spelled, if they are known

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, which: np.ndarray | slice) -> Self:
        taken = {name: getattr(self, name)[which] for name in ("positions", "labels", "sampled")}
        return replace(self, **taken, said=self.said[which] if len(self.said) else self.said)

    @property
    def asked(self) -> Self:
        """Without the copies, which would count one answer many times."""
        return replace(self[~np.isin(self.positions, self.copies)], copies=self.copies[:0])

    def is_same(self, other: "Checks") -> bool:
        return all(map(np.array_equal, vars(self).values(), vars(other).values()))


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
    strengths: np.ndarray | None = None  # of the entries, if they are votes: 1, or the probability of the label

    @classmethod
    def single(cls, labels: np.ndarray, num_classes: int, checks: Checks | None = None) -> Self:
        """Of one annotator, from a label for each row, with -1 for a missing one."""
        at = np.flatnonzero(labels >= 0)
        return cls(len(labels), num_classes, at, np.zeros_like(at), labels[at], checks or Checks())

    @property
    def are_votes(self) -> bool:
        return self.strengths is not None

    @cached_property
    def given(self) -> np.ndarray:
        """Each row's commonest label, or -1."""
        strengths = np.ones(len(self.labels)) if self.strengths is None else self.strengths
        return np.append(self.labels, -1)[winners(self.positions, self.labels, strengths, self.num_rows)]

    @property
    def kinds(self) -> np.ndarray:
        """For each row, a number that it shares with those of the same label, or -1."""
        return self.given

    @cached_property
    def cells(self) -> np.ndarray:
        """For each entry, a number that it shares with those of the same row and label."""
        return np.unique(self.positions * self.num_classes + self.labels, return_inverse=True)[1]

    @cached_property
    def best_known(self) -> np.ndarray:
        """The given labels, with the verified ones in their place."""
        labels = self.given.copy()
        labels[self.checks.positions] = self.checks.labels
        return labels

    @cached_property
    def named_classes(self) -> np.ndarray:
        """N×j: the classes whose scores the label model cannot do without, or -1."""
        named, left = [self.given, self.best_known], np.flatnonzero(self.labels != self.given[self.positions])
        while self.strengths is not None and len(left) and len(named) < MOST_NAMED:
            positions, labels = self.positions[left], self.labels[left]
            named.append(np.append(labels, -1)[winners(positions, labels, self.strengths[left], self.num_rows)])
            left = left[labels != named[-1][positions]]
        return np.column_stack(named)


@dataclass(frozen=True, kw_only=True)
class Values(Annotations):
    """Of tags or numbers, which are too many to number. All `labels` are 0, and a check's is 1 if it differs."""

    said: np.ndarray  # of each entry
    consensus: np.ndarray  # of each row; None or NaN where it has no entry

    @classmethod
    def of(cls, examples: Examples, outputs: int) -> Self:
        assert examples.labels is not None
        at = np.flatnonzero(pd.notna(examples.labels))
        who, said, strengths = np.zeros_like(at), examples.labels[at], None
        if votes := _votes_of(examples):
            at, who, said, strengths = votes.positions(examples.rows), votes.annotators, votes.labels, votes.strengths
        return cls(len(examples), outputs, at, who, 0 * at, strengths=strengths, said=said, consensus=examples.labels)

    @cached_property
    def kinds(self) -> np.ndarray:
        return pd.factorize(self.consensus)[0]


def _votes_of(examples: Examples) -> Votes | None:
    """One vote a row from one annotator is just a label."""
    votes = examples.votes and examples.votes.taken(np.flatnonzero(examples.votes.positions(examples.rows) >= 0))
    return votes if votes and (np.ptp(votes.annotators) or len(np.unique(votes.rows)) < len(votes)) else None


def annotations_of(examples: Examples, merge_spellings: bool = True) -> tuple[np.ndarray, Annotations]:
    """With the classes."""
    assert examples.labels is not None
    encode = partial(encode_labels, merge_spellings=merge_spellings, case_may_matter=examples.schema.strict)
    encode = partial(encode, may_combine=examples.schema.label_form == COMBINATIONS)
    if not (votes := _votes_of(examples)):
        classes, labels = encode(examples.labels)
        return classes, Annotations.single(labels, len(classes))
    # A row without a vote is counted as one without a label.
    unvoted = np.full(len(examples) - len(np.unique(votes.rows)), None)
    said = np.concatenate([votes.labels.astype(object), unvoted]) if len(unvoted) else votes.labels
    classes, labels = encode(said)
    entries = votes.positions(examples.rows), votes.annotators, labels[: len(votes)]
    return classes, Annotations(len(examples), len(classes), *entries, strengths=votes.strengths)
