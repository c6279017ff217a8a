"""What the rows that were drawn at random and checked say about all rows."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from steadfit.data.annotations import Checks

FEWEST_TO_VERIFY = 30  # random rows
FEWEST_DRAWN = 10  # for a model to be measured on them
# What the labels reveal of the noise rate is worth this many random rows, if it is right and if it is not.
PRIOR_ROWS = np.array([100, 4])
BY_CHANCE = 0.02  # that a fair sample has so few rows of some batch


def wilson(hits: np.ndarray) -> tuple[float, float, float]:
    """Returns the share of hits, and its 95% interval."""
    return _wilson(int(hits.sum()), len(hits))


@cache  # thousands of small slices have few distinct counts
def _wilson(hits: int, count: int) -> tuple[float, float, float]:
    from scipy.stats import binomtest

    low, high = binomtest(hits, count).proportion_ci(method="wilson")
    return hits / count, float(low), float(high)


def fairly_sampled(checks: Checks, table: pd.DataFrame) -> Checks:
    """Returns the checks, with only those marked as random that are a fair sample of the audit's labels as they are.

    A sample of the earlier batches says nothing of a new one, so it counts only as far as the new one has its share.
    """
    from scipy.stats import binom

    is_drawn = checks.sampled.copy()
    if "batch" in table and is_drawn.any():
        batches = pd.factorize(table["batch"])[0]
        sizes, own = np.bincount(batches, table["given"].notna()), batches[checks.positions]
        shares, drawn = sizes / sizes.sum(), np.bincount(own, is_drawn, len(sizes))
        if (is_short := binom.cdf(drawn, drawn.sum(), shares) < BY_CHANCE / (len(sizes) - 1 or 1)).any():
            size = (drawn[is_short] / shares[is_short]).min()
            is_drawn &= pd.Series(is_drawn).groupby(own).cumsum().to_numpy() <= (size * shares[own]).round()
    return replace(checks, sampled=is_drawn)


def sampled_noise_rate(
    checks: Checks, labels: np.ndarray, expected: float | None = None
) -> tuple[float, float, float] | None:
    """Returns the share of wrong labels and its interval, from the random rows; with all rows checked, exactly.

    The interval rests on those rows alone. The estimate also takes in the share that was `expected`.
    """
    given = labels[checks.positions]
    is_wrong = checks.labels != given
    if (given >= 0).sum() == (np.delete(labels, checks.dropped) >= 0).sum() > 0:
        rate = float(is_wrong[given >= 0].mean())
        return rate, rate, rate
    drawn = is_wrong[checks.sampled & (given >= 0)]
    if not len(drawn):
        return None
    share, low, high = wilson(drawn)
    return share if expected is None else updated(expected, drawn), low, high


def updated(expected: float, hits: np.ndarray) -> float:
    """Returns the posterior mean of a share, under a narrow and a wide beta prior around the `expected` one."""
    from scipy.special import betaln, softmax

    prior = PRIOR_ROWS * np.array([[expected], [1 - expected]]) + 0.5
    posterior = prior + np.array([[hits.sum()], [len(hits) - hits.sum()]])
    return float(softmax(betaln(*posterior) - betaln(*prior)) @ (posterior[0] / posterior.sum(0)))
