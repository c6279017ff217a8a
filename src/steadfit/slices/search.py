"""Which slices have labels at odds with the rest.

A screen ranks all slices. The oddest are scored by a model that has not seen them, and two accounts of their labels are
weighed: mistakes, and a real effect. Evidence counts only beyond the log of the number of slices that were tried.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from steadfit.data.scores import Targets
from steadfit.effort import EFFORTS
from steadfit.label_model import priors
from steadfit.label_model.odd_labels import Expected, Mistakes, calibration_of, mistakes_of, rough_evidence, shift_of
from steadfit.learners.boosted_trees import Boosting
from steadfit.learners.learner import Learner, Setup
from steadfit.learners.ridge import KernelRidge
from steadfit.slices.candidates import FEWEST_ROWS, Partition, Slice
from steadfit.slices.screen import Screen

EFFORT = replace(EFFORTS["quick"], boosting_rate=0.25)
FOLDS = 4
MOST_QUESTIONS = 3  # and so the most models that are trained without finding a noisy slice
MOST_SCREENED, MOST_SHORTLISTED, MOST_CALIBRATING = 1000, 12, 5000
LEAST_LIFT = 1.5  # of a class's probability on its own rows, over that on all
LARGEST_SHARE = 0.8  # of the rows in one slice, since the others must teach a model


class Suspect(NamedTuple):
    slice: Slice
    partition: Partition
    rows: np.ndarray  # the labelled ones, but for those of its own classes
    own_classes: np.ndarray  # marks those that the other rows cannot teach
    evidence: float = 0.0  # by the screen


class Odd(NamedTuple):
    slice: Slice
    rows: np.ndarray  # the labelled ones
    expected: Expected  # of those, by a model that has not seen them
    posterior: np.ndarray  # if their oddness is mistakes
    mistakes: Mistakes
    is_noisy: bool


def search(
    setup: Setup, partitions: list[Partition], labels: np.ndarray, weights: np.ndarray, folds: np.ndarray
) -> list[Odd]:
    """Returns the noisy slices, and then those that raise a question. A noisy slice takes no part in judging others."""
    stage = Stage(replace(setup, effort=EFFORT), labels, weights, folds, partitions)
    noisy, questions, examined = list[Odd](), list[list[Odd]](), list[Slice]()
    while len(questions) + bool(noisy) < MOST_QUESTIONS and (suspects := stage.next_suspects(examined)):
        found = stage.examined(suspects)
        if new := [each for each in found if each.is_noisy]:
            noisy += new
            stage = replace(stage, weights=_without(stage.weights, [each.slice for each in new]))
        else:
            questions.append([each for each in found if each.mistakes.evidence > stage.hurdle])
            examined += [each.slice for each in suspects]
    # Each column's oddest comes before any column's second.
    ranked = sorted(
        (place, -each.mistakes.evidence, trial) for trial, odd in enumerate(questions) for place, each in enumerate(odd)
    )
    return noisy + [questions[trial][place] for place, _, trial in ranked[:MOST_QUESTIONS]]


@dataclass(frozen=True)
class Stage:
    """The search among the rows that have weight."""

    setup: Setup
    labels: np.ndarray
    weights: np.ndarray
    folds: np.ndarray
    partitions: list[Partition]

    @cached_property
    def candidates(self) -> list[Suspect]:
        large = [(each, partition) for partition in self.partitions for each in partition.slices]
        large = sorted(large, key=lambda each: (not each[1].is_source, -len(each[0].rows)))[:MOST_SCREENED]
        found = (self._suspect(each, partition) for each, partition in large)
        most = LARGEST_SHARE * self.weights.sum()
        return [each for each in found if FEWEST_ROWS <= self.weights[each.rows].sum() <= most]

    @property
    def hurdle(self) -> float:
        return float(np.log(len(self.candidates))) + priors.SLICE_EVIDENCE

    @cached_property
    def shortlist(self) -> list[Suspect]:
        """Real effects can be far larger than a site's mistakes, so slices that no shift explains come first."""
        if not self.candidates:
            return []
        screen = Screen(self.setup.features, self.labels, self.weights, self.setup.num_classes)
        screened = [
            each._replace(evidence=rough_evidence(screen.expected(each.rows), each.own_classes))
            for each in self.candidates
        ]
        odd = [
            each for each in screened if each.evidence > self.hurdle - priors.SLICE_EVIDENCE / 2
        ]  # it is a weak model

        def is_scatter(each: Suspect) -> bool:
            mistakes = mistakes_of(expected := screen.expected(each.rows), each.own_classes)
            return mistakes.kind != "default" and self._beats_shift(expected, mistakes)

        return sorted(
            sorted(odd, key=lambda each: -each.evidence)[:MOST_SHORTLISTED], key=lambda each: not is_scatter(each)
        )

    def next_suspects(self, examined: list[Slice]) -> list[Suspect]:
        """Returns the oddest slice that is left, with any of its column that are nearly as odd and can be spared."""
        left = [each for each in self.shortlist if not any(_are_alike(each.slice, other) for other in examined)]
        fellows = [
            each for each in left if each.partition is left[0].partition and each.evidence > left[0].evidence / 2
        ]
        sizes = np.cumsum([self.weights[each.rows].sum() for each in fellows])
        return fellows[: max(1, np.searchsorted(sizes, self.weights.sum() / 2))]

    def examined(self, suspects: list[Suspect]) -> list[Odd]:
        others = _without(self.weights, [each.slice for each in suspects])
        if len(folds := np.unique(self.folds[others > 0])) < 2:  # the other rows are one group, so none can be held out
            return []
        outside = self._expected(others, np.where((self.folds == folds[0]) | (others == 0), 0, -1))
        held = np.flatnonzero((self.folds == folds[0]) & (others > 0))
        found = []
        for suspect in suspects:
            mistakes = mistakes_of(outside[suspect.rows], suspect.own_classes)
            is_noisy = self._is_noisy(suspect, mistakes, outside, held)
            rows = suspect.slice.rows[self.weights[suspect.slice.rows] > 0]
            own = outside[rows]
            is_own = suspect.own_classes[own.labels, None]
            stands = self._is_learnable(rows)[own.labels, None] if is_noisy and is_own.any() else True
            posterior = np.where(
                is_own, np.where(stands, own.is_label, own.chances.astype("f")), own.posterior(mistakes.confusions)
            )
            found.append(Odd(suspect.slice, rows, own, posterior, mistakes, is_noisy))
        return sorted(found, key=lambda each: -each.mistakes.evidence)

    def _is_noisy(self, suspect: Suspect, mistakes: Mistakes, outside: Expected, held: np.ndarray) -> bool:
        """A slice may follow a rule of its own. A model that has seen it would learn that, but could not learn scatter.

        A source is no input, so there the same model shows whether one rule fits all, and most sources outvote one.
        """
        rows, partition = suspect.rows, suspect.partition
        is_outvoted = partition.is_source and self.weights[rows].sum() < self.weights.sum() * priors.OUTVOTED
        is_outvoted &= len(partition.slices) > 2
        if (mistakes.kind == "default" and not is_outvoted) or not self._beats_shift(outside[rows], mistakes):
            return False
        inside, elsewhere = self._inside[rows].log_likelihoods(), outside[held].log_likelihoods()
        has_own_rule = self.weights[rows] @ (inside - outside[rows].log_likelihoods(mistakes.confusions)) > 0
        if is_outvoted:  # or its rule is learned at the others' cost
            return not has_own_rule or _is_above(elsewhere - self._inside[held].log_likelihoods())
        return not has_own_rule and _is_above(elsewhere.mean() - inside)

    def _is_learnable(self, rows: np.ndarray) -> np.ndarray:
        """Marks the classes that the inputs tell from the others within a slice. Labels that fell at random are not."""
        inside = self._inside[rows]
        lift = inside.counted(inside.chances * inside.is_label) * inside.weights.sum()
        return lift > LEAST_LIFT * inside.counted(inside.chances) * inside.counted(inside.is_label)

    def _beats_shift(self, expected: Expected, mistakes: Mistakes) -> bool:
        """Labels that are wrong more often than random ones follow a rule, which only a person can call wrong."""
        is_possible = mistakes.rate_range[0] < 1 - 1 / expected.num_classes
        return is_possible and mistakes.evidence - max(shift_of(expected).evidence, 0) > self.hurdle

    @cached_property
    def _inside(self) -> Expected:
        return self._expected(self.weights, self.folds)

    def _expected(self, weights: np.ndarray, folds: np.ndarray) -> Expected:
        """Returns calibrated scores, out of fold. Trees leave the rows of fold -1 unscored, and save their models."""
        setup, learner = self.setup, Boosting(self.setup)
        chosen: Learner = learner
        if not learner.is_useful() or setup.table_width < setup.features.shape[0]:
            chosen, folds = (
                KernelRidge(setup.effort.landmarks, setup.runtime.seed),
                np.where(folds < 0, self.folds, folds),
            )
        targets = Targets.hard(self.labels, setup.num_classes, weights)
        scores = chosen.cross_fit(setup.features, targets, folds, self.labels[:, None]).scores
        rows, scored = Expected.of(scores, self.labels, self.weights), np.flatnonzero((folds >= 0) & (weights > 0))
        return replace(rows, logits=calibration_of(rows[scored[:: -(-len(scored) // MOST_CALIBRATING)]]).applied(rows))

    def _suspect(self, each: Slice, partition: Partition) -> Suspect:
        rows = each.rows[self.weights[each.rows] > 0]
        is_own = self._counts - np.bincount(self.labels[rows], minlength=len(self._counts)) < priors.PRIOR_ROWS
        return Suspect(each, partition, rows[~is_own[self.labels[rows]]], is_own)

    @cached_property
    def _counts(self) -> np.ndarray:
        return np.bincount(self.labels[self.weights > 0], minlength=self.setup.num_classes)


def _without(weights: np.ndarray, slices: list[Slice]) -> np.ndarray:
    return weights * ~np.isin(np.arange(len(weights)), np.concatenate([each.rows for each in slices]))


def _are_alike(one: Slice, other: Slice) -> bool:
    """Whether they share most of their rows, as a month and its quarter do, or two columns that say the same."""
    shared = len(np.intersect1d(one.rows, other.rows, assume_unique=True))
    return shared > (0 if one.column == other.column else max(len(one.rows), len(other.rows)) / 2)


def _is_above(values: np.ndarray) -> bool:
    """Whether their mean is clearly above zero."""
    return bool(values.mean() * np.sqrt(len(values)) > priors.SIGNIFICANT * values.std())
