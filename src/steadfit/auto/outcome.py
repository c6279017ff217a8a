"""What either way of training hands back."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from steadfit.models.catalogue import Architecture
from steadfit.models.network import Ensemble
from steadfit.noise.shortlist import Shortlist


@dataclass(frozen=True)
class Outcome:
    model: Ensemble
    architectures: list[Architecture]
    shortlist: Shortlist
    posterior: Tensor  # of each candidate's being the true class
    informed: bool  # whether the inputs say anything about the labels
    history: list[dict[str, Any]]
    settings: dict[str, Any]  # as resolved
    name: str  # of the model
