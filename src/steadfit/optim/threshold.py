"""The k-th largest of many scores, exactly, without sorting them or copying them into one array.

A sample brackets the answer. One pass counts the scores around the bracket and collects the few inside it, and only
those are partitioned. A bracket that misses is replaced by the side on which the answer lies.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

# Standard errors of the sample quantile on each side of the bracket: it misses about once in 2,000 steps.
MARGIN = 3.5


class Tally(NamedTuple):
    """Scores around a bracket. Ties with its ends are counted, not collected, so that many zeros cost nothing."""

    above_high: int
    from_high: int
    inside: np.ndarray
    from_low: int


class Scores(Protocol):
    """Non-negative scores, in which NaN ranks above everything."""

    size: int

    def sample(self, stride: int) -> np.ndarray: ...

    def tally(self, low: float, high: float) -> Tally: ...


def kth_largest(scores: Scores, k: int) -> float:
    if k <= 0:
        return math.inf
    if k >= scores.size:
        return 0.0
    low, high = _bracket(scores, k)
    while True:
        tally = scores.tally(low, high)
        if k <= tally.above_high:
            if high == math.inf:
                return high
            low, high = high, math.inf
        elif k <= tally.from_high:
            return high
        elif (position := tally.from_high + len(tally.inside) - k) >= 0:
            return float(np.partition(tally.inside, position)[position])
        elif k <= tally.from_low:
            return low
        else:
            low, high = 0.0, low


def _bracket(scores: Scores, k: int) -> tuple[float, float]:
    # A sample of n^(2/3) balances the cost of drawing it against the width of the bracket.
    sample = np.sort(scores.sample(stride=int(2 * scores.size ** (1 / 3)) | 1))
    sample = np.nan_to_num(sample, nan=np.inf, posinf=np.inf)
    share_below = 1 - k / scores.size
    centre = share_below * len(sample)
    reach = MARGIN * math.sqrt(centre * (1 - share_below)) + 1
    first, last = math.floor(centre - reach), math.ceil(centre + reach)
    return float(sample[first]) if first >= 0 else 0.0, float(sample[last]) if last < len(sample) else math.inf
