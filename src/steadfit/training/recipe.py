"""How a network is trained, whatever the method."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from steadfit.settings import setting

Schedule = Literal["cosine", "steps", "linear", "constant"]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    epochs: int = setting(30, "passes over the data", low=1)
    batch_size: int = setting(128, "rows in a step, over all ranks", low=2)
    optimizer: Literal["sgd", "adamw", "cdr", "muon"] = setting("sgd", "muon is for convnet")
    lr: float = setting(0.03, "peak learning rate")
    momentum: float = setting(0.9, "of sgd, cdr and muon", high=1)
    weight_decay: float = setting(5e-4, "L2, or L1 under cdr_rule=paper; decoupled for adamw")
    schedule: Schedule = setting("cosine", "steps falls tenfold at each milestone, linear to zero from the first")
    milestones: tuple[float, ...] = setting((), "shares of the run", high=1)
    lr_warmup: float = setting(0.0, "share of the run over which the learning rate rises from zero", high=1)
    clip: float | None = setting(None, "bound on the gradient's norm")
    cdr_rule: Literal["code", "paper"] = setting("code", "the released code's update, or the paper's")
    cdr_ramp: float = setting(0.0, "share of the run over which CDR's noise rate rises from zero", high=1)
    augment: Literal["auto", "none", "shift", "shift-flip"] = setting(
        "none", "auto flips if mirroring keeps the classes"
    )
    cutout: bool = setting(False, "blank a patch of each augmented image; by default in a long run of convnet")
    relight: bool = setting(
        False, "vary each augmented image's brightness, contrast and colour; by default for a wide convnet"
    )
    validation: float = setting(
        0.1, "share of the rows held out, with their given labels, to choose the epoch", high=0.5
    )
    precision: Literal["auto", "float32", "bfloat16"] = setting("auto", "auto takes bfloat16 where it is faster")

    def lr_factor(self, progress: float) -> float:
        """At `progress` from 0 to 1."""
        if progress < self.lr_warmup:
            return progress / self.lr_warmup
        if self.schedule == "cosine":
            return (1 + math.cos(math.pi * progress)) / 2
        if self.schedule == "steps":
            return 0.1 ** sum(progress >= milestone for milestone in self.milestones)
        if self.schedule == "linear":
            turn = self.milestones[0] if self.milestones else self.lr_warmup
            return 1.0 if progress <= turn else (1 - progress) / (1 - turn)
        return 1.0


_RESNET = Recipe(epochs=100, lr=0.02, augment="auto")
_BY_MODEL = {
    "linear": Recipe(optimizer="adamw", lr=3e-3, weight_decay=0.1),
    "mlp": Recipe(),
    # The settings of CDR's released code, on a shorter run.
    "lenet": Recipe(
        epochs=24, batch_size=32, lr=0.01, weight_decay=1e-3, schedule="steps", milestones=(10 / 24, 20 / 24)
    ),
    "convnet": Recipe(epochs=10, optimizer="muon", lr=0.05, momentum=0.7, schedule="linear", augment="auto"),
    "pretrained": Recipe(
        epochs=3,
        batch_size=32,
        optimizer="adamw",
        lr=5e-5,
        weight_decay=0.01,
        schedule="linear",
        lr_warmup=0.1,
        clip=1.0,
        augment="auto",
    ),
    "own": Recipe(lr=0.02),
}
_BY_OPTIMIZER = {"adamw": (1e-3, 0.05), "sgd": (0.03, 5e-4), "cdr": (0.03, 5e-4), "muon": (0.05, 5e-4)}
MIN_STEPS_PER_EPOCH = 24


def usual_recipe(model: str) -> Recipe:
    return _BY_MODEL.get(model, _RESNET)


def suited(recipe: Recipe, rows: int, optimizer: str | None = None, fine_tunes: bool = False) -> Recipe:
    """With smaller batches on small data, and rates that suit the optimizer."""
    recipe = replace(recipe, batch_size=min(recipe.batch_size, max(16, rows // MIN_STEPS_PER_EPOCH)))
    if optimizer is None or optimizer == recipe.optimizer:
        return recipe
    if {optimizer, recipe.optimizer} != {"sgd", "cdr"}:
        lr, weight_decay = _BY_OPTIMIZER[optimizer]
        recipe = replace(recipe, lr=lr / 30 if fine_tunes else lr, weight_decay=weight_decay, momentum=0.9)
    return replace(recipe, optimizer=optimizer)  # type: ignore[arg-type]
