"""What a model can be asked to predict. A fit knows its labels only through a `Target`."""

from steadfit.targets.classes import Classes
from steadfit.targets.target import Assumptions, Target

TARGETS: dict[str, type[Target]] = {"class": Classes}

__all__ = ["TARGETS", "Assumptions", "Target"]
