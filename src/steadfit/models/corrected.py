"""A fitted model, mended by what checked rows have taught since."""

from typing import Any

from torch import Tensor, nn

from steadfit.models.calibration import Stack
from steadfit.models.catalogue import Architecture
from steadfit.models.network import Ensemble, Network

FLOOR = 1e-4  # of the first model's probabilities, so that it can be overruled however sure it is


class Corrected(nn.Module):
    """trust·log p(x) + head(features), where those are the inputs or, if `hidden`, the first network's features."""

    def __init__(
        self, base: Ensemble | Stack, head: Network, architecture: Architecture, trust: float, hidden: bool
    ) -> None:
        super().__init__()
        self.base, self.head = base, head
        self.architecture, self.trust, self.hidden = architecture, trust, hidden

    @property
    def members(self) -> nn.ModuleList:
        return self.base.members

    @property
    def combination(self) -> dict[str, Any]:
        own = {"architecture": self.architecture, "trust": self.trust, "hidden": self.hidden}
        return self.base.combination | {"correction": own}

    def forward(self, inputs: Tensor) -> Tensor:
        features = self.members[0].outputs(inputs)[0] if self.hidden else inputs  # type: ignore[operator]
        return self.trust * (self.base(inputs).softmax(1) + FLOOR).log() + self.head(features)


def uncorrected(model: Ensemble | Stack | Corrected) -> Ensemble | Stack:
    return model.base if isinstance(model, Corrected) else model
