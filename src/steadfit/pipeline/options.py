"""What the user asked for."""

import dataclasses
import difflib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from torch import nn

from steadfit.data.cells import cell_text
from steadfit.effort import EFFORTS, Effort
from steadfit.errors import InputError
from steadfit.methods.posterior import OnlinePosterior
from steadfit.methods.registry import method_named
from steadfit.models.pretrained import is_backbone
from steadfit.pipeline.general import General
from steadfit.settings import setting, settings_for
from steadfit.training.method import Method
from steadfit.training.recipe import Recipe


@dataclass(frozen=True, kw_only=True)
class Options:
    method: str = "auto"
    model: Any = "auto"  # a name, a torch module or a scikit-learn classifier
    optimizer: Literal["sgd", "adamw", "cdr"] | None = None
    effort: Literal["quick", "standard", "best"] = "standard"
    pretrained: bool = True
    noise_rate: float | None = setting(None, high=0.99)
    epochs: int | None = setting(None, low=1)
    seed: int = setting(0, high=2**53)
    class_weight: str | Mapping[Any, float] | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    descriptions: Mapping[str, str] | None = None  # of the classes, by name

    def __post_init__(self) -> None:
        checked = {
            name: getattr(self, name) for name in ("optimizer", "effort", "pretrained", "noise_rate", "epochs", "seed")
        }
        vars(self).update(settings_for(Options, checked))
        if not isinstance(self.model, str | nn.Module) and not self.has_estimator:
            kind = type(self.model).__name__
            raise InputError(f"model must be a name, a torch.nn.Module or a scikit-learn classifier, not {kind}.")
        if self.has_estimator and (self.method != "auto" or self.optimizer or self.epochs):
            raise InputError("method, optimizer and epochs are for networks; leave them out with a scikit-learn model.")
        owners: tuple[type, ...] = (General, Recipe, self.method_class)
        known = [each.name for owner in owners for each in dataclasses.fields(owner)]
        for name in self.settings.keys() - known:
            close = difflib.get_close_matches(name, known, 1)
            remedy = f"did you mean {close[0]}?" if close else f"choose from {', '.join(known)}."
            raise InputError(f"There is no setting {name!r} for the method {self.method}; {remedy}")
        vars(self)["settings"] = {k: v for owner in owners for k, v in settings_for(owner, self.settings).items()}

    @property
    def method_class(self) -> type[Method]:
        return OnlinePosterior if self.method == "auto" else method_named(self.method)

    def new_method(self, **defaults: Any) -> Method:
        return self.method_class(**defaults | settings_for(self.method_class, self.settings))

    @property
    def has_estimator(self) -> bool:
        if isinstance(self.model, str | nn.Module | type) or not hasattr(self.model, "get_params"):
            return False
        return self.estimator_type in ("classifier", "regressor") or not hasattr(self.model, "__sklearn_tags__")

    @property
    def estimator_type(self) -> str | None:
        from sklearn.utils import get_tags

        return get_tags(self.model).estimator_type if hasattr(self.model, "__sklearn_tags__") else None

    def needing_classes(self) -> list[str]:
        """Returns what was asked for that only works with one class a row, such as all that trains a network."""
        is_frozen = self.model == "auto" or (
            self.pretrained and isinstance(self.model, str) and is_backbone(self.model)
        )
        name = self.model if isinstance(self.model, str) else type(self.model).__name__
        asked = {
            f"The method {self.method}": self.method != "auto",
            f"The model {name}": not (is_frozen or self.has_estimator),
            "--optimizer": self.optimizer,
            "--epochs": self.epochs,
            "class_weight": self.class_weight,
            "--classes": self.descriptions,
        }
        usual = vars(General())
        others = {name: value for name, value in self.settings.items() if value != usual.get(name)}
        others = dict.fromkeys(others.keys() - {"merge_spellings", "image_size", "folds"}, True)
        return [*(name for name, value in asked.items() if value), *(f"The setting {name}" for name in sorted(others))]

    @property
    def preset(self) -> Effort:
        return EFFORTS[self.effort]

    @property
    def general(self) -> General:
        return General(**settings_for(General, self.settings))

    def recipe_changes(self) -> dict[str, Any]:
        """The method's changes to the model's recipe, overruled by the user's."""
        flags = {name: value for name in ("optimizer", "epochs") if (value := getattr(self, name)) is not None}
        return dict(self.method_class.recipe) | flags | settings_for(Recipe, self.settings)

    def as_json(self) -> dict[str, Any]:
        entries = vars(self) | {"model": self.model if isinstance(self.model, str) else "own"}
        if isinstance(weights := entries.pop("class_weight"), Mapping):
            weights = {cell_text(name): float(weight) for name, weight in weights.items()}
        if not self.descriptions:
            del entries["descriptions"]
        return entries | ({"class_weight": weights} if weights else {})
