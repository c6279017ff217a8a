"""A close look at suspect slices: are their odd labels mistakes, or may they be a real effect?

Two models take part. The outside model is trained without the suspects, and shows how their labels differ from the
others'. The inside model is cross-validated on all rows, and shows whether that difference can be learned.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from steadfit.data.scores import Targets
from steadfit.label_model import priors
from steadfit.label_model.odd_labels import Expected, Mistakes, calibration_of, mistakes_of, shift_of
from steadfit.learners.boosted_trees import Boosting
from steadfit.learners.learner import Learner, Setup
from steadfit.learners.ridge import KernelRidge
from steadfit.slices.candidates import Partition, Slice

MOST_CALIBRATING = 5000  # rows
LARGEST_SCATTER = 0.3  # of the rows, so that three such slices leave some to weigh the noise on


class Suspect(NamedTuple):
    slice: Slice
    partition: Partition
    rows: np.ndarray  # the labelled ones, but for those of its own classes
    own_classes: np.ndarray  # marks those that the other rows have too few of to teach
    evidence: float = 0.0  # by the screen


class Odd(NamedTuple):
    slice: Slice
    rows: np.ndarray  # the labelled ones
    expected: Expected  # of those, by the outside model
    posterior: np.ndarray  # if their oddness is mistakes
    mistakes: Mistakes
    is_noisy: bool
    is_scatter: bool  # whether it looks so, even if the evidence falls short


@dataclass(frozen=True)
class Examiner:
    """Only the rows that have weight take part."""

    setup: Setup
    undated: Setup  # without the features of dates, from which a period would inherit its neighbours' mistakes
    labels: np.ndarray
    weights: np.ndarray
    folds: np.ndarray
    hurdle: float  # the evidence that a finding needs, in nats

    def examined(self, suspects: list[Suspect]) -> list[Odd]:
        """Returns what one outside model finds of each, the oddest first."""
        others = without(self.weights, [each.slice for each in suspects])
        if len(folds := np.unique(self.folds[others > 0])) < 2:  # the other rows are one group, so none can be held out
            return []
        # The model leaves out the suspects, and one fold of the other rows on which it is calibrated.
        is_held = self.folds == folds[0]
        outside = self._expected(
            self.undated if suspects[0].partition.is_dates else self.setup,
            others,
            np.where(is_held | (others == 0), 0, -1),
        )
        held = np.flatnonzero(is_held & (others > 0))
        return sorted((self._odd(each, outside, held) for each in suspects), key=lambda odd: -odd.mistakes.evidence)

    def _odd(self, suspect: Suspect, outside: Expected, held: np.ndarray) -> Odd:
        mistakes = mistakes_of(outside[suspect.rows], suspect.own_classes)
        is_noisy = self._is_noisy(suspect, mistakes, outside, held)
        rows = suspect.slice.rows[self.weights[suspect.slice.rows] > 0]
        expected = outside[rows]
        posterior = expected.posterior(mistakes.confusions)
        # The outside model cannot judge a label of the slice's own classes. It stands, unless it fell at random.
        is_own = suspect.own_classes[expected.labels]
        posterior[is_own] = expected.is_label[is_own]
        if is_noisy and is_own.any():
            is_random = is_own & ~self._learnable_classes(rows)[expected.labels]
            posterior[is_random] = expected.chances[is_random]
        is_small = self.weights[rows].sum() < LARGEST_SCATTER * self.weights.sum()
        is_scatter = is_small and mistakes.kind == "even" and lead_of(mistakes, outside[suspect.rows]) > 0
        return Odd(suspect.slice, rows, expected, posterior, mistakes, is_noisy, bool(is_scatter))

    def _is_noisy(self, suspect: Suspect, mistakes: Mistakes, outside: Expected, held: np.ndarray) -> bool:
        """A slice may follow a rule of its own. The inside model would learn that, but could not learn scatter.

        `held` are other rows that the outside model has not seen either.
        """
        rows, is_outvoted = suspect.rows, self._is_outvoted(suspect)
        is_one_group = len(np.unique(self.folds[rows])) == 1  # so that the inside model has not seen it after all
        if not is_outvoted and (mistakes.kind == "default" or is_one_group):
            return False
        if lead_of(mistakes, outside[rows]) <= self.hurdle:
            return False
        by_inside, by_mistakes = (
            self._inside[rows].log_likelihoods(),
            outside[rows].log_likelihoods(mistakes.confusions),
        )
        has_own_rule = self.weights[rows] @ (by_inside - by_mistakes) > 0
        usual = outside[held].log_likelihoods()
        if is_outvoted:  # one rule should fit all sources, so its own must not be learned at the others' cost
            return not has_own_rule or _is_above_zero(usual - self._inside[held].log_likelihoods())
        return not has_own_rule and _is_above_zero(usual.mean() - by_inside)

    def _is_outvoted(self, suspect: Suspect) -> bool:
        """Whether it is a source that the other sources may overrule."""
        is_minor = self.weights[suspect.rows].sum() < self.weights.sum() * priors.OUTVOTED
        return bool(suspect.partition.is_source and len(suspect.partition.slices) > 2 and is_minor)

    def _learnable_classes(self, rows: np.ndarray) -> np.ndarray:
        """Marks the classes that the inputs tell from the others, within these rows."""
        inside = self._inside[rows]
        total, counts = inside.weights.sum(), inside.counted(inside.is_label)
        mean = inside.counted(inside.chances) / total
        variance = (inside.counted(inside.chances**2) / total - mean**2).clip(0)
        lead = inside.counted(inside.chances * inside.is_label) - counts * mean  # over labels that fell at random
        return lead > priors.SIGNIFICANT * np.sqrt(counts * (1 - counts / total) * variance)

    @cached_property
    def _inside(self) -> Expected:
        return self._expected(self.setup, self.weights, self.folds)

    def _expected(self, setup: Setup, weights: np.ndarray, folds: np.ndarray) -> Expected:
        """Returns calibrated scores, out of fold. Rows of fold -1 need none, which saves the trees their models."""
        trees = Boosting(setup)
        learner: Learner = trees
        if not trees.is_useful() or setup.table_width < setup.features.shape[0]:
            learner = KernelRidge(setup.effort.landmarks, setup.runtime.seed)
            folds = np.where(folds < 0, self.folds, folds)
        targets = Targets.hard(self.labels, setup.num_classes, weights)
        scores = learner.cross_fit(setup.features, targets, folds, self.labels[:, None]).scores
        expected, scored = Expected.of(scores, self.labels, self.weights), np.flatnonzero((folds >= 0) & (weights > 0))
        calibration = calibration_of(expected[scored[:: math.ceil(len(scored) / MOST_CALIBRATING)]])
        return replace(expected, logits=calibration.applied(expected))


def lead_of(mistakes: Mistakes, expected: Expected) -> float:
    """Returns how many nats better mistakes explain the labels than a shift in the classes' odds does.

    Labels that are wrong more often than random ones follow a rule, which only a person can call wrong.
    """
    is_possible = mistakes.rate_range[0] < 1 - 1 / expected.num_classes
    return mistakes.evidence - max(shift_of(expected).evidence, 0) if is_possible else -math.inf


def without(weights: np.ndarray, slices: list[Slice]) -> np.ndarray:
    return weights * ~np.isin(np.arange(len(weights)), np.concatenate([each.rows for each in slices]))


def _is_above_zero(values: np.ndarray) -> bool:
    """Whether their mean is, beyond chance."""
    return bool(values.mean() * np.sqrt(len(values)) > priors.SIGNIFICANT * values.std())
