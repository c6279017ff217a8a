"""Labels that a labelling tool wrapped in a list or a record, such as ['Business'] or {"choices": ["pos"]}."""

import ast
import json
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from steadfit.errors import InputError
from steadfit.wording import listed

ONE_LABEL_A_ROW = "keep one label for each row, or read them as tags with --target tags or a MultiLabelClassifier"
CONTAINERS = (list, tuple, set, frozenset, Mapping, np.ndarray)
_LABEL_FIELDS = ("choices", "labels", "label", "taxonomy")
_LONGEST_TEXT = 10_000


def sole_label(cell: Any) -> Any:
    """Return the one label in a cell, or None for an empty list. Text that spells a list counts as one."""
    container = parsed_container(cell) if isinstance(cell, str) else cell
    if not isinstance(container, CONTAINERS):
        return cell
    labels = flattened(container)
    if len(labels) > 1:
        if isinstance(cell, str) and not isinstance(container, Mapping) and not any(type(x) is str for x in labels):
            return cell  # a range, such as [0, 5]
        raise InputError(f"There are several labels in a cell, such as {listed([cell])}; {ONE_LABEL_A_ROW}.")
    if not labels or labels[0] is None:
        return None
    return str(labels[0]) if isinstance(cell, str) else labels[0]


def parsed_container(text: str) -> Any:
    text = text.strip()
    if not text.startswith(("[", "{", "('", '("')) or len(text) > _LONGEST_TEXT:
        return None
    for parse in (json.loads, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):
                # NumPy prints ['a' 'b'], which Python would join into one string.
                return parse(text.replace("' '", "', '"))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def flattened(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        value = next((value[name] for name in _LABEL_FIELDS if name in value), list(value.values()))
    return [leaf for item in value for leaf in flattened(item)] if isinstance(value, CONTAINERS) else [value]
