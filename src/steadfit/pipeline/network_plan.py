"""Which network a fit trains, and how."""

import copy
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from torch import nn

from steadfit.errors import InputError
from steadfit.features.representations import Images
from steadfit.models.catalogue import Architecture, build, design
from steadfit.models.network import Network
from steadfit.models.own import OwnModule
from steadfit.pipeline.image_recipe import FirstImageRecipe, ImageRecipe
from steadfit.pipeline.options import Options
from steadfit.pipeline.plan import Plan
from steadfit.training.method import Method
from steadfit.training.recipe import Recipe, suited, usual_recipe

AUTO_VALIDATION_ROWS = 500
SGD_SETTINGS = {"lr", "momentum", "weight_decay", "cdr_rule"}


@dataclass(frozen=True)
class NetworkPlan:
    options: Options
    plan: Plan
    rows: int  # that have a label
    classes: int

    @property
    def name(self) -> str:
        return self.plan.model if self.plan.model != "auto" else "linear" if self.plan.is_sparse else "mlp"

    @property
    def image_recipe(self) -> ImageRecipe | None:
        if self.name != "convnet" or not isinstance(images := self.plan.representation, Images):
            return None
        shape = images.format.channels, images.format.height, images.format.width
        return (ImageRecipe if self.plan.version > 1 else FirstImageRecipe)(shape, self.rows, self.options.preset)

    @property
    def recipe_changes(self) -> dict[str, Any]:
        """Where an encoder is fine-tuned afterwards, the user's settings are for that, and would ruin a small head."""
        return {} if self.plan.fine_tuning else self.options.recipe_changes()

    @property
    def is_asked_for(self) -> bool:
        """Whether the user set anything about the network."""
        general = self.options.general
        return bool(self.recipe_changes or general.width or general.dropout is not None)

    def maker(self, shape: tuple[int, ...], mirrored: bool = False) -> tuple[Architecture, Callable[[], Network]]:
        general, classes, module = self.options.general, self.classes, self.options.model
        if isinstance(module, nn.Module):
            architecture = {"family": "own", "classes": classes, "module": type(module).__qualname__}
            return architecture, lambda: OwnModule(copy.deepcopy(module), classes)
        if self.plan.backbone:
            architecture = {"family": "fine-tuned", "classes": classes, "backbone": asdict(self.plan.backbone)}
        else:
            # Plain mlp memorises as the papers' networks do; auto has no reason to let it.
            dropout = general.dropout if general.dropout is not None else 0.2 * (self.options.method == "auto")
            width = general.width or (self.image_recipe.width if self.image_recipe else None)
            architecture = design(self.name, shape, classes, width, dropout)
            if architecture["family"] == "convnet":
                architecture |= {"mirrored": mirrored} | (self.image_recipe.layers if self.image_recipe else {})
        return architecture, lambda: build(architecture)

    @property
    def recipe(self) -> Recipe:
        """The model's recipe, scaled to the data and the effort, with the method's and the user's changes."""
        options, changes, name = self.options, self.recipe_changes, self.name
        if name == "pretrained" and not options.pretrained:
            name = "resnet"
        if getattr(options.model, "name_or_path", ""):  # a Hugging Face model, which a fresh network's rate would ruin
            name = "pretrained"
        if changes.get("optimizer") == "muon" and name != "convnet":
            raise InputError("The muon optimizer is for convnet alone; choose sgd, adamw or cdr.")
        if options.method_class.selects_weights and changes.keys() & SGD_SETTINGS:
            changes = {"optimizer": "cdr"} | changes  # rates that were chosen for CDR's SGD would ruin AdamW
        recipe = usual_recipe(name)
        if images := self.image_recipe:
            recipe = images.scaled(recipe)
            recipe = replace(recipe, cutout=images.blanks_patches(changes.get("epochs", recipe.epochs)))
        else:
            recipe = replace(recipe, epochs=math.ceil(recipe.epochs * options.preset.epochs_factor))
        recipe = suited(recipe, self.rows, changes.get("optimizer"), fine_tunes=name == "pretrained")
        if options.method == "auto":
            recipe = replace(recipe, validation=min(recipe.validation, AUTO_VALIDATION_ROWS / self.rows))
        return replace(recipe, **changes)

    @property
    def head_recipe(self) -> Recipe:
        """Of the networks that are cross-validated."""
        recipe, effort, changes = self.recipe, self.options.preset, self.recipe_changes
        batch_size = int(np.clip(self.rows // 24, 32, 256))
        epochs = int(np.clip(effort.head_steps // math.ceil(self.rows / batch_size), *effort.head_epochs))
        own: dict[str, Any] = {"batch_size": batch_size, "epochs": epochs, "validation": 0.0}
        if recipe.optimizer == "sgd" and "optimizer" not in changes:
            own |= {"optimizer": "adamw", "lr": 3e-3, "weight_decay": 0.1}
        return replace(replace(recipe, **own | changes), augment="none")

    def method(self) -> Method:
        if self.options.method == "auto":
            recipe = self.recipe
            defaults = self.image_recipe.auto_settings(recipe) if self.image_recipe else {}
            if self.plan.version == 1 and isinstance(self.plan.representation, Images):
                defaults["mixup"] = float(recipe.cutout and recipe.augment != "none")  # one switch served both
            return self.options.new_method(**defaults)
        method = self.options.new_method()
        if method.selects_weights and self.recipe.optimizer in ("adamw", "muon"):
            former = replace(self, options=replace(self.options, optimizer=self.options.optimizer or "cdr")).recipe
            method.former_recipe = former if former.optimizer == "cdr" else None
        return method
