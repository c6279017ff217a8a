"""What a model can be asked to predict. A fit and a review know their labels only through a `Target`."""

from steadfit.targets.classes import Classes
from steadfit.targets.numbers import Numbers
from steadfit.targets.tags import Tags
from steadfit.targets.target import Assumptions, Target

TARGETS: dict[str, type[Target]] = {"class": Classes, "tags": Tags, "number": Numbers}

__all__ = ["TARGETS", "Assumptions", "Target"]
