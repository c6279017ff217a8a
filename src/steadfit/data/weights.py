"""Weights of rows and of classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from steadfit.data.cells import object_array
from steadfit.data.labels import match_labels
from steadfit.errors import InputError
from steadfit.wording import listed


def row_weights(values: Any, rows: int, place: str) -> np.ndarray:
    try:
        weights = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{place} must hold numbers; give each row a weight of 0 or more.") from None
    if weights.shape not in ((), (rows,)):
        raise InputError(f"{place} has shape {weights.shape}, and there are {rows:,} rows; give each one weight.")
    weights = np.broadcast_to(weights, rows).copy()
    if not (is_valid := np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(
            f"{place} has no valid weight in row {is_valid.argmin()}; give each row a number of 0 or more."
        )
    if not weights.any():
        raise InputError(f"In {place}, all weights are zero; give some rows a weight above zero.")
    return weights


def class_weights(asked: str | Mapping[Any, float] | None, classes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """As scikit-learn's class_weight: "balanced" is inverse to `counts`, and a class that a dict leaves out has 1."""
    weights = np.ones(len(classes))
    if asked is None:
        return weights
    if asked == "balanced":
        return counts.sum() / len(classes) / np.maximum(counts, 1e-3 * counts.mean())
    if not isinstance(asked, Mapping):
        raise InputError(f'class_weight must be "balanced", a dict from class to weight or None, not {asked!r}.')
    positions, unknown = match_labels(object_array(asked), classes)
    if unknown and (positions < len(classes)).sum() < len(classes):
        raise InputError(f"class_weight names {listed(unknown)}, but the classes are {listed(classes.tolist(), 20)}.")
    values = row_weights([*asked.values(), 1], len(asked) + 1, "class_weight")[:-1]
    weights[positions[positions < len(classes)]] = values[positions < len(classes)]
    return weights
