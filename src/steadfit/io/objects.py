"""Turning Python objects into examples."""

import os
import re
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from PIL import Image
from scipy import sparse

from steadfit.data import limits
from steadfit.data.cells import is_missing, name_key, object_array, to_texts
from steadfit.data.examples import Column, Columns, Examples, Schema
from steadfit.data.images import has_image_suffix, levels_of, load_pixels, survey_images
from steadfit.data.labels import label_array
from steadfit.data.votes import Votes
from steadfit.errors import InputError
from steadfit.io import kinds
from steadfit.io.arrays import array_column, examples_from_column, named_like, wants_tensor
from steadfit.io.arrow_tables import class_names_of, is_foreign_frame, to_pandas
from steadfit.io.columns import examples_from_frame
from steadfit.io.label_forms import named, resolve_labels
from steadfit.io.soft_labels import probability_columns, soft_labels
from steadfit.io.table_files import tidy_names
from steadfit.wording import listed

_LABEL_KEYS = ("label", "labels")
_NAMING = re.compile(r"\b(id|idx|index|path|file ?name|file|url)$")  # columns that only say which image it is
_LONGEST_SIDE = 256  # of images that are held in memory


def as_examples(
    X: Any,
    y: Any = None,
    *,
    schema: Schema | None = None,
    groups: Any = None,
    keep: Iterable[str] = (),
    own_module: bool = False,
    takes_mask: bool = True,
) -> Examples:
    """Read arrays, tensors, sparse matrices, DataFrames, texts, images, a torch Dataset or Hugging Face's dicts.

    With a DataFrame, `y` and `groups` may name columns. With `own_module`, arrays are passed on as they are, and
    `takes_mask` says whether it wants the mask of a Dataset of (ids, mask, label).
    """
    if isinstance(X, str | bytes | os.PathLike):
        raise InputError(f"X is the single text or path {str(X)[:80]!r}; pass a list with an entry for each row.")
    class_names = _class_names(X)
    if is_foreign_frame(X):
        X = _named_as_trained(to_pandas(X), schema)
    X, y = to_pandas(X), to_pandas(y)
    label_keys = (y,) if isinstance(y, str) and not isinstance(X, pd.DataFrame) else _LABEL_KEYS
    keeps_mask = "tokens" in schema.inputs.values() if schema else takes_mask
    X, carried_labels = _unpacked(X, label_keys, keeps_mask, is_new=schema is None, needs_labels=y is None)
    if isinstance(y, str) and carried_labels is not None:
        y = None
    names = next((class_names[key] for key in label_keys if key in class_names and y is None), [])
    columns = Columns(label=y if isinstance(y, str) else None, group=groups if isinstance(groups, str) else None)
    labels, votes = (None, None) if columns.label else _labels(carried_labels if y is None else y)
    groups = None if columns.group or groups is None else np.asarray(_untensored(groups)).ravel()
    if isinstance(X, pd.DataFrame):
        inputs: pd.DataFrame | Column = X.set_axis(tidy_names(X.columns.tolist()), axis=1).reset_index(drop=True)
    elif columns != Columns():
        raise InputError(f"{columns.label or columns.group!r} names a column, but X is no DataFrame; pass the values.")
    else:
        inputs = X if isinstance(X, Column) else _inputs(X, schema, own_module)

    count = inputs.values.shape[0] if isinstance(inputs, Column) else len(inputs)
    for name, values in (("y", labels), ("groups", groups)):
        if values is not None and len(values) != count:
            raise InputError(
                f"Found inconsistent numbers of samples: X has {count:,} rows but {name} has {len(values):,}; "
                "give each row one entry."
            )
    if isinstance(inputs, Column):
        examples = examples_from_column(inputs, labels, schema, groups=groups)
        examples = resolve_labels(replace(examples, votes=votes), schema, names)
    else:
        columns = replace(columns, keep=(keep,) if isinstance(keep, str) else tuple(map(str, keep)))
        examples = examples_from_frame(
            inputs,
            columns,
            schema,
            None,
            labelled=False,
            labels=named(labels, names) if labels is not None and not schema else labels,
            groups=groups,
            class_names=class_names,
            votes=votes,
        )
        examples = resolve_labels(examples, schema, names) if names else examples
    return replace(examples, schema=replace(examples.schema, strict=schema.strict if schema else True))


def _class_names(X: Any) -> dict[str, list[str]]:
    """Those of a Hugging Face data set's ClassLabel features."""
    if isinstance(X, pa.Table):
        return class_names_of(X)
    if type(X).__name__ in ("DatasetDict", "IterableDatasetDict"):
        raise InputError(f"X holds the splits {listed(X)}; pass one of them, such as X[{next(iter(X), 'train')!r}].")
    features = None if isinstance(X, pd.DataFrame) else getattr(X, "features", None)
    if not isinstance(features, Mapping):
        return {}
    return {name: list(feature.names) for name, feature in features.items() if hasattr(feature, "int2str")}


def _named_as_trained(frame: pd.DataFrame, schema: Schema | None) -> pd.DataFrame:
    """A model that was trained on an array with words in it knows its columns by their position."""
    positional = [f"x{i}" for i in range(frame.shape[1])]
    if schema and set(schema.inputs) <= set(positional) and not set(schema.inputs) & set(frame.columns):
        return frame.set_axis(positional, axis=1)
    return frame


def _untensored(value: Any) -> Any:
    torch = sys.modules.get("torch")  # if it was never imported, this is no tensor
    if torch is None or not isinstance(value, torch.Tensor):
        return value
    tensor = value.detach().cpu().to_dense()
    array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
    return array if array.ndim else array.item()


def _is_dataset(X: Any) -> bool:
    if isinstance(X, list) and X and isinstance(X[0], tuple) and _mask_position(X) is not None:
        return True
    if isinstance(X, list) and X and isinstance(X[0], tuple) and len(X[0]) == 2:
        return np.ndim(X[0][0]) > np.ndim(X[0][1])  # (x, y) pairs, as opposed to rows of two features
    if isinstance(X, Sequence | Mapping) or hasattr(X, "__array__") or sparse.issparse(X):
        return False
    return isinstance(X, Iterable) or (hasattr(X, "__getitem__") and hasattr(X, "__len__"))


def _mask_position(items: Sequence[Sequence[Any]]) -> int | None:
    """Where items such as (ids, mask, label) have the mask. Token types, if there are any, are mostly zeros."""
    head = [[np.asarray(_untensored(part)) for part in item[:3]] for item in items[:20] if _is_tensor_like(item[0])]
    if not head or head[0][0].ndim != 1 or head[0][0].dtype.kind not in "iu":
        return None
    ones = {
        position: sum(item[position].sum() for item in head)
        for position in range(1, len(head[0]))
        if all(item[position].shape == item[0].shape and np.isin(item[position], (0, 1)).all() for item in head)
    }
    is_one_hot = len(items[0]) == 2 and ones.get(1) == len(head)
    return None if is_one_hot else max(ones, key=ones.__getitem__, default=None)


def _is_tensor_like(value: Any) -> bool:
    return isinstance(value, list) or len(getattr(value, "shape", ())) == 1


def _unpacked(
    X: Any, label_keys: Sequence[str], keeps_mask: bool, *, is_new: bool, needs_labels: bool
) -> tuple[Any, Any]:
    """The inputs, and the labels if X carries its own. For a new fit, what would be left out unasked is refused."""
    X, labels = _untensored(X), None
    if hasattr(X, "dataset") and hasattr(X, "batch_sampler"):  # a DataLoader
        X = X.dataset
    if _is_dataset(X):
        is_indexed = hasattr(X, "__len__") and not isinstance(X, Iterable)
        X = [X[i] for i in range(len(X))] if is_indexed else list(X)
        if X and isinstance(X[0], tuple | list) and (mask := _mask_position(X)) is not None:
            labels = [item[-1] for item in X] if np.size(_untensored(X[0][-1])) == 1 else None
            ids = [item[0] for item in X]
            return _tokens(ids, [item[mask] for item in X]) if keeps_mask else ids, labels
        if X and isinstance(X[0], tuple | list) and (len(X[0]) <= 3 or not np.isscalar(X[0][0])):
            parts = [[item[position] for item in X] for position in range(1, len(X[0]))]
            parts = parts if len(parts) < 2 else list(filter(_may_be_labels, parts))
            if len(X[0]) > 2 and len(parts) != 1 and is_new and needs_labels:
                raise InputError(
                    f"The items of X have {len(X[0])} parts, and it is unclear which is the label; "
                    "return (x, label) pairs, or pass the labels as y."
                )
            labels = parts[0] if len(parts) == 1 else None
            X = [item[0] for item in X]
    if isinstance(X, Sequence) and X and isinstance(X[0], Mapping):
        X = {key: [item.get(key) for item in X] for key in dict.fromkeys(key for item in X for key in item)}
    if not isinstance(X, Mapping) or sparse.issparse(X):
        return X, labels

    labels = next((X[key] for key in label_keys if key in X), labels)
    fields = {key: _untensored(values) for key, values in X.items() if key not in label_keys}
    if "input_ids" in fields:
        return _tokens(fields["input_ids"], fields.get("attention_mask")), labels
    if "pixel_values" in fields:
        return fields["pixel_values"], labels
    for key, values in fields.items():
        if len(fields) == 1 or isinstance(next(iter(values), None), Image.Image):
            if is_new and (others := [name for name in fields if name != key and not _NAMING.search(name_key(name))]):
                raise InputError(
                    f"X has {listed(others)} beside the images in {key!r}; remove those columns or, to learn from "
                    "them too, pass a DataFrame with the images' paths."
                )
            return values, labels
    return pd.DataFrame({key: [_untensored(value) for value in values] for key, values in fields.items()}), labels


def _may_be_labels(part: list[Any]) -> bool:
    """Beside its label, an item often has its index, its path or its weight."""
    values = [_untensored(value) for value in part]
    if not all(map(np.isscalar, values)):
        return True
    return len(set(values)) < len(values) and not any(
        isinstance(value, float | np.floating) and value % 1 > 0 for value in values
    )


def _tokens(input_ids: Any, attention_mask: Any) -> Column:
    rows = [np.asarray(_untensored(ids)).ravel() for ids in input_ids]
    if attention_mask is not None:
        masks = (np.asarray(_untensored(mask)).ravel() for mask in attention_mask)
        rows = [ids[mask != 0] for ids, mask in zip(rows, masks, strict=True)]
    tokens = np.full((len(rows), max(map(len, rows), default=0)), -1, dtype=np.int32)
    for padded, ids in zip(tokens, rows, strict=True):
        padded[: len(ids)] = ids
    return Column("input_ids", "tokens", tokens)


def _labels(y: Any) -> tuple[np.ndarray | None, Votes | None]:
    """With the class probabilities, if that is what they are."""
    if y is None:
        return None, None
    if sparse.issparse(y):
        raise InputError("y is a sparse matrix; pass one label for each row.")
    y = _untensored(y)
    is_fractional = isinstance(y, pd.DataFrame) and bool((y.select_dtypes(float) % 1 > 0).any(axis=None))
    votes = probability_columns(y, "y") if is_fractional else None
    if isinstance(y, Sequence):
        items = [_untensored(label) for label in y]
        lengths = {len(item) if isinstance(item, list | tuple | np.ndarray) else None for item in items}
        # Left to itself, NumPy would turn a NaN among strings into the class "nan".
        is_regular = all(isinstance(item, str) for item in items) or (len(lengths) == 1 and None not in lengths)
        y = np.array(items) if is_regular else object_array(items)
    elif not isinstance(y, pd.Series):
        y = np.asarray(y)
    if votes := votes or soft_labels(y, "y"):
        return votes.ordered().majority(np.arange(len(y))), votes
    if y.ndim == 2 and y.shape[1] == 1:
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected. Flatten it, for example with ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
    return label_array(y), None


def _inputs(X: Any, schema: Schema | None, own_module: bool) -> Column | pd.DataFrame:
    if isinstance(X, pd.Series | pd.Index) or (isinstance(X, np.ndarray) and X.ndim == 1 and X.dtype.kind in "OUST"):
        X = X.tolist()
    if isinstance(X, Sequence) and X:
        first = next((item for item in X if not is_missing(item)), X[0])
        if isinstance(first, Image.Image):
            return _pixels(X, schema)
        if isinstance(first, str | bytes | os.PathLike):
            return _texts_or_paths(X, schema)
        X = _stacked([_untensored(item) for item in X])
    elif not sparse.issparse(X):
        X = np.asarray(X)

    if X.ndim == 2 and X.dtype.kind in "OUS" and any(isinstance(cell, str) for cell in X.flat):
        if schema and "vectors" not in schema.inputs.values():
            return named_like(X, schema, "X")
        return pd.DataFrame(X, columns=[f"x{i}" for i in range(X.shape[1])])
    is_picture = X.dtype == np.uint8 and (X.ndim == 3 or (X.ndim == 4 and min(X.shape[1], X.shape[3]) <= 4))
    if wants_tensor(schema) or (own_module and not schema and not is_picture):
        return array_column(X.toarray() if sparse.issparse(X) else np.asarray(X), "X", as_tensor=True)
    return array_column(X, "X") if X.ndim > 2 else Column("x", "vectors", _checked(X))


def _stacked(rows: list[Any]) -> np.ndarray:
    try:
        array = np.asarray(rows)
    except ValueError as error:
        raise InputError("The rows of X differ in shape; pad or resize them to one, or pass PIL images.") from error
    return np.array(rows, dtype=object) if array.dtype.kind == "U" else array


def _checked(X: Any) -> Any:
    """Validate with scikit-learn, whose wording its users and its estimator checks expect."""
    from sklearn.utils import check_array

    try:
        checked = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
    except ValueError as error:
        raise InputError(str(error)) from error
    return sparse.csr_matrix(checked) if sparse.issparse(checked) else checked


def _texts_or_paths(items: Sequence[Any], schema: Schema | None) -> Column:
    texts = to_texts(pd.Series(object_array(items), dtype=object))
    limits.check_cell_length("X", max(map(len, texts)))
    column = Column("text", "text", texts)
    if schema:
        are_paths = bool({"image", "pixels"} & set(schema.inputs.values()))
    else:
        are_paths = sum(map(has_image_suffix, texts)) >= 0.9 * sum(map(bool, texts)) > 0
    if not schema and kinds.names_unread_files(column):
        raise InputError(
            f"X {kinds.unread_files_fault(column)} or, to learn from the names, pass a DataFrame and keep."
        )
    if are_paths or isinstance(items[0], os.PathLike):
        paths = object_array(str(Path(text).absolute()) if text else "" for text in texts)
        return replace(column, name="image", kind="image", values=paths)
    return column


def _pixels(images: Sequence[Image.Image], schema: Schema | None) -> Column:
    height, width, _ = survey_images(images)
    shrink = min(1, _LONGEST_SIDE / max(height, width))
    size = max(1, round(height * shrink)), max(1, round(width * shrink))
    # By mode rather than by content, so that a batch of colour photos that happen to be grey keeps its channels.
    channels = 1 if all(Image.getmodebase(image.mode) == "L" for image in images) else 3
    levels = next(iter(schema.levels.values()), None) if schema else levels_of(images)
    return Column("x", "pixels", load_pixels(images, size, channels, levels), levels)
