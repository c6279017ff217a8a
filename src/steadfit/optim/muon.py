"""Muon (Jordan et al., 2024): momentum whose singular values are all pushed to one."""

from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer, ParamsT


def orthogonalised(matrix: Tensor, steps: int = 3) -> Tensor:
    """Roughly U·Vᵀ for matrix = U·S·Vᵀ, by a quintic Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T, steps).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(steps):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix


class Muon(Optimizer):
    """Muon for convolution filters that feed a batch norm; Nesterov SGD for groups with `filters=False`.

    The norm layer makes a filter's length meaningless, so it is held fixed and `lr` is a rate of turning. The
    iteration is rough by design, so a `dtype` of bfloat16 is precise enough for it.
    """

    def __init__(self, params: ParamsT, lr: float, momentum: float, dtype: torch.dtype = torch.float32) -> None:
        super().__init__(params, {"lr": lr, "momentum": momentum, "weight_decay": 0.0, "filters": True})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                state = self.state[weight]
                if not state:
                    state["momentum_buffer"] = torch.zeros_like(weight)
                grad = weight.grad.add(weight, alpha=group["weight_decay"])
                step = grad.add(state["momentum_buffer"].mul_(group["momentum"]).add_(grad), alpha=group["momentum"])
                if group["filters"]:
                    weight.mul_(len(weight) ** 0.5 / weight.norm())
                    step = orthogonalised(step.flatten(1).to(self.dtype)).reshape(step.shape)
                weight.sub_(step, alpha=group["lr"])
