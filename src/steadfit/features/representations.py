"""The ways in which examples become a network's inputs. Each can be stored as JSON and arrays.

Only `Features` learn from the data that they transform; the others are complete once they are planned.
"""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from steadfit.data.batches import Inputs
from steadfit.data.examples import Examples
from steadfit.data.pixels import PixelFormat
from steadfit.features.blocks import Arrays, Features
from steadfit.models.pretrained import Backbone
from steadfit.ranks import Ranks


@dataclass
class Images:
    format: PixelFormat

    def transform(self, examples: Examples, ranks: Ranks) -> Inputs:
        return self.format.inputs(examples.inputs[0])

    fit_transform = transform

    def state(self) -> tuple[dict[str, Any], Arrays]:
        return self.format.state(), {}

    @classmethod
    def from_state(cls, config: dict[str, Any], arrays: Arrays) -> Self:
        return cls(PixelFormat(**config))


@dataclass
class Tokens:
    backbone: Backbone

    def transform(self, examples: Examples, ranks: Ranks) -> Inputs:
        texts = zip(*(column.values for column in examples.inputs), strict=True)
        return Inputs(self.backbone.tokens(["\n".join(parts) for parts in texts]))

    fit_transform = transform

    def state(self) -> tuple[dict[str, Any], Arrays]:
        return asdict(self.backbone), {}

    @classmethod
    def from_state(cls, config: dict[str, Any], arrays: Arrays) -> Self:
        return cls(Backbone(**config))


@dataclass
class AsGiven:
    """For the user's own module."""

    def transform(self, examples: Examples, ranks: Ranks) -> Inputs:
        values = examples.inputs[0].values
        return Inputs(values.astype(np.float32) if values.dtype.kind == "b" else values)

    fit_transform = transform

    def state(self) -> tuple[dict[str, Any], Arrays]:
        return {}, {}

    @classmethod
    def from_state(cls, config: dict[str, Any], arrays: Arrays) -> Self:
        return cls()


Representation = Features | Images | Tokens | AsGiven
REPRESENTATIONS: dict[str, type[Representation]] = {
    "features": Features,
    "images": Images,
    "tokens": Tokens,
    "as-given": AsGiven,
}
