"""The one way from scores and annotations to a posterior, for auto, named methods, `audit` and checked rows alike."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from steadfit.data.annotations import Annotations
from steadfit.data.batches import Inputs
from steadfit.data.scores import Scores, Targets
from steadfit.label_model.class_prior import chance_of_equal_classes, rebalanced
from steadfit.label_model.transition import fit_noise_model, is_better_than_chance
from steadfit.label_model.verified import calibration_to, corrected_posterior

FEWEST_TO_JUDGE = 100


@dataclass(frozen=True)
class Inference:
    posterior: Targets  # of the true class, given the inputs and the annotations
    # weights·scores + bias are the logits of the true class, given the inputs alone.
    weights: Tensor
    bias: Tensor
    better_than_chance: bool  # whether the scores say anything about the labels
    equal_classes: float  # the chance that the true classes are equally common


@dataclass(frozen=True)
class LabelModel:
    """The fields are what is known or assumed beforehand."""

    noise_rate: float | None = None
    equal_classes: float | None = None  # the chance; None infers it, from scores that were never rebalanced
    instance_dependent: bool = False  # needs scores that are wholly out of sample

    def infer(
        self,
        scores: Scores,
        annotations: Annotations,
        features: Inputs | None = None,
        held_out: np.ndarray | None = None,
    ) -> Inference:
        """`features` carry checks over to similar rows. `held_out` names the rows whose scores are out of sample."""
        labels, checks = torch.tensor(annotations.given), annotations.checks
        labelled = scores[labels >= 0], labels[labels >= 0]
        equal_classes = chance_of_equal_classes(*labelled) if self.equal_classes is None else float(self.equal_classes)
        model = fit_noise_model(*labelled, self.noise_rate, self.instance_dependent)
        if self.noise_rate is None:
            model = rebalanced(model, *labelled, equal_classes)
        posterior = corrected_posterior(scores, labels, model, checks, features)
        weights, bias = calibration_to(posterior, scores, model) if len(checks) else (model.weights, model.bias)
        if held_out is not None and len(held_out) >= FEWEST_TO_JUDGE:
            labelled = scores[torch.tensor(held_out)], labels[held_out]
        targets = Targets(scores.classes, posterior, scores.num_classes, annotations.best_known >= 0)
        return Inference(targets, weights, bias, is_better_than_chance(*labelled, model), equal_classes)


def transition_of(posterior: Targets, given: np.ndarray) -> np.ndarray:
    """T[i, j] = P(given j | true i), counted from the posterior."""
    labelled, classes = torch.tensor(given >= 0), posterior.num_classes
    cells = posterior.classes[labelled] * classes + torch.tensor(given)[labelled, None]
    counts = torch.zeros(classes**2).index_add_(0, cells.flatten(), posterior.probabilities[labelled].flatten())
    counts = counts.view(classes, classes)
    counts.diagonal().add_(1e-6)
    return counts.div_(counts.sum(1, keepdim=True)).numpy()
