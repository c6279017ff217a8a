"""A fitted model, mended by what checked rows have taught since."""

from typing import Any

from torch import Tensor, nn

from steadfit.models.calibration import Stack
from steadfit.models.catalogue import Architecture
from steadfit.models.network import Ensemble, Network

FLOOR = 1e-4  # of the first model's probabilities, so that it can be overruled however sure it is


class Corrected(nn.Module):
    """trust·log p(x) + head(features), where those are the inputs or, if `hidden`, the first network's features.

    A model of tags or of a number `is_linear`: its own outputs stand for log p. Tags get a new `threshold`.
    """

    def __init__(
        self,
        base: Ensemble | Stack,
        head: Network,
        architecture: Architecture,
        trust: float,
        hidden: bool,
        is_linear: bool = False,
        threshold: float | None = None,
    ) -> None:
        super().__init__()
        self.base, self.head = base, head
        self.architecture, self.trust, self.hidden = architecture, trust, hidden
        self.is_linear, self.threshold = is_linear, threshold

    @property
    def members(self) -> nn.ModuleList:
        return self.base.members

    @property
    def combination(self) -> dict[str, Any]:
        own = {"architecture": self.architecture, "trust": self.trust, "hidden": self.hidden}
        own |= {"is_linear": True, "threshold": self.threshold} if self.is_linear else {}
        return self.base.combination | {"correction": own}

    def forward(self, inputs: Tensor) -> Tensor:
        features = self.members[0].outputs(inputs)[0] if self.hidden else inputs  # type: ignore[operator]
        outputs = self.base(inputs)
        return self.trust * (outputs if self.is_linear else (outputs.softmax(1) + FLOOR).log()) + self.head(features)


def uncorrected(model: Ensemble | Stack | Corrected) -> Ensemble | Stack:
    return model.base if isinstance(model, Corrected) else model
