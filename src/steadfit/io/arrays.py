"""Turning an array into examples, and fitting it to what a model was trained on."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from steadfit.data.cells import object_array, row_names, to_texts
from steadfit.data.examples import Column, Columns, Examples, Kind, Schema
from steadfit.errors import InputError
from steadfit.io.columns import examples_from_frame
from steadfit.io.unreadable import with_inspected_images
from steadfit.wording import listed

_CHUNK_VALUES = 4_000_000
_TABLE_KINDS = ("number", "category", "date")
_DESCRIPTIONS: dict[Kind, str] = {
    "image": "images",
    "pixels": "images",
    "text": "texts",
    "vectors": "rows of numbers",
    "tensor": "arrays",
    "tokens": "token ids",
}


def array_column(x: np.ndarray, place: str, *, as_tensor: bool = False) -> Column:
    if x.ndim == 0 or x.size == 0:
        raise InputError(f"{place} is empty (shape {x.shape}); it needs a row for each example.")
    if x.dtype.kind in "US" and x.ndim == 1:
        return Column("x", "text", to_texts(pd.Series(object_array(x.tolist()))))
    if x.dtype.kind not in "biuf":
        raise InputError(f"{place} holds {x.dtype} values in shape {x.shape}; pass real numbers, or one text a row.")
    if not x.dtype.isnative:
        x = x.astype(x.dtype.newbyteorder("="))
    if as_tensor:
        return Column("x", "tensor", x)
    if x.ndim <= 2:
        return Column("x", "vectors", x.reshape(len(x), -1))
    if x.ndim > 4:
        raise InputError(f"{place} has shape {x.shape}; pass N×D features, or images as N×H×W, N×H×W×C or N×C×H×W.")
    if x.ndim == 3:
        x = x[..., None]
    elif x.shape[1] < x.shape[3]:
        x = x.transpose(0, 2, 3, 1)
    return Column("x", "pixels", x if x.dtype == np.uint8 else _as_pixels(x, place))


def _as_pixels(x: np.ndarray, place: str) -> np.ndarray:
    """The original bytes, where the values are bytes or bytes over 255, so that all three forms train alike."""
    lowest, highest = float(x.min()), float(x.max())
    if not np.isfinite([lowest, highest]).all():
        raise InputError(f"{place} has NaN or infinite pixels; replace them, for example with numpy.nan_to_num.")
    if lowest < 0 or highest > 255:
        return x.astype(np.float32, copy=False)
    factor = 255 if highest <= 1 else 1
    tolerance = 0.13 if x.dtype == np.float16 else 1e-3
    pixels = np.empty(x.shape, dtype=np.uint8)
    step = max(1, _CHUNK_VALUES // x[0].size)
    for start in range(0, len(x), step):
        levels = x[start : start + step].astype(np.float32) * factor
        pixels[start : start + step] = np.rint(levels)
        if np.abs(levels - pixels[start : start + step]).max() > tolerance:
            return x.astype(np.float32, copy=False)
    return pixels


def wants_tensor(schema: Schema | None) -> bool:
    return schema is not None and "tensor" in schema.inputs.values()


def examples_from_column(
    column: Column,
    labels: np.ndarray | None,
    schema: Schema | None,
    source: Path | None = None,
    groups: np.ndarray | None = None,
) -> Examples:
    count = column.values.shape[0]
    if schema and column.kind == "vectors" and all(kind in _TABLE_KINDS for kind in schema.inputs.values()):
        frame = named_like(column.values, schema, str(source or "X"))
        examples = examples_from_frame(frame, Columns(), schema, None, labelled=False, labels=labels, groups=groups)
        return replace(examples, source=source)
    rows = np.arange(count)
    ids = column.values if column.kind == "image" else row_names(count)
    examples = Examples((column,), labels, rows, ids, Schema({column.name: column.kind}), groups, source=source)
    return with_inspected_images(conformed(examples, schema), schema)


def named_like(values: Any, schema: Schema, place: str) -> pd.DataFrame:
    """An array's columns under the names of the table that a model was trained on."""
    if values.shape[1] != len(schema.inputs):
        raise InputError(
            f"{place} has {values.shape[1]} features, but Classifier is expecting {len(schema.inputs)} features as "
            f"input; pass the columns {listed(schema.inputs)} in that order, or a table with their names."
        )
    return pd.DataFrame(values.toarray() if sparse.issparse(values) else values, columns=list(schema.inputs))


def conformed(examples: Examples, schema: Schema | None) -> Examples:
    """Give the one nameless input of `examples` the name that the model knows it by."""
    if schema is None:
        return examples
    [column] = examples.inputs
    (name, kind), *others = schema.inputs.items()
    if (kind, column.kind) == ("category", "text"):
        column = replace(column, kind=kind)
    if others or _DESCRIPTIONS.get(kind) != _DESCRIPTIONS.get(column.kind):
        trained_on = (not others and _DESCRIPTIONS.get(kind)) or f"a table with the columns {listed(schema.inputs)}"
        raise InputError(
            f"{examples.source or 'X'} holds {_DESCRIPTIONS.get(column.kind, 'texts')}, "
            f"but the model was trained on {trained_on}; pass data of that kind."
        )
    return replace(examples, inputs=(replace(column, name=name),), schema=Schema({name: column.kind}))
