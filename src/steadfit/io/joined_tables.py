"""The tables of a RUN's batches as one, laid out as the first is, for a corrected copy."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from steadfit.data.cells import name_key, object_array, to_texts
from steadfit.data.examples import Column, Examples, Part
from steadfit.data.labels import label_array
from steadfit.io.label_forms import named
from steadfit.io.table_files import Table


def joined_table(examples: Examples, tables: Sequence[Table]) -> Table:
    """Its line n is the data's row n. `tables` are those of the examples' parts."""
    names: dict[str, str] = {}
    headers: dict[str, str] = {}
    frames = []
    for part, table in zip(examples.parts, tables, strict=True):
        frame = _lines(part, table, examples)
        # Within the first table, names that differ only in case are two columns.
        frame = frame.rename(columns={name: names.get(name_key(name), name) for name in frame if name not in headers})
        frames.append(frame.loc[:, ~frame.columns.duplicated()])
        names = {name_key(name): name for name in frame.columns} | names
        written = dict(zip(table.frame.columns, table.header, strict=True))
        headers |= {name: written.get(name, name) for name in frame.columns if name not in headers}
    count = 1 + max(int(part.rows.max()) for part in examples.parts)
    said = {name_key(name) for part in examples.parts for name in (part.schema.label, *part.schema.voters) if name}
    cells = {name: _latest(frames, name, count, name_key(name) in said) for name in headers}
    for column in examples.inputs:
        if (name := names.get(name_key(column.name))) and (
            values := _rewritten(column, examples, frames, name)
        ) is not None:
            cells[name] = (
                values.set_axis(examples.rows).reindex(range(count)).where(cells[name].index.isin(examples.rows), None)
            )
    return replace(tables[0], frame=pd.DataFrame(cells), header=list(headers.values()))


def _lines(part: Part, table: Table, examples: Examples) -> pd.DataFrame:
    """Under the data's row numbers, with the first table's names for the label and the annotator."""
    own, first = part.schema, examples.schema
    frame = table.frame.iloc[part.lines].set_axis(part.rows)
    if own.annotator and not first.annotator:
        frame = frame.drop(columns=own.annotator)
    if own.label and first.label_names:  # each file numbers its classes in its own way
        class_names = table.class_names.get(own.label, first.label_names)
        frame = frame.assign(
            **{own.label: pd.Series(named(label_array(frame[own.label]), class_names), part.rows, object)}
        )
    roles = {own.label: first.label, own.annotator: first.annotator}
    renamed = {old: new for old, new in roles.items() if old and new and old != new}
    return frame.drop(columns=list(renamed.values()), errors="ignore").rename(columns=renamed)


def _latest(frames: Sequence[pd.DataFrame], name: str, count: int, is_label: bool) -> pd.Series:
    columns = [frame[name] for frame in frames if name in frame]
    is_uniform = len({str(each.dtype) for each in columns}) == 1
    cells = pd.concat(columns if is_uniform else [each.astype(object) for each in columns])
    if is_label:  # an empty cell replaces none
        cells = cells.iloc[np.argsort(to_texts(cells) != "", kind="stable")]
    cells = cells[~cells.index.duplicated(keep="last")]
    return (cells if len(cells) == count else cells.astype(object)).reindex(range(count))


def _rewritten(column: Column, examples: Examples, frames: Sequence[pd.DataFrame], name: str) -> pd.Series | None:
    """The input's values as they were understood, if the tables' cells cannot stand in one column as they are."""
    is_everywhere = all(name in frame for frame in frames)
    if column.kind == "image":
        folders = [path if path.is_dir() else path.parent for path in (Path(part.file.path) for part in examples.parts)]
        if (is_everywhere and len(set(folders)) == 1) or any(isinstance(each, bytes) for each in column.values):
            return None
        paths = (os.path.relpath(Path(path).parent.resolve() / Path(path).name, folders[0]) for path in column.values)
        return pd.Series(object_array(Path(path).as_posix() for path in paths), dtype=object)
    if column.kind in ("number", "date"):
        notations = {part.schema.notation.get(column.name) for part in examples.parts}
        notations -= {None} if column.kind == "number" else set()  # whole numbers have no mark
        if len(notations) < 2 and len({frame[name].dtype.kind in "biufM" for frame in frames}) < 2:
            return None
        return pd.Series(pd.to_datetime(column.values, unit="D").round("s") if column.kind == "date" else column.values)
    return None if is_everywhere else pd.Series(list(column.values), dtype=object)
