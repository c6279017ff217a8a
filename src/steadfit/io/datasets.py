"""Taking apart the data sets of torch and Hugging Face, whose items hold inputs and labels together."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from scipy import sparse

from steadfit.data.cells import name_key
from steadfit.data.examples import Column
from steadfit.errors import InputError
from steadfit.wording import listed

_IMAGE_NAME = re.compile(r"\b(id|idx|index|path|file ?name|file|url)$")  # columns that only say which image it is


def from_torch(value: Any) -> Any:
    """Return a tensor as an array or a number, and anything else as it is."""
    torch = sys.modules.get("torch")  # if it was never imported, this is no tensor
    if torch is None or not isinstance(value, torch.Tensor):
        return value
    tensor = value.detach().cpu().to_dense()
    array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
    return array if array.ndim else array.item()


def inputs_and_labels(
    X: Any, label_keys: Sequence[str], keeps_mask: bool, *, is_new: bool, needs_labels: bool
) -> tuple[Any, Any]:
    """Return the inputs, and the labels if X carries its own. A new fit refuses what it would leave out unasked."""
    X, labels = from_torch(X), None
    if hasattr(X, "dataset") and hasattr(X, "batch_sampler"):  # a DataLoader
        X = X.dataset
    if _is_dataset(X):
        X = list(X) if isinstance(X, Iterable) else [X[i] for i in range(len(X))]
        if X and isinstance(X[0], tuple | list):
            X, labels = _from_tuples(X, keeps_mask, is_new and needs_labels)
    if isinstance(X, Sequence) and X and isinstance(X[0], Mapping):
        X = {key: [item.get(key) for item in X] for key in dict.fromkeys(key for item in X for key in item)}
    if isinstance(X, Mapping) and not sparse.issparse(X):
        labels = next((X[key] for key in label_keys if key in X), labels)
        X = _from_fields({key: from_torch(values) for key, values in X.items() if key not in label_keys}, is_new)
    return X, labels


def _is_dataset(X: Any) -> bool:
    if isinstance(X, list) and X and isinstance(X[0], tuple):  # which may also be rows of features
        return _mask_position(X) is not None or (len(X[0]) == 2 and np.ndim(X[0][0]) > np.ndim(X[0][1]))
    if isinstance(X, Sequence | Mapping) or hasattr(X, "__array__") or sparse.issparse(X):
        return False
    return isinstance(X, Iterable) or (hasattr(X, "__getitem__") and hasattr(X, "__len__"))


def _from_tuples(items: list[Any], keeps_mask: bool, needs_labels: bool) -> tuple[Any, Any]:
    mask = _mask_position(items)
    if mask is None and len(items[0]) > 3 and np.isscalar(items[0][0]):  # rows of features
        return items, None
    inputs, *others = parts = [[item[position] for item in items] for position in range(len(items[0]))]
    if mask is not None:
        labels = parts[-1] if np.size(from_torch(parts[-1][0])) == 1 else None
        return _tokens(inputs, parts[mask]) if keeps_mask else inputs, labels
    candidates = others if len(others) < 2 else list(filter(_may_be_labels, others))
    if len(others) > 1 and len(candidates) != 1 and needs_labels:
        raise InputError(
            f"The items of X have {len(parts)} parts, and it is unclear which is the label; "
            "return (x, label) pairs, or pass the labels as y."
        )
    return inputs, candidates[0] if len(candidates) == 1 else None


def _mask_position(items: Sequence[Sequence[Any]]) -> int | None:
    """Return where items such as (ids, mask, label) have the mask. Token types, if there are any, are mostly zeros."""
    rows = (item for item in items[:20] if isinstance(item[0], list) or len(getattr(item[0], "shape", ())) == 1)
    head = [[np.asarray(from_torch(part)) for part in item[:3]] for item in rows]
    if not head or head[0][0].ndim != 1 or head[0][0].dtype.kind not in "iu":
        return None
    ones = {
        position: sum(item[position].sum() for item in head)
        for position in range(1, len(head[0]))
        if all(item[position].shape == item[0].shape and np.isin(item[position], (0, 1)).all() for item in head)
    }
    is_one_hot = len(items[0]) == 2 and ones.get(1) == len(head)
    return None if is_one_hot else max(ones, key=ones.__getitem__, default=None)


def _may_be_labels(part: list[Any]) -> bool:
    """Beside its label, an item often has its index or path, which never repeat, or a weight, which is a fraction."""
    values = list(map(from_torch, part))
    if not all(map(np.isscalar, values)):
        return True
    has_fractions = any(isinstance(value, float | np.floating) and value % 1 > 0 for value in values)
    return len(set(values)) < len(values) and not has_fractions


def _from_fields(fields: dict[str, Any], is_new: bool) -> Any:
    if "input_ids" in fields:
        return _tokens(fields["input_ids"], fields.get("attention_mask"))
    if "pixel_values" in fields:
        return fields["pixel_values"]
    for key, values in fields.items():
        if len(fields) == 1 or isinstance(next(iter(values), None), Image.Image):
            others = [name for name in fields if name != key and not _IMAGE_NAME.search(name_key(name))]
            if is_new and others:
                raise InputError(
                    f"X has {listed(others)} beside the images in {key!r}; remove those columns or, to learn from "
                    "them too, pass a DataFrame with the images' paths."
                )
            return values
    return pd.DataFrame({key: list(map(from_torch, values)) for key, values in fields.items()})


def _tokens(input_ids: Any, attention_mask: Any) -> Column:
    rows = [np.asarray(from_torch(ids)).ravel() for ids in input_ids]
    if attention_mask is not None:
        rows = [ids[np.ravel(from_torch(mask)) != 0] for ids, mask in zip(rows, attention_mask, strict=True)]
    tokens = np.full((len(rows), max(map(len, rows), default=0)), -1, dtype=np.int32)
    for padded, ids in zip(tokens, rows, strict=True):
        padded[: len(ids)] = ids
    return Column("input_ids", "tokens", tokens)
