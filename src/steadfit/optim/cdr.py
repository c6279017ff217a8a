"""CDR: Xia, Liu, Han, Gong, Wang, Ge and Chang, "Robust early-learning", ICLR 2021."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, Literal

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer, ParamsT

from steadfit.optim.fused import FusedStep
from steadfit.optim.portable import PortableStep, Slot, critical_gradients


class CDR(Optimizer):
    """SGD in which only the critical weights follow the gradient, while the rest merely decay (Xia et al., 2021).

    Each step scores every weight w by |w·g|, where g is its gradient. With the noise rate τ, the top share 1-τ of the
    weights, ties included, is critical. Those have m = 1, and the others m = 0:

        rule="code":   w ← w - lr·((1-τ)·m·g + weight_decay·w)
        rule="paper":  w ← w - lr·((1-τ)·m·g + weight_decay·sign(w))

    The second rule ranks every parameter, while under the first, biases and norm layers take plain SGD steps.
    Parameters without a gradient are neither ranked nor changed.

    Parameters
    ----------
    params
        The parameters, or parameter groups. Groups with the same `noise_rate` share one ranking.
    lr
        The learning rate.
    noise_rate
        The share τ of wrong labels, from 0 to below 1.
    momentum
        As in `torch.optim.SGD`. The whole bracket above enters the momentum buffer.
    weight_decay
        The strength of the decay.
    rule
        `"code"` follows the authors' released code, and `"paper"` their paper.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 0.01,
        *,
        noise_rate: float,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        rule: Literal["code", "paper"] = "code",
    ) -> None:
        super().__init__(
            params,
            {"lr": lr, "noise_rate": noise_rate, "momentum": momentum, "weight_decay": weight_decay, "rule": rule},
        )

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        group = self.defaults | param_group
        if not 0 <= group["noise_rate"] < 1:
            raise ValueError(f"noise_rate must be at least 0 and below 1, not {group['noise_rate']}.")
        for name in ("lr", "momentum", "weight_decay"):
            if not group[name] >= 0:
                raise ValueError(f"{name} must be at least 0, not {group[name]}.")
        if group["rule"] not in ("code", "paper"):
            raise ValueError(f"rule must be 'code' or 'paper', not {group['rule']!r}.")
        super().add_param_group(param_group)

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = None if closure is None else closure()

        slots_by_rate: dict[float, list[Slot]] = defaultdict(list)
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    noise_rate = group["noise_rate"] if group["rule"] == "paper" or weight.ndim >= 2 else 0.0
                    slots_by_rate[noise_rate].append(self._slot(weight, weight.grad, group))

        for noise_rate, slots in slots_by_rate.items():
            step, threshold = ranked(slots, noise_rate)
            step.update(threshold, scale=1 - noise_rate)
        return loss

    def _slot(self, weight: Tensor, grad: Tensor, group: dict[str, Any]) -> Slot:
        velocity = None
        if group["momentum"]:
            state = self.state[weight]
            velocity = state.get("momentum_buffer")
            if velocity is None:
                velocity = state["momentum_buffer"] = torch.zeros_like(weight)
            elif velocity.stride() != weight.stride():  # loaded from a checkpoint with another memory layout
                velocity = state["momentum_buffer"] = torch.empty_like(weight).copy_(velocity)
        l1, l2 = (group["weight_decay"], 0.0) if group["rule"] == "paper" else (0.0, group["weight_decay"])
        return Slot(weight, grad.to_dense(), velocity, float(group["lr"]), group["momentum"], l1, l2)


@torch.no_grad()
def mask_gradients(parameters: Iterable[Tensor], noise_rate: float, rule: Literal["code", "paper"] = "code") -> None:
    """CDR's selection ahead of any other optimizer: the gradient g of each ranked weight becomes (1-τ)·m·g."""
    slots = [
        Slot(weight, weight.grad.to_dense())
        for weight in parameters
        if weight.grad is not None and (rule == "paper" or weight.ndim >= 2)
    ]
    if slots and noise_rate:
        _, threshold = ranked(slots, noise_rate)
        for slot, gradient in zip(slots, critical_gradients(slots, threshold, 1 - noise_rate), strict=True):
            slot.weight.grad = gradient


def ranked(slots: list[Slot], noise_rate: float) -> tuple[FusedStep | PortableStep, Tensor | float]:
    """Returns the step for these weights, and the least score of a critical one."""
    step = FusedStep(slots) if all(map(FusedStep.supports, slots)) else PortableStep(slots)
    critical = math.floor((1 - noise_rate) * step.size + 1e-6)  # (1 - 0.8)·10 is 1.99… in floating point
    if not 0 < critical < step.size:
        return step, 0.0 if critical else math.inf
    return step, step.kth_largest(critical)
