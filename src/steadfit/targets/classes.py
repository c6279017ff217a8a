"""One class a row."""

from dataclasses import replace

import numpy as np

from steadfit.data.annotations import Annotations, annotations_of
from steadfit.data.examples import Examples
from steadfit.data.scores import Scores, Targets
from steadfit.label_model import priors
from steadfit.label_model.beliefs import Beliefs, normalised
from steadfit.label_model.calibrating import Scored
from steadfit.label_model.class_shares import chance_of_equal_classes, skew_of, towards_equal
from steadfit.label_model.inference import Inference
from steadfit.label_model.noise import Noise, chance_of_guessing
from steadfit.models.calibration import Calibration
from steadfit.sources.annotators import Annotators, from_votes_alone, overlap
from steadfit.sources.label_column import LabelColumn
from steadfit.sources.noisy_slices import NoisySlices
from steadfit.targets.target import Target


class Classes(Target):
    @staticmethod
    def parse(examples: Examples, merge_spellings: bool) -> tuple[np.ndarray, Annotations]:
        return annotations_of(examples, merge_spellings)

    @property
    def _noisy(self) -> NoisySlices:
        doubtful = [each for each in self.slices if each.kind == "question" and each.is_scatter]
        return NoisySlices([each for each in self.slices if each.kind == "noisy"], self.annotations.given, doubtful)

    def given(self) -> Targets:
        annotations = self.annotations
        labels = from_votes_alone(annotations) if annotations.are_votes else annotations.given
        return self._noisy.corrected(Targets.hard(labels, annotations.num_classes, annotations.weights))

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
