"""A noise rate that the user gives.

It says how many labels are wrong, not which. People's mistakes on hard rows hardly show in the scores, so even the true
rate often lies above all that a transition matrix explains, and one that is forced to reach it swaps whole classes. So
the rate changes every label's odds by one factor, which gives the nearest posterior under which it holds.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit, logsumexp

from steadfit.label_model.beliefs import Beliefs
from steadfit.label_model.inference import Source


@dataclass(frozen=True)
class GivenRate(Source):
    labels: np.ndarray  # -1 where missing
    rate: float

    def log_likelihood(self, beliefs: Beliefs) -> np.ndarray:
        is_label, log_p = beliefs.classes == self.labels[:, None], beliefs.log_posterior.astype(float)
        log_odds = logsumexp(np.where(is_label, -np.inf, log_p), 1)[is_label.any(1)] - log_p[is_label]
        bounds = logit(self.rate) - log_odds.max() - 1, logit(self.rate) - log_odds.min() + 1
        return -brentq(lambda shift: expit(log_odds + shift).mean() - self.rate, *bounds) * is_label

    def noise_range(self, earlier: tuple[float, float], beliefs: Beliefs) -> tuple[float, float]:
        return self.rate, self.rate
