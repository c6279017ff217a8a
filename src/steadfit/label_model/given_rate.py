"""Holding the audit to a noise rate that the user gives.

The rate says how many labels are wrong, not which. People's mistakes on hard rows hardly show in the scores, so even
the true rate often lies above all that a transition matrix explains, and one that is forced to reach it swaps whole
classes. So the label model is fitted without the rate, which then only sets the level of its doubts.
"""

from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import brentq
from scipy.special import expit, logit, softmax

from steadfit.data.annotations import Annotations
from steadfit.errors import warn
from steadfit.label_model.model import Inference
from steadfit.label_model.verified import learn

LEAST_PROBABILITY = 1e-37  # near the least that float32 holds


def held_to_rate(inference: Inference, annotations: Annotations, rate: float) -> Inference:
    """Checked rows may still overrule it."""
    low, high = inference.noise_range
    if rate > high:
        warn(
            f"The labels show a noise rate of {low:.1%} to {high:.1%}, below the given {rate:.1%}. The audit is held "
            "to the given rate, so if that is too high, right labels are flagged."
        )
    beliefs, given = inference.beliefs, annotations.given
    beliefs = replace(beliefs, posterior=tilted(beliefs.posterior, beliefs.classes == given[:, None], rate))
    lesson = inference.lesson and learn(beliefs, given, annotations.checks, inference.lesson.kernel.directions)
    posterior = replace(inference.posterior, probabilities=torch.tensor((lesson or beliefs).posterior))
    return replace(inference, posterior=posterior, beliefs=beliefs, lesson=lesson, noise_range=(rate, rate))


def tilted(posterior: np.ndarray, is_given: np.ndarray, rate: float) -> np.ndarray:
    """The nearest posterior under which that share of the labels is wrong: every label's odds change by one factor."""
    posterior = posterior.clip(LEAST_PROBABILITY)
    p_wrong = posterior.sum(1, where=~is_given, dtype=float)[is_given.any(1)]
    log_odds = np.log(p_wrong / posterior[is_given])
    bounds = logit(rate) - log_odds.max() - 1, logit(rate) - log_odds.min() + 1
    shift = brentq(lambda shift: expit(log_odds + shift).mean() - rate, *bounds)
    return softmax(np.log(posterior) - np.float32(shift) * is_given, 1)
