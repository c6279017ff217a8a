"""The units in which numbers are learned."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

TAIL = 0.15  # beyond these quantiles, many values may be slips


@dataclass(frozen=True)
class Scale:
    """`standard` is linear. So is `bent`, unless there is a `knee`, beyond which it is logarithmic."""

    origin: float
    unit: float
    knee: float = 0.0
    log_unit: float = 1.0

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        """Amounts that are skewed to the right are bent as far as makes them symmetric."""
        low, middle, high = np.quantile(values, [TAIL, 0.5, 1 - TAIL]).tolist()
        unit = (high - low) / 2 or float(values.std()) or 1.0
        if low < 0 or high - middle <= 1.15 * (middle - low) or middle == low:
            return cls(middle, unit)
        knees = np.geomspace(float(np.quantile(values[values > 0], TAIL)) / 2, 2 * high, 12)
        lows, middles, highs = np.arcsinh(np.array([[low], [middle], [high]]) / knees)
        best = np.abs((highs + lows - 2 * middles) / (highs - lows)).argmin()
        return cls(middle, unit, float(knees[best]), float(highs[best] - lows[best]) / 2)

    def standard(self, values: Tensor) -> Tensor:
        return (values - self.origin) / self.unit

    def plain(self, standard: Tensor) -> Tensor:
        return standard * self.unit + self.origin

    def bent(self, standard: Tensor) -> Tensor:
        if not self.knee:
            return standard
        return (torch.asinh(self._in_knees(standard)) - math.asinh(self.origin / self.knee)) / self.log_unit

    def unbent(self, bent: Tensor) -> Tensor:
        if not self.knee:
            return bent
        knees = torch.sinh(bent * self.log_unit + math.asinh(self.origin / self.knee))
        return knees * (self.knee / self.unit) - self.origin / self.unit

    def log_slope(self, standard: Tensor) -> Tensor:
        """Returns that of `bent`, but for a constant."""
        return -self._in_knees(standard).square().log1p() / 2 if self.knee else torch.zeros_like(standard)

    def _in_knees(self, standard: Tensor) -> Tensor:
        return standard * (self.unit / self.knee) + self.origin / self.knee
