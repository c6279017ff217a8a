"""What every model offers a method: features, a head, and the parts in between."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from steadfit.hardware import image_layout, laid_out


class Network(nn.Module):
    """A `body` that makes features and a linear `head` that makes logits. Both come back as float32."""

    body: nn.Module
    head: nn.Linear
    uses_bfloat16 = False

    def forward(self, inputs: Tensor) -> Tensor:
        return self.outputs(inputs)[1]

    def outputs(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the features and the logits."""
        inputs = laid_out(inputs)
        if self.uses_bfloat16:
            with torch.autocast(inputs.device.type, torch.bfloat16):
                features = self.body(inputs).float()
        else:
            features = self.body(inputs)
        return features, self.head(features)

    def mixed_outputs(self, inputs: Tensor, partners: Tensor, weight: float) -> tuple[Tensor, Tensor]:
        """`outputs` of weight·inputs + (1 - weight)·inputs[partners]. Tokens cannot be mixed, so their features are."""
        if inputs.is_floating_point():
            return self.outputs(torch.lerp(inputs[partners], inputs, weight))
        features, logits = self.outputs(inputs)
        return torch.lerp(features[partners], features, weight), torch.lerp(logits[partners], logits, weight)

    def parts(self) -> list[nn.Module]:
        """Returns the stages that have weights, from the input to the head."""
        return [*(part for part in self.body.children() if any(True for _ in part.parameters())), self.head]

    def placed_on(self, device: torch.device) -> Self:
        """Moves the network to the device, and puts its filters in the layout that suits it."""
        for module in self.to(device).modules():
            if isinstance(module, nn.Conv2d):
                module.to(memory_format=image_layout(device))  # type: ignore[call-overload]
        return self

    def gains_from_bfloat16(self, device: torch.device) -> bool:
        """Whether it does on a device that is fast at bfloat16. Small layers lose more to the casts than they gain."""
        return False

    def calibrate(self, sample: Tensor) -> None:
        """Set whatever a fresh network takes from the data rather than learns."""


class Ensemble(nn.Module):
    """A weighted sum of its members' logits, plus a bias; by default, their mean."""

    bias: Tensor

    def __init__(self, members: Sequence[nn.Module], weights: Sequence[float] = (), bias: Tensor | None = None) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self.weights = list(weights) or [1 / len(members)] * len(members)
        self.register_buffer("bias", torch.zeros(()) if bias is None else bias)

    @property
    def combination(self) -> dict[str, Any]:
        return {"weights": self.weights}

    def favour(self, log_weights: Tensor) -> None:
        """Multiply each class's probability by a weight."""
        self.bias = self.bias + log_weights.to(self.bias.device)

    def forward(self, inputs: Tensor) -> Tensor:
        return sum(
            (weight * member(inputs) for weight, member in zip(self.weights, self.members, strict=True)), self.bias
        )


def reinitialise(part: nn.Module) -> None:
    for module in part.modules():
        if callable(reset := getattr(module, "reset_parameters", None)):
            reset()
