"""One label a row, which arose from the true class through a transition matrix."""

from dataclasses import dataclass

import numpy as np

from steadfit.label_model import priors
from steadfit.label_model.beliefs import Beliefs
from steadfit.label_model.inference import Source
from steadfit.label_model.likelihood import Confusions


@dataclass(frozen=True)
class LabelColumn(Source):
    labels: np.ndarray  # -1 where missing
    confusions: Confusions
    # The chance that the labeller only guessed, as the model does. That is right on an easy row, and says nothing new.
    guessing: float = 0.0

    def log_likelihood(self, beliefs: Beliefs) -> np.ndarray:
        chances = self.confusions.at(beliefs.classes, self.labels[:, None])
        expected = (beliefs.prior * chances).sum(1, keepdims=True)
        return np.log((1 - self.guessing) * chances + self.guessing * expected)

    def noise_range(self, earlier: tuple[float, float], beliefs: Beliefs) -> tuple[float, float]:
        """Where labellers guess, any label that the models disagree with may be a mistake."""
        if self.guessing < priors.LEAST_CHANGE:
            return earlier
        predicted = np.take_along_axis(beliefs.classes, beliefs.prior.argmax(1)[:, None], 1)[:, 0]
        disputed = float(np.mean((predicted != self.labels)[self.labels >= 0]))
        return earlier[0], max(earlier[1], min(disputed + priors.MARGIN, 1.0))
