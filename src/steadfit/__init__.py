"""Train accurate models on noisy labels, and find the labels that are wrong."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from steadfit.auditing import audit_labels
    from steadfit.classifier import Classifier
    from steadfit.loading import load
    from steadfit.regressor import Regressor
    from steadfit.tagger import MultiLabelClassifier

__all__ = ["Classifier", "MultiLabelClassifier", "Regressor", "audit_labels", "load"]
_MODULES = dict(zip(__all__, ("classifier", "tagger", "regressor", "auditing", "loading"), strict=True))


def __getattr__(name: str) -> Any:
    # Lazy, so that `steadfit --help` and `steadfit.optim` load only what they use.
    if name in _MODULES:
        return getattr(import_module(f"steadfit.{_MODULES[name]}"), name)
    if name in ("methods", "nn", "noise", "optim"):
        return import_module(f"steadfit.{name}")
    raise AttributeError(f"module 'steadfit' has no attribute {name!r}")
