"""Writing a copy of the user's data with some labels changed."""

import json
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
from steadfit.errors import InputError
from steadfit.files import replacing
from steadfit.io.array_files import read_idx, read_npz
from steadfit.io.frame_reader import column_named
from steadfit.io.label_forms import named
from steadfit.io.notation import table_decimal_mark
from steadfit.io.parsing import to_numbers
from steadfit.io.read import is_part_of, source_table
from steadfit.io.spellings import Spelling, spelling_of
from steadfit.io.table_files import DELIMITED, PARQUET, Table, is_table, unused_name
from steadfit.io.text_files import format_of
from steadfit.io.write import escape, unescape, write_table

Extra = Mapping[str, Sequence[Any] | np.ndarray]
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,14}")


def write_relabelled(
    examples: Examples,
    columns: Columns,
    out: Path,
    changes: Mapping[int, Any],
    extra: Extra,
    dropped: Sequence[int] | np.ndarray = (),
    folder: Path | None = None,
    spelling: Spelling | None = None,
) -> None:
    """Write the source table, a manifest of images or rows, or an .npz archive, with new labels.

    `changes` maps a `row` to its new label. Each `extra` column has an entry for each example. The `dropped` rows are
    left out. Relative paths of images start from `folder`, or else from that of `out`.
    """
    out, source, stays = Path(out), examples.source, ~np.isin(examples.rows, dropped)
    home, spelling = (folder or out.parent).resolve(), spelling or spelling_of(examples.schema)
    if source and out.exists() and (out.samefile(source) or is_part_of(source, out)):
        raise InputError(f"{out} is the data itself, which is never changed; choose another file to write.")
    if out.suffix.lower() == ".npz":
        _write_arrays(examples, out, changes, stays, spelling)
    elif source and (table := source_table(examples, columns)):
        _write_own_table(examples, source, table, columns, out, changes, extra, stays, home, spelling)
    else:
        _write_manifest(examples, out, changes, extra, stays, home)


def labels_beside_votes(examples: Examples, columns: Columns) -> np.ndarray:
    """Each example's cell in the data's own column of labels, where votes took their place; else None."""
    table = source_table(examples, columns) if examples.votes is not None and _own_column(examples.schema) else None
    if table is None:
        return np.full(len(examples), None)
    return _own_labels(table.frame, examples.schema)[examples.rows]


def _own_labels(frame: pd.DataFrame, schema: Schema) -> np.ndarray:
    spelling = replace(spelling_of(schema), empty="no-label")
    return named(spelling.read_votes(frame[schema.label], f"Column {schema.label!r}")[0], schema.label_names)


def _own_column(schema: Schema) -> bool:
    """Whether the label column holds labels of the data's own, beside the votes."""
    return bool(schema.label) and (
        schema.votes is not None or (bool(schema.voters) and name_key(schema.label) == "label")
    )


def _relabelled(
    labels: np.ndarray, rows: np.ndarray, changes: Mapping[int, Any], *, escaped: bool, as_others: bool = True
) -> np.ndarray:
    """Labels with the changes made. `as_others` spells and types each new one as the other rows of its class are."""
    cells, places = object_array(labels.tolist()), pd.Index(rows).get_indexer(list(changes))
    if np.any(places < 0):
        raise InputError(f"The data has no row {list(changes)[places.argmin()]}; was it changed since training?")
    if not as_others:
        cells[places] = object_array(map(escape, changes.values()) if escaped else changes.values())
        return cells
    # A label in a list stays in one.
    written = {sole_label(cell): cell for cell in cells if isinstance(cell, CONTAINERS)}
    bare = [sole_label(cell) if isinstance(cell, CONTAINERS) else cell for cell in cells]
    spellings = pd.Series([cell for cell in bare if not is_missing(cell)], dtype=object).value_counts().index.tolist()
    positions, new = match_labels(object_array(changes.values()), object_array(spellings))
    if written:
        spellings, new = [written.get(label, label) for label in spellings], [[label] for label in new]
    choices = object_array([*spellings, *(map(escape, new) if escaped else new), None])
    cells[places] = choices[positions]
    return cells


def _with_extra(frame: pd.DataFrame, extra: Extra, rows: np.ndarray, own_labels: np.ndarray, out: Path) -> pd.DataFrame:
    """Append columns, under names that are free. The user's own labels in them are left unescaped, as elsewhere."""
    taken = {name_key(name) for name in frame.columns}
    added = {}
    for name, values in extra.items():
        cells = pd.Series(values).set_axis(rows)
        if not pd.api.types.is_float_dtype(cells.dtype):
            cells = cells.astype(object)
            if out.suffix.lower() in DELIMITED:
                cells[:] = _escaped(cells.to_numpy(), own_labels)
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
    stays: np.ndarray,
    home: Path,
    spelling: Spelling,
) -> None:
    is_delimited, said = out.suffix.lower() in DELIMITED, table.frame.get(examples.schema.label)
    if examples.votes is not None:
        table, examples, changes = _with_majority(table, examples, changes, spelling)
    frame, label = table.frame, examples.schema.label
    if marked := spelling.further_columns(frame, changes):  # the first stands for the label, and is written as the rest
        names = [*table.header, *(name for name in marked if name not in frame)]
        frame = frame.assign(**{name: _typed(cells, frame.dtypes.get(name, object)) for name, cells in marked.items()})
        table, label, changes = replace(table, frame=frame, header=names), next(iter(marked)), {}
    if label not in frame.columns or len(frame) != len(examples) + len(examples.skipped):
        raise InputError(f"{source} has changed since it was read, or has no label column; read it again.")
    has_image_bytes = any(isinstance(column.values[0], bytes) for column in examples.of_kind("image"))
    if has_image_bytes and out.suffix.lower() not in PARQUET:
        raise InputError(f"{out} cannot hold the images that are stored in {source}; name a .parquet file.")
    given = object_array(frame[label].tolist())
    if examples.schema.label_names:
        given = named(label_array(given), examples.schema.label_names)
    if (written := spelling.written(changes.values(), given)) is None:
        cells = _relabelled(given, np.arange(len(frame)), changes, escaped=is_delimited)
    else:
        cells = given.copy()
        cells[list(changes)] = _escaped(object_array(written), given) if is_delimited else object_array(written)
    if examples.votes is not None:  # which we put there, unlike the user's own cells
        given = object_array([] if said is None else said.tolist())
        cells = _escaped(cells, given) if is_delimited else cells
    class_names, dtype = dict(table.class_names), frame[label].dtype if said is None else said.dtype
    if out.suffix.lower() in PARQUET and label in class_names:
        cells, class_names[label] = _numbered(cells, class_names[label])
    header = dict(zip(frame.columns, table.header, strict=True))
    frame = _with_extra(frame, extra, examples.rows, given, out)
    frame[label] = _typed(cells, dtype)
    has_paths = bool(examples.of_kind("image")) and not has_image_bytes
    folder = (source if source.is_dir() else source.parent).resolve()
    if has_paths and home != folder:
        name = column_named(frame, examples.of_kind("image")[0].name, "--image", str(source))
        frame[name] = object_array(_moved(cell, folder, home) for cell in frame[name].tolist())

    added = list(frame.columns[len(table.header) :])
    if examples.schema.voters and added:
        # Between the first two added columns, where a fit on the copy knows them for no features.
        voters = examples.schema.voters
        frame = frame[[*(name for name in header if name not in voters), added[0], *voters, *added[1:]]]
    dialect = table.dialect if out.suffix.lower() == format_of(source) else None
    if table.dialect and out.suffix.lower() not in DELIMITED:
        frame = _with_numbers(frame, examples.schema)
    if dialect and columns.encoding:
        dialect = replace(dialect, byte_order_mark=True)  # tells a spreadsheet that the copy is UTF-8
    if dialect and table_decimal_mark(table.frame) == ",":
        for name in filter(lambda name: frame[name].dtype.kind == "f", added):
            frame[name] = [cell_text(number).replace(".", ",") for number in frame[name].to_numpy()]
    metadata = _features(source, {header[name]: names for name, names in class_names.items()})
    frame = frame.drop(index=frame.index[examples.rows[~stays]])
    write_table(frame.rename(columns=header), out, escaped=False, dialect=dialect, metadata=metadata)


def _escaped(cells: np.ndarray, own_labels: np.ndarray) -> np.ndarray:
    """The user's own labels are left as they are, and so is what has been escaped already."""
    own = {cell_text(label) for label in own_labels}
    return object_array(
        cell if cell_text(cell) in own or unescape(cell) is not cell else escape(cell) for cell in cells
    )


def _numbered(cells: np.ndarray, names: list[str]) -> tuple[np.ndarray, list[str]]:
    """As Hugging Face stores a ClassLabel, with -1 for none. A new class is added to the names."""
    positions, new = match_labels(cells, object_array(names))
    return object_array(positions.tolist()), [*names, *map(str, new)]


def _features(source: Path, class_names: Mapping[str, list[str]]) -> dict[str, str] | None:
    """Hugging Face's description of the columns."""
    import pyarrow.parquet as pq

    if not class_names:
        return None
    first = source if source.is_file() else min(source.rglob("*.parquet"), default=source)
    stored = (pq.read_schema(first).metadata or {}) if first.suffix.lower() in PARQUET else {}
    features = json.loads(stored.get(b"huggingface", "{}")).get("info", {}).get("features", {})
    features |= {name: {"names": names, "_type": "ClassLabel"} for name, names in class_names.items()}
    return {"huggingface": json.dumps({"info": {"features": features}})}


def _moved(cell: Any, old: Path, new: Path) -> Any:
    """A relative path starts from the folder of its table."""
    if isinstance(cell, Mapping):
        return {**cell, "path": _moved(cell.get("path"), old, new)}
    if not isinstance(cell, str) or is_missing(cell) or Path(cell.strip()).is_absolute():
        return cell
    path = old / cell.strip()
    return _path_from(new, path if path.exists() else old / cell.strip().replace("\\", "/"))


def _with_majority(
    table: Table, examples: Examples, changes: Mapping[int, Any], spelling: Spelling
) -> tuple[Table, Examples, dict[int, Any]]:
    """A line for each example, whose label is the majority or, without votes, the one that it had."""
    frame, schema, header = table.frame, examples.schema, dict(zip(table.frame.columns, table.header, strict=True))
    rows = np.union1d(examples.rows, [each.row for each in examples.skipped]).astype(np.int64)
    if schema.annotator:
        frame = frame.iloc[rows].drop(columns=schema.annotator).reset_index(drop=True)
    label = None if schema.voters and name_key(schema.label) != "label" else schema.label
    label = label or unused_name("label", lambda name: name in map(name_key, frame.columns))
    places = np.searchsorted(rows, examples.rows)
    majority = pd.Series(_given_labels(examples), places, dtype=object).reindex(frame.index)
    if _own_column(schema):
        majority = majority.where(majority.notna(), _own_labels(frame, schema))
    said = frame[schema.voters[0] if schema.voters else label] if schema.voters or label in frame else majority[:0]
    if (written := spelling.written(majority.dropna(), said.to_numpy(object))) is not None:
        majority = pd.Series(object_array(written), majority.dropna().index, object).reindex(frame.index)
    frame = frame.assign(**{label: majority})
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
            values = to_numbers(cells, schema.notation.get(own)).values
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


def _write_manifest(
    examples: Examples, out: Path, changes: Mapping[int, Any], extra: Extra, stays: np.ndarray, home: Path
) -> None:
    frame = pd.DataFrame({"row": examples.rows})
    if images := examples.of_kind("image"):
        frame["image"] = [_path_from(home, Path(path)) for path in images[0].values]
    else:
        frame["id"] = examples.ids
        if examples.source and examples.source.is_dir() and (texts := examples.of_kind("text")):
            frame["text"] = texts[0].values
    given = _given_labels(examples)
    labels = _relabelled(
        given, examples.rows, changes, escaped=out.suffix.lower() in DELIMITED, as_others=examples.schema.has_classes
    )
    if examples.votes is not None and out.suffix.lower() in DELIMITED:
        labels = _escaped(labels, given := given[:0])
    frame["label"] = pd.Series(labels, dtype=object)
    write_table(_with_extra(frame, extra, np.arange(len(frame)), given, out)[stays], out, escaped=False)


def _path_from(folder: Path, image: Path) -> str:
    path = Path(os.path.relpath(image.parent.resolve() / image.name, folder)).as_posix()
    return path if escape(path) == path else f"./{path}"


def _write_arrays(
    examples: Examples, out: Path, changes: Mapping[int, Any], stays: np.ndarray, spelling: Spelling
) -> None:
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
    labels = _relabelled(given, examples.rows, changes, escaped=False, as_others=examples.schema.has_classes)
    y = label_array(labels) if (array := spelling.as_array(labels)) is None else array
    if y.dtype == object:
        is_text = any(isinstance(label, str) for label in y)
        y = np.array([cell_text(label) for label in y]) if is_text else y.astype(np.float64)
    elif array is None and given.dtype.kind in "biuf" and np.array_equal(y.astype(given.dtype), y, equal_nan=True):
        y = y.astype(given.dtype)
    with replacing(out) as scratch, scratch.open("wb") as file:
        np.savez(file, x=x if stays.all() else x[stays], y=y[stays])
