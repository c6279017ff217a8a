"""Which slices have labels at odds with the rest.

A cheap screen ranks all slices, and the oddest are examined in turn. A slice that proves noisy is set aside, and the
rest are ranked anew. Evidence counts only beyond the log of the number of slices that were tried.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest

import numpy as np

from steadfit.data.batches import Inputs
from steadfit.effort import EFFORTS
from steadfit.label_model import priors
from steadfit.label_model.odd_labels import mistakes_of, rough_evidence
from steadfit.learners.learner import Setup
from steadfit.slices.candidates import FEWEST_ROWS, Partition, Slice
from steadfit.slices.examination import Examiner, Odd, Suspect, lead_of, without
from steadfit.slices.screen import Screen

EFFORT = replace(EFFORTS["quick"], boosting_rate=0.25)
FOLDS = 4
MOST_QUESTIONS = 3  # and so the most models that are trained without finding a noisy slice
MOST_SCREENED, MOST_SHORTLISTED = 1000, 12
LARGEST_SHARE = 0.8  # of the rows in one slice, since the others must teach a model


def search(
    setup: Setup,
    is_date: np.ndarray,
    partitions: list[Partition],
    labels: np.ndarray,
    weights: np.ndarray,
    folds: np.ndarray,
) -> tuple[list[Odd], set[Slice]]:
    """Returns the noisy slices followed by those that raise a question, and all that were compared.

    `is_date` marks the features of dates.
    """
    setup = replace(setup, effort=EFFORT)
    stage = Stage(setup, _undated(setup, is_date), labels, weights, folds, partitions)
    noisy, examined, compared = list[Odd](), list[Slice](), {each.slice for each in stage.candidates}
    questions = list[list[Odd]]()  # of each examination that found no noisy slice
    while len(questions) + bool(noisy) < MOST_QUESTIONS and (suspects := stage.next_suspects(examined)):
        found = stage.examiner.examined(suspects)
        if new := [each for each in found if each.is_noisy]:
            noisy += new
            stage = replace(stage, weights=without(stage.weights, [each.slice for each in new]))
        else:
            questions.append([each for each in found if each.mistakes.evidence > stage.examiner.hurdle])
            examined += [each.slice for each in suspects]
    return noisy + _in_turns(questions)[:MOST_QUESTIONS], compared


@dataclass(frozen=True)
class Stage:
    """The search among the rows that have weight: those with a label, outside the noisy slices found so far."""

    setup: Setup
    undated: Setup
    labels: np.ndarray
    weights: np.ndarray
    folds: np.ndarray
    partitions: list[Partition]

    @cached_property
    def candidates(self) -> list[Suspect]:
        """The slices that have enough rows to judge, and leave enough others to judge by."""
        large = [(each, whole) for whole in self.partitions for each in whole.slices if len(each.rows) >= FEWEST_ROWS]
        large.sort(key=lambda pair: (not pair[1].is_source, -len(pair[0].rows)))
        has_weight, most, found = self.weights > 0, LARGEST_SHARE * self.weights.sum(), []
        by_class = np.bincount(self.labels[has_weight], minlength=self.setup.num_classes)
        by_fold = np.bincount(self.folds[has_weight])
        for each, partition in large[:MOST_SCREENED]:
            rows = each.rows[has_weight[each.rows]]
            other_folds = np.count_nonzero(by_fold - np.bincount(self.folds[rows], minlength=len(by_fold)))
            is_own = by_class - np.bincount(self.labels[rows], minlength=len(by_class)) < priors.PRIOR_ROWS
            rows = rows[~is_own[self.labels[rows]]]
            if FEWEST_ROWS <= self.weights[rows].sum() <= most and other_folds > 1:
                found.append(Suspect(each, partition, rows, is_own))
        return found

    @cached_property
    def examiner(self) -> Examiner:
        hurdle = float(np.log(len(self.candidates))) + priors.SLICE_EVIDENCE
        return Examiner(self.setup, self.undated, self.labels, self.weights, self.folds, hurdle)

    @cached_property
    def shortlist(self) -> list[Suspect]:
        """Real effects can be far larger than a site's mistakes, so slices that no shift explains come first."""
        if not self.candidates:
            return []
        screen = Screen(self.undated.features, self.labels, self.weights, self.setup.num_classes)
        hurdle = self.examiner.hurdle - priors.SLICE_EVIDENCE / 2  # lower, since the screen is a weak model

        def screened(each: Suspect) -> Suspect:
            return each._replace(evidence=rough_evidence(screen.expected(each.rows), each.own_classes))

        def is_scatter(each: Suspect) -> bool:
            mistakes = mistakes_of(expected := screen.expected(each.rows), each.own_classes)
            return mistakes.kind != "default" and lead_of(mistakes, expected) > self.examiner.hurdle

        odd = [each for each in map(screened, self.candidates) if each.evidence > hurdle]
        oddest = sorted(odd, key=lambda each: -each.evidence)[:MOST_SHORTLISTED]
        return sorted(oddest, key=lambda each: not is_scatter(each))

    def next_suspects(self, examined: list[Slice]) -> list[Suspect]:
        """Returns the oddest slice that is left, with any of its column that are nearly as odd, up to half the rows."""
        left = [each for each in self.shortlist if not any(_are_alike(each.slice, other) for other in examined)]
        fellows = [
            each for each in left if each.partition is left[0].partition and each.evidence > left[0].evidence / 2
        ]
        sizes = np.cumsum([self.weights[each.rows].sum() for each in fellows])
        return fellows[: max(1, np.searchsorted(sizes, self.weights.sum() / 2))]


def _undated(setup: Setup, is_date: np.ndarray) -> Setup:
    kept = np.delete(np.arange(setup.features.shape[0]), np.flatnonzero(is_date))
    if not is_date.any() or not len(kept):
        return setup
    features = Inputs(setup.features.matrix(np.arange(len(setup.features)))[:, kept])
    width, columns = (count - int(is_date.sum()) for count in (setup.table_width, setup.table_columns))
    return replace(setup, features=features, table_width=width, table_columns=columns)


def _in_turns(questions: list[list[Odd]]) -> list[Odd]:
    """Returns each column's oddest slice before any column's second."""
    turns = (filter(None, turn) for turn in zip_longest(*questions))
    return [each for turn in turns for each in sorted(turn, key=lambda odd: -odd.mistakes.evidence)]


def _are_alike(one: Slice, other: Slice) -> bool:
    """Whether they overlap as a month and its quarter do, or mostly, as in two columns that say the same."""
    shared = len(np.intersect1d(one.rows, other.rows, assume_unique=True))
    return shared > (0 if one.column == other.column else max(len(one.rows), len(other.rows)) / 2)
