"""Train accurate classifiers on noisy labels, and find the labels that are wrong."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from steadfit.auditing import audit_labels
    from steadfit.classifier import Classifier, load

__all__ = ["Classifier", "audit_labels", "load"]


def __getattr__(name: str) -> Any:
    # Lazy, so that `steadfit --help` and `steadfit.optim` load only what they use.
    if name in __all__:
        return getattr(import_module("steadfit.auditing" if name == "audit_labels" else "steadfit.classifier"), name)
    if name in ("methods", "nn", "noise", "optim"):
        return import_module(f"steadfit.{name}")
    raise AttributeError(f"module 'steadfit' has no attribute {name!r}")
