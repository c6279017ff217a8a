"""What the rows that were drawn at random and checked say about all rows."""

import numpy as np

from steadfit.data.annotations import Checks


def wilson(hits: np.ndarray) -> tuple[float, float, float]:
    """Returns the share of hits, and its 95% interval."""
    from scipy.stats import binomtest

    low, high = binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    return float(hits.mean()), float(low), float(high)


def sampled_noise_rate(checks: Checks, labels: np.ndarray) -> tuple[float, float, float] | None:
    """Returns the share of wrong labels among the random rows, and its interval; with all rows checked, exactly."""
    given = labels[checks.positions]
    is_wrong = checks.labels != given
    if (given >= 0).sum() == (labels >= 0).sum() > 0:
        rate = float(is_wrong[given >= 0].mean())
        return rate, rate, rate
    is_drawn = checks.sampled & (given >= 0)
    return wilson(is_wrong[is_drawn]) if is_drawn.any() else None
