"""Labels that are probably wrong, and what they should be."""

from typing import Any

import numpy as np
import torch

from steadfit.audit.finding import Evidence, Finding
from steadfit.data.labels import class_names
from steadfit.label_model import priors


def wrong_classes(evidence: Evidence) -> dict[str, Any]:
    posterior, given = evidence.inference.posterior, evidence.annotations.given
    is_given, is_open = posterior.classes == torch.tensor(given)[:, None], given >= 0
    p_wrong = posterior.probabilities.masked_fill(is_given, 0).sum(1).clamp(max=1).double().numpy() * is_open
    is_open[evidence.annotations.checks.positions] = is_open[evidence.annotations.checks.dropped] = False
    flagged = is_open & (p_wrong >= threshold_of(p_wrong[is_open])) & evidence.inference.better_than_chance
    if evidence.annotations.are_votes:  # the suggestion is the consensus, and so always the likeliest class
        flagged &= ~is_given.gather(1, posterior.probabilities.argmax(1, keepdim=True))[:, 0].numpy()

    # A flagged row is offered its best other class, even where the given one is still the likeliest single class.
    p_suggested, choice = posterior.probabilities.masked_fill(is_given & torch.tensor(flagged)[:, None], -1).max(1)
    return {
        "given": class_names(evidence.classes, given),
        "suggested": class_names(evidence.classes, posterior.classes.gather(1, choice[:, None])[:, 0].numpy()),
        "p_suggested": p_suggested.double().numpy().round(6),
        "p_wrong": p_wrong.round(6),
        "flagged": flagged,
    }


def threshold_of(p_wrong: np.ndarray) -> float:
    """The cut with the highest expected F1, which is near 0.5 when the models are sure and lower when they are not."""
    if not len(p_wrong):
        return 1.0
    ranked = np.sort(p_wrong)[::-1]
    expected_f1 = 2 * ranked.cumsum() / (np.arange(1, len(ranked) + 1) + ranked.sum())
    return max(float(ranked[expected_f1.argmax()]), priors.LEAST_FLAGGED)


_NUMBERS = dict.fromkeys(("low", "high", "p_suggested", "p_wrong"), "number")  # the first two only of numbers
LABEL_ISSUES = Finding(
    {"given": "label", "suggested": "label", **_NUMBERS, "flagged": "flag"},  # type: ignore[dict-item]
    lambda evidence: evidence.target.issues(evidence),
)
