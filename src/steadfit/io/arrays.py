"""Turning an array into examples, and fitting it to what a model was trained on."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from steadfit.data.cells import object_array, row_names, to_texts
from steadfit.data.examples import Column, Columns, Examples, Kind, Schema
from steadfit.data.votes import Votes
from steadfit.errors import InputError
from steadfit.io.columns import examples_from_frame
from steadfit.io.label_forms import resolve_labels
from steadfit.io.spellings import Spelling, spelling_for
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
    """Turn whole numbers up to 255, and those divided by 255, back into bytes, so that all three forms train alike."""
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
    columns: Columns = Columns(),  # noqa: B008 (it is frozen)
    *,
    ids: np.ndarray | None = None,
    votes: Votes | None = None,
    spelling: Spelling | None = None,
    class_names: Sequence[str] = (),
) -> Examples:
    """Make examples of one input without a name of its own: an array, texts or images."""
    count, place = column.values.shape[0], str(source or "X")
    if schema and column.kind == "vectors" and all(kind in _TABLE_KINDS for kind in schema.inputs.values()):
        frame, columns = named_like(column.values, schema, place), Columns(unlabelled=columns.unlabelled)
        examples = examples_from_frame(
            frame, columns, schema, labels=labels, votes=votes, spelling=spelling, class_names={None: class_names}
        )
        return replace(examples, source=source)
    if ids is None:
        ids = column.values if column.kind == "image" else row_names(count)
    column = _as_trained(column, schema, place) if schema else column
    knows_tools = schema.knows_tools if schema else bool(source)
    understood = Schema({column.name: column.kind}, strict=(schema or columns).strict, knows_tools=knows_tools)
    understood = (spelling or spelling_for(columns, schema)).recorded(understood)
    examples = Examples((column,), labels, np.arange(count), ids, understood, source=source, votes=votes)
    return with_inspected_images(resolve_labels(examples, schema, class_names, columns.unlabelled), schema)


def named_like(values: Any, schema: Schema, place: str) -> pd.DataFrame:
    """Return an array's columns under the names of the table that a model was trained on."""
    if values.shape[1] != len(schema.inputs):
        raise InputError(
            f"{place} has {values.shape[1]} features, but steadfit is expecting {len(schema.inputs)} features as "
            f"input; pass the columns {listed(schema.inputs)} in that order, or a table with their names."
        )
    return pd.DataFrame(values.toarray() if sparse.issparse(values) else values, columns=list(schema.inputs))


def _as_trained(column: Column, schema: Schema, place: str) -> Column:
    """Give the input the name that the model knows it by."""
    (name, kind), *others = schema.inputs.items()
    if (kind, column.kind) == ("category", "text"):
        column = replace(column, kind=kind)
    if others or _DESCRIPTIONS.get(kind) != _DESCRIPTIONS.get(column.kind):
        trained_on = (not others and _DESCRIPTIONS.get(kind)) or f"a table with the columns {listed(schema.inputs)}"
        raise InputError(
            f"{place} holds {_DESCRIPTIONS.get(column.kind, 'texts')}, but the model was trained on {trained_on}; "
            "pass data of that kind."
        )
    return replace(column, name=name)
