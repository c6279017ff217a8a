"""The optimizer that a recipe asks for, and its schedule."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from steadfit.hardware import is_fast_at_bfloat16
from steadfit.training.recipe import Recipe

LARGE_FILTERS = 2**17  # weights; on fewer, Muon's iteration is too cheap to be worth rounding


def new_optimizer(
    recipe: Recipe, parameters: Sequence[nn.Parameter], noise_rate: float, selects_weights: bool = False
) -> Optimizer:
    """If it `selects_weights`, it gets the gradients of CDR's critical weights alone."""
    if not selects_weights:
        return _named_optimizer(recipe, parameters, noise_rate)
    if recipe.optimizer in ("sgd", "cdr"):
        return _named_optimizer(replace(recipe, optimizer="cdr"), parameters, noise_rate)
    from steadfit.optim.cdr import mask_gradients

    def select(optimizer: Optimizer, *_: Any) -> None:
        mask_gradients(parameters, optimizer.param_groups[0]["noise_rate"], recipe.cdr_rule)

    optimizer = _named_optimizer(recipe, parameters, noise_rate)
    optimizer.param_groups[0]["noise_rate"] = noise_rate
    optimizer.register_step_pre_hook(select)
    return optimizer


def _named_optimizer(recipe: Recipe, parameters: Sequence[nn.Parameter], noise_rate: float) -> Optimizer:
    fused = all(parameter.device.type in ("cpu", "cuda") for parameter in parameters)
    if recipe.optimizer == "adamw":
        return torch.optim.AdamW(parameters, recipe.lr, weight_decay=recipe.weight_decay, fused=fused)
    if recipe.optimizer == "cdr":
        from steadfit.optim.cdr import CDR

        return CDR(
            parameters,
            recipe.lr,
            noise_rate=noise_rate,
            momentum=recipe.momentum,
            weight_decay=recipe.weight_decay,
            rule=recipe.cdr_rule,
        )
    if recipe.optimizer == "muon":
        from steadfit.optim.muon import Muon

        others = {"filters": False, "momentum": 0.85, "weight_decay": recipe.weight_decay}
        groups: list[dict[str, Any]] = [
            {"params": [p for p in parameters if p.ndim == 4]},
            {"params": [p for p in parameters if p.ndim != 4], **others},
        ]
        is_large = max(p.numel() for p in parameters) >= LARGE_FILTERS
        is_rough = is_large and recipe.precision != "float32" and is_fast_at_bfloat16(parameters[0].device)
        return Muon(groups, recipe.lr, recipe.momentum, torch.bfloat16 if is_rough else torch.float32)
    optimizer = torch.optim.SGD(parameters, recipe.lr, recipe.momentum, weight_decay=recipe.weight_decay, fused=fused)
    if recipe.momentum:
        # The fused step fails if some parameters have a buffer and others, unused so far, have none.
        for parameter in parameters:
            optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimizer


def follow_schedule(optimizer: Optimizer, recipe: Recipe, progress: float, noise_rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = recipe.lr * recipe.lr_factor(progress)
        if "noise_rate" in group and recipe.cdr_ramp:
            group["noise_rate"] = noise_rate * min(progress / recipe.cdr_ramp, 1)
