"""The user's own module, wrapped as a Network."""

import inspect
from typing import Any, Self

import torch
from torch import Tensor, nn

from steadfit.errors import InputError
from steadfit.hardware import laid_out
from steadfit.models.network import Network


def takes_mask(module: nn.Module) -> bool:
    """Whether it takes an attention mask with token ids: by name, as transformers do, or as its second argument."""
    return _names_its_inputs(module) or _mask_argument(module) is not None


def _mask_argument(module: nn.Module) -> inspect.Parameter | None:
    """Returns the second argument of `forward`, if that is required or is called a mask."""
    if not inspect.ismethod(module.forward):  # TorchScript's has no signature
        return None
    others = list(inspect.signature(module.forward).parameters.values())[1:2]
    positional = (each for each in others if each.kind == each.POSITIONAL_OR_KEYWORD)
    return next((each for each in positional if each.default is each.empty or "mask" in each.name), None)


def _names_its_inputs(module: nn.Module) -> bool:
    return getattr(module, "main_input_name", None) == "input_ids"


class OwnModule(Network):
    """Its last linear layer is taken for the head, and that layer's input for the features."""

    def __init__(self, module: nn.Module, classes: int) -> None:
        super().__init__()
        self.module, self.classes = module, classes

    def _last_linear(self) -> nn.Linear | None:
        layers = [layer for layer in self.module.modules() if isinstance(layer, nn.Linear)]
        return layers[-1] if layers and layers[-1].out_features == self.classes else None

    def _wants_mask(self, inputs: Tensor) -> bool:
        """An optional mask is passed only with padded tokens, since other integers have none."""
        mask = _mask_argument(self.module) if inputs.dtype == torch.int64 else None
        return mask is not None and (mask.default is mask.empty or bool((inputs < 0).any()))

    def _logits(self, inputs: Tensor) -> Tensor:
        if _names_its_inputs(self.module):
            output = self.module(input_ids=inputs.clamp(min=0), attention_mask=(inputs >= 0).long())
        elif self._wants_mask(inputs):
            output = self.module(inputs.clamp(min=0), (inputs >= 0).long())
        else:
            output = self.module(laid_out(inputs).contiguous())
        logits = getattr(output, "logits", output)
        if not isinstance(logits, Tensor) or logits.shape != (len(inputs), self.classes):
            found = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            raise InputError(
                f"The module returned {found} for {len(inputs)} rows; it must return one logit for each row "
                f"and each of the {self.classes} classes."
            )
        return logits.float()

    def forward(self, inputs: Tensor) -> Tensor:
        with torch.autocast(inputs.device.type, torch.bfloat16, enabled=self.uses_bfloat16):
            return self._logits(inputs)

    def outputs(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        head, seen = self._last_linear(), []
        if head is None:
            return (logits := self(inputs)), logits
        with head.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0])):
            logits = self(inputs)
        return seen[-1].flatten(1).float() if seen else logits, logits

    def placed_on(self, device: torch.device) -> Self:
        # Not channels-last, on which code that calls .view() breaks.
        return self.to(device)

    def parts(self) -> list[nn.Module]:
        head = self._last_linear()
        parts = [part for part in self.module.children() if any(True for _ in part.parameters())] or [self.module]
        return parts if head is None else [*(part for part in parts if head not in part.modules()), head]


class Kept(nn.Module):
    """Holds the place of the user's own fitted estimator, which they keep: it has no tensors to store."""

    def __init__(self, estimator: Any) -> None:
        super().__init__()
        self.estimator = estimator
