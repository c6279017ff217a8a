"""What a fitted model gives for each target. It imports nothing that trains, so that `predict` starts quickly."""

from steadfit.pipeline.outputs.classes import ClassOutputs
from steadfit.pipeline.outputs.numbers import NumberOutputs
from steadfit.pipeline.outputs.outputs import Outputs
from steadfit.pipeline.outputs.tags import TagOutputs

OUTPUTS: dict[str, Outputs] = {"class": ClassOutputs(), "tags": TagOutputs(), "number": NumberOutputs()}

__all__ = ["OUTPUTS", "Outputs"]
