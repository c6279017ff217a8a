"""From several models' scores to the log odds of each tag, or to a number with its spread."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from steadfit.models.calibration import Calibration
from steadfit.models.scale import Scale

LEVEL = 0.9  # of an interval, unless another is asked for
LEVELS = 201  # of the stored quantiles, evenly from 0 to 1
NO_FLOOR = -(2.0**100)


def tag_signals(scores: Tensor, shares: Tensor) -> Tensor:
    """From N×k×M to N×k×(M + 4). `shares` say how often each tag is given, which the first model's scores estimate.

    The signals are 1, the log odds of the share, the log of the first score over the share, the best first score among
    the row's other tags, and each model's score.
    """
    first, shares = scores[:, :, 0], shares.expand(scores.shape[:2])
    best = F.pad(first, (0, 1)).topk(2, dim=1).values
    rival = torch.where(first < best[:, :1], best[:, :1], best[:, 1:])
    bend = 0.5 * shares
    lift = (F.softplus(first / bend) + 0.02).log()
    return torch.cat([torch.stack([torch.ones_like(first), shares.logit(), lift, rival], 2), scores], 2)


class TagLink(nn.Module):
    """A logistic regression for each tag. A tag is predicted if its probability reaches `threshold`."""

    shares: Tensor
    weights: Tensor
    threshold: Tensor

    def __init__(self, models: int, tags: int) -> None:
        super().__init__()
        self.architecture = {"link": "tags", "models": models, "tags": tags}
        for name, shape in {"shares": [tags], "weights": [tags, models + 4], "threshold": []}.items():
            self.register_buffer(name, torch.zeros(shape))

    def forward(self, scores: Tensor) -> Tensor:
        """From N×K×M to N×K log odds."""
        return (tag_signals(scores, self.shares) * self.weights).sum(2)


def spread_signals(centres: Tensor, misses: Tensor) -> Tensor:
    """The log of a row's spread is linear in these. `misses` are a model's estimates of it, around 1."""
    return torch.stack([torch.ones_like(centres), centres, (centres.square() + 1).sqrt(), misses.clamp(0.2).log()], 1)


class NumberLink(nn.Module):
    """A blend of the models' scores, of which the first `bent` are on the bent scale, and the last is of the misses.

    An interval is the bent value plus the row's spread times the `quantiles` of the held-out rows' deviations.
    """

    weights: Tensor  # the intercept first
    bounds: Tensor  # of the bent scores, since what a line extrapolates on a log scale soon explodes
    floor: Tensor  # zero, if no value was negative
    slopes: Tensor
    quantiles: Tensor

    def __init__(self, models: int, bent: int, scale: Mapping[str, float]) -> None:
        super().__init__()
        self.architecture = {"link": "number", "models": models, "bent": bent, "scale": dict(scale)}
        self.bent, self.scale = bent, Scale(**scale)
        shapes = {"weights": [models], "bounds": [2], "floor": [], "slopes": [4], "quantiles": [LEVELS]}
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))

    def estimates(self, scores: Tensor) -> Tensor:
        """Returns each model's standard value, from N×M scores."""
        if not self.bent:
            return scores[:, :-1]
        bent = scores[:, : self.bent].clamp(self.bounds[0], self.bounds[1])
        return torch.cat([self.scale.unbent(bent), scores[:, self.bent : -1]], 1)

    def forward(self, scores: Tensor) -> Tensor:
        """From N×1×M to N×2: the standard value, and the score of the miss."""
        blended = self.weights[0] + (self.estimates(scores[:, 0]) * self.weights[1:]).sum(1)
        return torch.stack([blended, scores[:, 0, -1]], 1)

    def values(self, outputs: Tensor, level: float = LEVEL) -> Tensor:
        """Returns N×3 in the labels' own units: the expected value, and the ends of its interval."""
        return self.between(outputs, self.deviations(level))

    def deviations(self, level: float) -> list[float]:
        shares = np.linspace(0, 1, LEVELS)
        return np.interp([(1 - level) / 2, (1 + level) / 2], shares, self.quantiles.cpu().numpy()).tolist()

    def between(self, outputs: Tensor, deviations: list[float]) -> Tensor:
        floor = self.floor.to(outputs)
        centres = self.scale.bent(expected := outputs[:, 0].clamp(floor))
        spreads = (spread_signals(centres, outputs[:, 1]) * self.slopes.to(outputs)).sum(1).clamp(max=3).exp()
        ends = (self.scale.unbent(centres + each * spreads) for each in deviations)
        values = self.scale.plain(torch.stack([expected, *ends], 1))
        return torch.where(floor > NO_FLOOR, values.clamp(min=0), values)


LINKS: dict[str, Callable[..., nn.Module]] = {"class": Calibration, "tags": TagLink, "number": NumberLink}


def link_of(architecture: Mapping[str, Any]) -> nn.Module:
    arguments = dict(architecture)
    return LINKS[arguments.pop("link", "class")](**arguments)
