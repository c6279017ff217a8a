"""The posterior over each row's true class, as one source of evidence after another is observed.

log p(true | x, evidence) = log p(true | x) + Σ over the sources of log p(what the source says | true)
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from scipy.special import softmax

from steadfit.data.scores import Targets
from steadfit.label_model.beliefs import Beliefs
from steadfit.label_model.noise import Noise


class Source(ABC):
    """Something that says something about the true classes: a column of labels, annotators, checks."""

    @abstractmethod
    def log_likelihood(self, beliefs: Beliefs) -> np.ndarray:
        """Returns N×k: of what the source says, if a candidate is the true class. A row's constant does not matter.

        A source may judge its own reliability by `beliefs`, which hold the sources before it.
        """

    def observed_by(self, beliefs: Beliefs) -> Beliefs:
        posterior = softmax(beliefs.log_posterior + self.log_likelihood(beliefs), 1)
        return replace(beliefs, posterior=posterior.astype(np.float32))

    def noise_range(self, earlier: tuple[float, float], beliefs: Beliefs) -> tuple[float, float]:
        """Returns the range of the noise rate, now that `beliefs` hold this source too."""
        return earlier


@dataclass(frozen=True)
class Inference:
    beliefs: Beliefs
    weights: np.ndarray  # of the rows in training; 0 where nothing is known of the class
    noise_range: tuple[float, float]
    better_than_chance: bool  # whether the scores, or the other votes, say anything about the labels
    noise: Noise | None = None  # a stored RUN has none

    @property
    def posterior(self) -> Targets:
        beliefs = self.beliefs
        tensors = torch.from_numpy(beliefs.classes), torch.from_numpy(beliefs.posterior)
        return Targets(*tensors, beliefs.num_classes, self.weights)

    def observing(self, source: Source) -> Self:
        beliefs = source.observed_by(self.beliefs)
        return replace(self, beliefs=beliefs, noise_range=source.noise_range(self.noise_range, beliefs))


def transition_of(posterior: Targets, given: np.ndarray) -> np.ndarray:
    """Returns T[i, j] = P(given j | true i), counted from the posterior."""
    labelled, classes = torch.tensor(given >= 0), posterior.num_classes
    cells = posterior.classes[labelled] * classes + torch.tensor(given)[labelled, None]
    counts = torch.zeros(classes**2).index_add_(0, cells.flatten(), posterior.probabilities[labelled].flatten())
    counts = counts.view(classes, classes)
    counts.diagonal().add_(1e-6)
    return counts.div_(counts.sum(1, keepdim=True)).numpy()
