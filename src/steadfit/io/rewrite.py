"""Writing a copy of the user's data with some labels changed."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from steadfit.data.cells import cell_text, is_missing, name_key, object_array, to_texts
from steadfit.data.examples import Columns, Examples, Schema
from steadfit.data.label_lists import CONTAINERS, sole_label
from steadfit.data.labels import label_array, match_labels
from steadfit.errors import InputError, warn
from steadfit.files import replacing
from steadfit.io.array_files import read_idx, read_npz
from steadfit.io.label_forms import named
from steadfit.io.notation import table_decimal_mark
from steadfit.io.parsing import Clues, to_numbers
from steadfit.io.read import is_part_of, source_table
from steadfit.io.table_files import DELIMITED, PARQUET, Table, is_table, unused_name
from steadfit.io.text_files import format_of
from steadfit.io.write import escape, write_table

Extra = Mapping[str, Sequence[Any] | np.ndarray]
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,14}")


def write_relabelled(examples: Examples, columns: Columns, out: Path, changes: Mapping[int, Any], extra: Extra) -> None:
    """Write the source table, a manifest of images or rows, or an .npz archive, with new labels.

    `changes` maps a `row` to its new label. Each `extra` column has an entry for each example.
    """
    out, source = Path(out), examples.source
    if source and out.exists() and (out.samefile(source) or is_part_of(source, out)):
        raise InputError(f"{out} is the data itself, which is never changed; choose another file to write.")
    if out.suffix.lower() == ".npz":
        _write_arrays(examples, out, changes)
    elif source and (table := source_table(examples, columns)):
        _write_own_table(examples, source, table, columns, out, changes, extra)
    else:
        _write_manifest(examples, out, changes, extra)


def _relabelled(labels: np.ndarray, rows: np.ndarray, changes: Mapping[int, Any], *, escaped: bool) -> np.ndarray:
    """Labels with the changes made, each new one spelled and typed as the other rows of its class are."""
    cells = object_array(labels.tolist())
    # A label in a list stays in one.
    written = {sole_label(cell): cell for cell in cells if isinstance(cell, CONTAINERS)}
    bare = [sole_label(cell) if isinstance(cell, CONTAINERS) else cell for cell in cells]
    spellings = pd.Series([cell for cell in bare if not is_missing(cell)], dtype=object).value_counts().index.tolist()
    positions, new = match_labels(object_array(changes.values()), object_array(spellings))
    if written:
        spellings, new = [written.get(label, label) for label in spellings], [[label] for label in new]
    choices = object_array([*spellings, *(map(escape, new) if escaped else new), None])
    places = pd.Index(rows).get_indexer(list(changes))
    if np.any(places < 0):
        raise InputError(f"The data has no row {list(changes)[places.argmin()]}; was it changed since training?")
    cells[places] = choices[positions]
    return cells


def _with_extra(frame: pd.DataFrame, extra: Extra, rows: np.ndarray, own_labels: np.ndarray, out: Path) -> pd.DataFrame:
    """Append columns, under names that are free. The user's own labels in them are left unescaped, as elsewhere."""
    own = {cell_text(label) for label in own_labels}
    taken = {name_key(name) for name in frame.columns}
    added = {}
    for name, values in extra.items():
        cells = pd.Series(values).set_axis(rows)
        if not pd.api.types.is_float_dtype(cells.dtype):
            cells = cells.astype(object)
            if out.suffix.lower() in DELIMITED:
                cells[:] = object_array(cell if cell_text(cell) in own else escape(cell) for cell in cells)
        name = unused_name(name, lambda candidate: name_key(candidate) in taken)
        taken.add(name_key(name))
        added[name] = cells.reindex(frame.index)
    return pd.concat([frame, pd.DataFrame(added, index=frame.index)], axis=1)


def _write_own_table(
    examples: Examples,
    source: Path,
    table: Table,
    columns: Columns,
    out: Path,
    changes: Mapping[int, Any],
    extra: Extra,
) -> None:
    if examples.votes is not None:
        table, examples, changes = _with_majority(table, examples, changes)
    frame, label = table.frame, examples.schema.label
    if label not in frame.columns or len(frame) != len(examples) + len(examples.skipped):
        raise InputError(f"{source} has changed since it was read, or has no label column; read it again.")
    has_image_bytes = any(isinstance(column.values[0], bytes) for column in examples.of_kind("image"))
    if has_image_bytes and out.suffix.lower() not in PARQUET:
        raise InputError(f"{out} cannot hold the images that are stored in {source}; name a .parquet file.")
    given = object_array(frame[label].tolist())
    if examples.schema.label_names:
        given = named(label_array(given), examples.schema.label_names)
    cells = _relabelled(given, np.arange(len(frame)), changes, escaped=out.suffix.lower() in DELIMITED)
    frame = _with_extra(frame, extra, examples.rows, given, out)
    frame[label] = _typed(cells, frame[label].dtype)

    added = list(frame.columns[len(table.header) :])
    dialect = table.dialect if out.suffix.lower() == format_of(source) else None
    if table.dialect and out.suffix.lower() not in DELIMITED:
        frame = _with_numbers(frame, examples.schema)
    if dialect and columns.encoding:
        dialect = replace(dialect, byte_order_mark=True)  # tells a spreadsheet that the copy is UTF-8
    if dialect and table_decimal_mark(table.frame) == ",":
        for name in filter(lambda name: frame[name].dtype.kind == "f", added):
            frame[name] = [cell_text(number).replace(".", ",") for number in frame[name].to_numpy()]
    write_table(frame.set_axis([*table.header, *added], axis=1), out, escaped=False, dialect=dialect)
    if examples.of_kind("image") and not has_image_bytes and out.parent.resolve() != source.parent.resolve():
        warn(f"Relative image paths in {out} start from {source.parent}; move the file there before training on it.")


def _with_majority(
    table: Table, examples: Examples, changes: Mapping[int, Any]
) -> tuple[Table, Examples, dict[int, Any]]:
    """A line for each example, whose label is the majority."""
    frame, schema, header = table.frame, examples.schema, dict(zip(table.frame.columns, table.header, strict=True))
    rows = np.union1d(examples.rows, [each.row for each in examples.skipped]).astype(np.int64)
    if schema.annotator:
        frame = frame.iloc[rows].drop(columns=schema.annotator).reset_index(drop=True)
    label = None if schema.voters and name_key(schema.label) != "label" else schema.label
    label = label or unused_name("label", lambda name: name in map(name_key, frame.columns))
    places = np.searchsorted(rows, examples.rows)
    frame = frame.assign(**{label: pd.Series(_given_labels(examples), places, dtype=object)})
    return (
        replace(table, frame=frame, header=[header.get(name, name) for name in frame.columns]),
        replace(examples, rows=places, schema=replace(schema, label=label)),
        {int(rows.searchsorted(row)): new for row, new in changes.items()},
    )


def _with_numbers(frame: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """A CSV file's numbers as numbers, for formats that tell them from text. Codes such as 007 stay text."""
    inputs, typed = {name_key(name): name for name, kind in schema.inputs.items() if kind == "number"}, {}
    for name, cells in frame.items():
        if cells.dtype.kind in "biuf":
            continue
        texts = to_texts(cells)
        filled = set(texts) - {""}
        if filled and all(map(_WHOLE_NUMBER.fullmatch, filled)):
            typed[name] = pd.Series([int(text) if text else None for text in texts], dtype=object)
        elif (own := inputs.get(name_key(name))) and not any(text.isdigit() and len(text) > 15 for text in filled):
            values = to_numbers(cells, Clues(schema.notation.get(own, "."))).values
            # Words such as true or n/a stay as they are.
            is_number = np.isfinite(values) & np.array([any(map(str.isdigit, text)) for text in texts])
            typed[name] = pd.Series(
                np.where(is_number, values, object_array(text or None for text in texts)), dtype=object
            )
        elif filled and all(map(_is_plain_fraction, filled)):
            typed[name] = pd.Series([float(text) if text else None for text in texts], dtype=object)
    return pd.DataFrame({name: typed.get(name, cells) for name, cells in frame.items()})


def _is_plain_fraction(text: str) -> bool:
    """Whether a number would be written back as the same text."""
    return len(text) <= 15 and re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text) is not None and cell_text(float(text)) == text


def _typed(cells: np.ndarray, dtype: Any) -> pd.Series:
    """The cells in their column's own type, unless a new label does not fit it."""
    loose = pd.Series(cells, dtype=object)
    try:
        typed = loose.astype(dtype)
    except (ValueError, TypeError, NotImplementedError):
        return loose
    return typed if list(map(cell_text, typed.tolist())) == list(map(cell_text, cells)) else loose


def _given_labels(examples: Examples) -> np.ndarray:
    return np.full(len(examples), None) if examples.labels is None else examples.labels


def _write_manifest(examples: Examples, out: Path, changes: Mapping[int, Any], extra: Extra) -> None:
    frame = pd.DataFrame({"row": examples.rows})
    if images := examples.of_kind("image"):
        folder = out.parent.resolve()
        frame["image"] = [_path_from(folder, Path(path)) for path in images[0].values]
    else:
        frame["id"] = examples.ids
        if examples.source and examples.source.is_dir() and (texts := examples.of_kind("text")):
            frame["text"] = texts[0].values
    given = _given_labels(examples)
    labels = _relabelled(given, examples.rows, changes, escaped=out.suffix.lower() in DELIMITED)
    frame["label"] = pd.Series(labels, dtype=object)
    write_table(_with_extra(frame, extra, np.arange(len(frame)), given, out), out, escaped=False)


def _path_from(folder: Path, image: Path) -> str:
    path = Path(os.path.relpath(image.parent.resolve() / image.name, folder)).as_posix()
    return path if escape(path) == path else f"./{path}"


def _write_arrays(examples: Examples, out: Path, changes: Mapping[int, Any]) -> None:
    source, (column, *others) = examples.source, examples.inputs
    has_columns = source is not None and (is_table(source) or examples.schema.label is not None)
    if has_columns or others or column.kind not in ("vectors", "pixels", "tensor", "text"):
        raise InputError(f"Only arrays can be written to {out}; name a table instead, such as {out.stem}.csv.")
    x = column.values.astype(str) if column.kind == "text" else column.values
    if source and column.kind == "pixels":
        # Reading may have moved the channels or changed the type.
        stored, _ = (read_idx if source.is_dir() else read_npz)(source, "train", labelled=False)
        x = stored if len(stored) == len(x) else x
    given = _given_labels(examples)
    y = label_array(_relabelled(given, examples.rows, changes, escaped=False))
    if y.dtype == object:
        is_text = any(isinstance(label, str) for label in y)
        y = np.array([cell_text(label) for label in y]) if is_text else y.astype(np.float64)
    elif given.dtype.kind in "biuf" and np.array_equal(y.astype(given.dtype), y, equal_nan=True):
        y = y.astype(given.dtype)
    with replacing(out) as scratch, scratch.open("wb") as file:
        np.savez(file, x=x, y=y)
