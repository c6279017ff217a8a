"""One class a row."""

from __future__ import annotations

import warnings
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from steadfit.audit.annotators import annotator_table
from steadfit.audit.finding import Evidence
from steadfit.audit.label_issues import wrong_classes
from steadfit.audit.reasons import reasons_for
from steadfit.audit.sampled import FEWEST_DRAWN, fairly_sampled, wilson
from steadfit.audit.summary import FEWEST_HELD_OUT, Audit
from steadfit.data.annotations import Annotations, Checks, annotations_of
from steadfit.data.examples import Examples
from steadfit.data.labels import class_numbers
from steadfit.data.scores import Scores, Targets
from steadfit.errors import DataWarning
from steadfit.features.embedding import Embedding
from steadfit.io.description import describe_classes
from steadfit.label_model import priors
from steadfit.label_model.acquisition import most_instructive
from steadfit.label_model.beliefs import Beliefs, normalised
from steadfit.label_model.calibrating import Scored
from steadfit.label_model.class_shares import chance_of_equal_classes, skew_of, towards_equal
from steadfit.label_model.inference import Inference, transition_of
from steadfit.label_model.noise import Noise, chance_of_guessing
from steadfit.learners.estimator import OwnEstimator
from steadfit.learners.growers import Grower
from steadfit.learners.learner import CrossFit
from steadfit.models.calibration import Calibration, Model
from steadfit.models.network import Ensemble
from steadfit.models.own import Kept
from steadfit.progress import progress_bar
from steadfit.sources.annotators import Annotators, from_votes_alone, overlap
from steadfit.sources.checks import CheckedPosterior, CheckedRows
from steadfit.sources.given_rate import GivenRate
from steadfit.sources.label_column import LabelColumn
from steadfit.sources.noisy_slices import NoisySlices
from steadfit.targets.correction import Correction, correction_for, held_out_hits
from steadfit.targets.target import Target

if TYPE_CHECKING:
    from steadfit.pipeline.stack import Learners

# Of the width, above the interval for the accuracy: the models that leave a row out have seen less than the final one.
HEADROOM = 0.15


class Classes(Target):
    grower, beliefs = Grower, Beliefs

    @classmethod
    def parse(cls, examples: Examples, merge_spellings: bool) -> tuple[np.ndarray, Annotations]:
        return annotations_of(examples, merge_spellings)

    @staticmethod
    def annotated(examples: Examples, classes: np.ndarray, audit: Audit | None = None) -> Annotations:
        """With the votes, if there are any, so that each annotator's record follows the answers."""
        assert audit
        given = class_numbers(audit.table["given"], classes)
        if audit.annotators is not None:
            with warnings.catch_warnings(action="ignore", category=DataWarning):  # the fit gave them
                voted = replace(annotations_of(examples)[1], num_classes=len(classes))
            if np.array_equal(voted.given, given):
                return voted
        return Annotations.single(given, len(classes))

    def described(self) -> str:
        given = self.annotations.given
        return describe_classes("Classes", self.classes, self.rows_of_each(given >= 0), int((given < 0).sum()))

    def rows_of_each(self, is_taken: np.ndarray) -> np.ndarray:
        return np.bincount(self.annotations.given[is_taken], minlength=len(self.classes))

    # The fit

    @property
    def _noisy(self) -> NoisySlices:
        doubtful = [each for each in self.slices if each.kind == "question" and each.is_scatter]
        return NoisySlices([each for each in self.slices if each.kind == "noisy"], self.annotations.given, doubtful)

    def given(self) -> Targets:
        annotations = self.annotations
        labels = from_votes_alone(annotations) if annotations.are_votes else annotations.given
        return self._noisy.corrected(Targets.hard(labels, annotations.num_classes, annotations.weights))

    @cached_property
    def strata(self) -> np.ndarray:
        return self.given().likeliest

    def judge(self, learners: Learners, briefly: bool) -> tuple[list[CrossFit], Inference]:
        """Where the posterior differs from the labels, it is the target of further rounds."""
        targets, members = learners.job.given_targets, learners.first()
        inference = first = learners.inferred(members)
        if not first.better_than_chance:
            return members, inference
        # Trees that are ahead would reach the regression only through the posterior, with the held-out labels in it.
        can_gain = learners.is_smooth or self.annotations.are_votes or self.assumed.equal_classes
        rounds = (learners.setup.effort.rounds - 1) * bool(can_gain and _differs(first, targets))
        if rounds and targets.num_classes > members[0].scores.classes.shape[1]:
            members = members[:1]  # the others' candidates would not be the next round's
        with progress_bar("Cross-validating", rounds) as show:
            for number in range(rounds):
                members[0] = learners.regressed(inference.posterior)
                inference = learners.inferred(members, first)
                show(number + 1)
        if not briefly and (further := learners.further(members[0])):
            members += learners.beside(members[0], further, inference.posterior if rounds else targets)
            inference = learners.inferred(members, first)
        return members, inference

    def train(
        self, learners: Learners, judges: list[CrossFit], unchecked: Inference, inference: Inference
    ) -> list[CrossFit]:
        """The judges become the classifier. They are trained again if the checks have changed the posterior."""
        if not (len(self.annotations.checks) and _differs(inference, unchecked.posterior)):
            return judges
        regression = learners.regressed(targets := inference.posterior)
        others = [*learners.further(regression, "checked"), *[learners.boosting] * learners.boosts]
        return [regression, *learners.beside(regression, others, targets)]

    def at_given_rate(self, inference: Inference, rate: float) -> Inference:
        return inference.observing(GivenRate(self.annotations.given, rate))

    def infer(self, scores: Scores, first: Inference | None = None) -> Inference:
        annotations, assumed, labels = self.annotations, self.assumed, self.annotations.given
        weights = annotations.weights * (labels >= 0)
        scored = Scored.of(
            scores, labels, (self._noisy.without(weights) > 0) / self.copies, assumed.scores_are_probabilities
        )
        noise = (first and first.noise) or Noise.inferred(scored.calibrator, assumed.is_clean, assumed.inputs_fix_class)
        classes = scored.scores.classes.numpy()
        prior, guessing = self._unbiased(classes, scored.under(noise.confusions), noise)
        beliefs = Beliefs(classes, prior, prior, prior, scores.num_classes, self.slices)
        from_inputs = Inference(beliefs, weights, noise.rate_range, noise.better_than_chance, noise)

        from_labels = from_inputs.observing(LabelColumn(labels, noise.confusions, guessing))
        if not annotations.are_votes:
            return self._noisy.with_own_confusions(from_labels)
        # The labels are the votes' majority, so the votes stand in their place.
        voted = from_inputs.observing(Annotators(annotations, from_labels))
        return replace(voted, better_than_chance=noise.better_than_chance or overlap(annotations))

    def _unbiased(self, classes: np.ndarray, prior: np.ndarray, noise: Noise) -> tuple[np.ndarray, float]:
        """Returns the prior without the labellers' guesses and their lean, and the chance of a guess."""
        labels, told, count = self.annotations.given, self.assumed.equal_classes, self.annotations.num_classes
        if self.assumed.is_clean:
            return prior, 0.0
        counts = np.bincount(labels[self._noisy.without(self.annotations.weights * (labels >= 0)) > 0], minlength=count)
        counts = counts[is_used := counts > 0]  # a class may be described, and have no row yet
        equal = (1 - noise.chance_of_none) * chance_of_equal_classes(counts) if told is None else float(told)
        doubt = 1 - (prior**2).sum(1).mean()
        traced = max(noise.guessing, chance_of_guessing(skew_of(counts) * bool(told), doubt, "skewed"))
        guessing = max(traced, equal * chance_of_guessing(noise.rate, doubt, "collected"))
        prior = normalised(prior ** (1 + priors.SHARPENING * traced))
        if equal > priors.LEAST_CHANGE:
            fewest, per_guess = priors.BALANCING_ROUNDS
            prior = towards_equal(classes, prior, is_used, equal, rounds=round(fewest + per_guess * traced))
        return prior, guessing

    def link(self, scores: Scores, inference: Inference) -> tuple[Calibration, np.ndarray]:
        assert inference.noise
        weights = inference.weights / self.copies / inference.weights[inference.weights > 0].mean()
        scored = Scored.of(scores, self.annotations.given, self._noisy.without(weights))
        # Votes and checks are evidence of mistakes that the labels alone do not show.
        is_alone = not self.annotations.are_votes and not len(self.annotations.checks)
        noise = inference.noise
        return scored.fitted_to(inference.beliefs, noise.confusions.floor, noise.chance_of_none * is_alone)

    def own_model(self, own: OwnEstimator, inference: Inference, table: pd.DataFrame, earlier: Model | None) -> Model:
        flagged, checked = table["flagged"].to_numpy(), self.annotations.checks.positions
        return Ensemble([Kept(own.fitted_to(inference.posterior, self.annotations.given, flagged, checked))])

    # Checks

    def checked(self, beliefs: Beliefs, checks: Checks, directions: np.ndarray | None) -> CheckedPosterior:
        """A class that only the answers name has to wait for a refit."""
        known = checks[checks.labels < self.annotations.num_classes]
        return CheckedRows(self.annotations.given, known, directions).posterior(beliefs)

    def most_instructive(
        self, checked: CheckedPosterior, checks: Checks, is_open: np.ndarray, count: int
    ) -> np.ndarray:
        assert checked.kernel
        # Before any answer, a label that was merely believed must not hide the model's doubt.
        chances = checked.posterior if len(checks) else (checked.posterior + checked.beliefs.prior) / 2
        return most_instructive(checked.kernel, chances, checks.positions, is_open, count)

    def measured(
        self, audit: Audit, checked: CheckedPosterior, embedding: Embedding | None, weights: np.ndarray, is_final: bool
    ) -> Audit:
        """Each row is predicted without its own answer."""
        checks = fairly_sampled(self.annotations.checks, audit.table)
        if checks.sampled.sum() < FEWEST_DRAWN:
            return audit
        before, after = held_out_hits(checked, checks, embedding, weights)
        if len(after) < FEWEST_DRAWN:
            return audit
        share, low, high = wilson(after)
        return replace(
            audit,
            accuracy=share,
            accuracy_interval=(low, min(1.0, high + HEADROOM * (high - low))),
            accuracy_without_checks=float(before.mean()),
            is_accuracy_of_judges=not is_final,
        )

    def correction(self, checked: CheckedPosterior, embedding: Embedding, weights: np.ndarray) -> Correction | None:
        return correction_for(checked[embedding.sample], embedding.sample, embedding, weights[embedding.sample])

    # The audit

    def issues(self, evidence: Evidence) -> dict[str, Any]:
        return wrong_classes(evidence)

    def reasons(self, table: pd.DataFrame, evidence: Evidence, earlier: pd.DataFrame) -> np.ndarray:
        return reasons_for(table, evidence, earlier)

    def summary(self, evidence: Evidence) -> dict[str, Any]:
        posterior = evidence.inference.posterior
        return {
            "transition": transition_of(posterior, self.annotations.given),
            "agreement": _agreement(evidence),
            "commonest": float((counts := posterior.counts).max() / counts.sum()),
            "annotators": annotator_table(evidence),
        }


def _agreement(evidence: Evidence) -> float | None:
    inference, given = evidence.inference, evidence.annotations.given
    rows = np.arange(len(given)) if evidence.held_out is None else evidence.held_out
    rows = rows[(given[rows] >= 0) & (inference.weights[rows] > 0)]
    if len(rows) < FEWEST_HELD_OUT:
        return None
    choice = inference.beliefs.predicted[rows].argmax(1)
    return float(np.mean(inference.beliefs.classes[rows, choice] == given[rows]))


def _differs(inference: Inference, trained_on: Targets) -> bool:
    """Whether enough of the posterior lies elsewhere than the targets that the models have learned."""
    beliefs = inference.beliefs
    shared = np.minimum(beliefs.posterior, trained_on.among(beliefs.classes)).sum(1) * (trained_on.weights > 0)
    return bool(1 - shared[inference.weights > 0].mean() > priors.LEAST_CHANGE)
