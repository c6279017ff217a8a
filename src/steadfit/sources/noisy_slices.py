"""Slices whose labels have confusions of their own. Their mistakes stay out of the judges and of the others' noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from steadfit.data.scores import Targets
from steadfit.label_model import priors
from steadfit.label_model.beliefs import normalised
from steadfit.label_model.inference import Inference
from steadfit.label_model.odd_labels import Expected, mistakes_of
from steadfit.label_model.rivals import Rival

MOST_TARGETS = 8  # classes of a row


@dataclass(frozen=True)
class NoisySlices:
    slices: list[Rival]  # each with its rows' posterior, under a model that has not seen them
    labels: np.ndarray
    # Questions that look like scatter. Their labels stand, but would make the others' look noisy too.
    doubtful: Sequence[Rival] = ()

    def without(self, weights: np.ndarray) -> np.ndarray:
        """Returns those of the other rows. A class that only these slices have keeps its rows, or it is lost."""
        others, is_labelled = weights.copy(), self.labels >= 0  # a row without a label has weight once it is checked
        for each in (apart := [*self.slices, *self.doubtful]):
            others[each.rows] = 0
        for each in apart:
            labels, elsewhere = self.labels[each.rows], self.labels[is_labelled & (others > 0)]
            is_own = np.bincount(elsewhere, minlength=labels.max() + 1)[labels] < priors.PRIOR_ROWS
            kept = each.rows[is_own & (each.likeliest == labels)]
            others[kept] = weights[kept]
        return others

    def corrected(self, given: Targets) -> Targets:
        """Returns what the judges learn: the labels, and in these slices the posterior."""
        if not self.slices:
            return given
        width = min(MOST_TARGETS, given.num_classes)
        classes, chances = given.classes.repeat(1, width), torch.eye(1, width).repeat(len(self.labels), 1)
        for each in self.slices:
            top = torch.tensor(each.probabilities).topk(width)
            classes[each.rows] = torch.tensor(each.classes).gather(1, top.indices)
            chances[each.rows] = top.values / top.values.sum(1, keepdim=True)
        return replace(given, classes=classes, probabilities=chances)

    def with_own_confusions(self, pooled: Inference) -> Inference:
        """The posterior under the others' confusions becomes each slice's rival, so that checks can bring it back."""
        beliefs, labelled = pooled.beliefs, (self.labels >= 0).sum()
        posterior, bounds, rivals = beliefs.posterior.copy(), np.array(pooled.noise_range), []
        for each in self.slices:
            rows, classes = each.rows, beliefs.classes[each.rows]
            logits = np.log(beliefs.prior[rows].astype(float) + 1e-12)
            expected = Expected(classes, logits, self.labels[rows], np.ones(len(rows)), beliefs.num_classes)
            mistakes = mistakes_of(expected)
            posterior[rows] = normalised(expected.posterior(mistakes.confusions))
            bounds += len(rows) / labelled * np.subtract(mistakes.rate_range, pooled.noise_range)
            rivals.append(
                replace(each, classes=classes, probabilities=beliefs.posterior[rows], rate_range=mistakes.rate_range)
            )
        others = [each for each in beliefs.rivals if each.kind != "noisy"]
        beliefs = replace(beliefs, posterior=posterior, rivals=(*rivals, *others))
        return replace(pooled, beliefs=beliefs, noise_range=(float(bounds[0]), float(bounds[1])))
