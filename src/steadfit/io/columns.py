"""Turning a table, from a file or a DataFrame, into examples."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from steadfit.data import limits
from steadfit.data.cells import object_array, row_names, to_texts
from steadfit.data.examples import Columns, Examples, Schema, Skipped
from steadfit.data.labels import label_array
from steadfit.data.tag_sets import joined
from steadfit.data.votes import Votes
from steadfit.data.weights import row_weights
from steadfit.errors import DataWarning, InputError, warn
from steadfit.io.frame_reader import FrameReader, warn_of_cells
from steadfit.io.input_columns import new_inputs, trained_inputs, warn_of_left_out
from steadfit.io.label_forms import resolve_labels
from steadfit.io.odd_rows import find_odd_rows
from steadfit.io.spellings import Read, Spelling, spelling_for
from steadfit.io.spellings.detection import target_of
from steadfit.io.unreadable import with_inspected_images
from steadfit.wording import counted, listed

_LABEL_NAMES = (("label", "labels"), ("class", "target"), ("y",))


def examples_from_frame(
    frame: pd.DataFrame,
    columns: Columns,
    schema: Schema | None,
    source: Path | None = None,
    *,
    labels: np.ndarray | None = None,
    votes: Votes | None = None,
    spelling: Spelling | None = None,
    class_names: Mapping[str | None, Sequence[str]] | None = None,
    separator: str | None = None,
    labelled: bool = False,
    needs_inputs: bool = True,
    is_training_data: bool = False,
    skips_odd_rows: bool = False,
) -> Examples:
    """Read the inputs that `schema` names or, without one, work them out. The flags are those of `read_data`.

    `class_names` holds the names that a column's numbers stand for, and under None those for `labels`. Labels or
    votes that were read already come with their `spelling`.
    """
    limits.check_width(source or "X", frame.shape[1])
    trained, class_names = schema or Schema({}, strict=columns.strict, knows_tools=bool(source)), class_names or {}
    table = FrameReader(frame, trained, source, separator, is_training_data)
    if frame.empty:
        raise InputError(f"{table.place} has no rows or no columns; it needs a row for each example.")
    label = table.require(columns.label, "--label") or table.find(trained.label)
    if label is None and labels is None and source is not None:
        label = _label_by_name(table, columns)
        if label is None and schema is None and len(class_names) == 1:
            [label] = class_names
    odd: dict[int, str] | None = None if skips_odd_rows else {}
    if label is not None and labels is None and votes is None:
        cells, are_needed = table.cells[label], labelled or bool(columns.label)
        spelling = _spelling_of(table, label, columns, schema, are_needed)
        if skips_odd_rows and spelling.target != "class":  # first, so that a unit is not asked about as a label
            odd = find_odd_rows(frame, object_array(text or None for text in to_texts(cells)))
            kept = np.delete(places := np.arange(len(frame)), list(odd))
            places[list(odd)] = kept[-1:]
            cells = cells.iloc[places].set_axis(cells.index)
        labels, spelling, votes = _read_labels(table, label, cells, spelling, are_needed)
    spelling = spelling or spelling_for(columns, schema)
    if votes is not None:
        labels = votes.ordered().majority(np.arange(len(frame)))
    elif labelled and labels is None:
        raise InputError(
            f"{table.place} has no column that is plainly the label; "
            f"name one with --label. Its columns are {listed(frame.columns, 40)}."
        )

    if odd is None and labels is not None and spelling.target == "tags":  # a row of units has no tags either
        odd = find_odd_rows(frame, np.where(labels == joined([]), np.array(None), labels))
    elif odd is None:
        odd = find_odd_rows(frame, labels)
    rows = np.delete(np.arange(len(frame)), list(odd))
    ids, groups, weights = row_names(len(frame))[rows], None, None
    if odd:
        shown = "; ".join(f"row {row}, {what}" for row, what in list(odd.items())[:5])
        warn(f"Skipped {counted(len(odd), 'row')} of {table.place}: {shown}{'; …' if len(odd) > 5 else '.'}")
        frame, labels = frame.iloc[rows].reset_index(drop=True), None if labels is None else label_array(labels[rows])
        table = FrameReader(frame, trained, source, separator, is_training_data)

    roles = Schema(
        {},
        label=label,
        id=table.require(columns.id, "--id") or table.find(trained.id),
        group=table.require(columns.group, "--group") or table.find(trained.group),
        weight=table.require(columns.weight, "--weight"),
        source=table.require(columns.source, "--source") or table.find(trained.source),
        left_out={name: reason for name, reason in trained.left_out.items() if table.find(name)},
        strict=trained.strict,
        knows_tools=trained.knows_tools,
    )
    roles = spelling.recorded(roles)
    inputs, roles = trained_inputs(table, columns, roles) if schema else new_inputs(table, columns, roles, labels)
    if needs_inputs and not schema:
        if not inputs:
            raise InputError(
                f"{table.place} has no column to learn from; add numbers, categories, text or image paths."
            )
        warn_of_left_out(table, roles, columns)
    kinds = {column.name: column.kind for column in inputs}
    is_to_predict = schema is not None and labels is None and not is_training_data
    sources = {} if is_to_predict else _sources(table, roles)
    parsed = {name for name in kinds if kinds[name] in ("number", "date")} | sources.keys()
    notation = {name: used for name, used in table.notation.used.items() if name in parsed}
    understood = replace(roles, inputs=kinds, notation=notation, last_years=table.notation.last_years)

    if naming := roles.id or next((own for name, own in table.image_paths.items() if name in kinds), None):
        ids = np.where((names := to_texts(frame[naming])) == "", ids, names)
    if roles.group:  # a row without one is a group of its own
        groups = object_array(group or f"row {row}" for row, group in enumerate(to_texts(frame[roles.group])))
    if roles.weight:
        place = f"{table.place}, column {roles.weight!r},"
        weights = row_weights(table.convert(roles.weight, "number").values, len(frame), place)
    skipped = tuple(Skipped(row, str(row), f"it is {what}") for row, what in odd.items())
    examples = Examples(
        tuple(inputs), labels, rows, ids, understood, groups, skipped, source, table.unread, weights, votes, sources
    )
    examples = resolve_labels(examples, schema, class_names.get(label, ()), columns.unlabelled)
    return with_inspected_images(examples, schema)


def _spelling_of(table: FrameReader, name: str, columns: Columns, schema: Schema | None, are_needed: bool) -> Spelling:
    if columns.target is None and schema is None and not are_needed:  # votes take their place, and say what they are
        columns = replace(columns, target="class")
    return spelling_for(columns, schema, lambda: target_of(table.cells[name], f"{table.place}, column {name!r}"))


def _read_labels(table: FrameReader, name: str, cells: pd.Series, spelling: Spelling, are_needed: bool) -> Read:
    place = f"{table.place}, column {name!r}"
    read = partial(spelling.read, cells, place, table.is_file, lambda own: table.notation.numbers(own, name))
    if are_needed:
        return read()
    try:
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            return read()
    except InputError:
        return Read(None, spelling)


def _sources(table: FrameReader, roles: Schema) -> dict[str, np.ndarray]:
    if (name := roles.source) is None:
        return {}
    if name == roles.label:
        raise InputError(f"Column {name!r} is the label, so it cannot be the source; name who or what made the labels.")
    return {name: table.sources(name)}


def _label_by_name(table: FrameReader, columns: Columns) -> str | None:
    """Return the one column with a label's usual name that has no other role. Beside x, y is a coordinate."""
    others = [*table.trained.inputs, *columns.text, *columns.ignore, *columns.keep]
    taken = set(map(table.find, [*others, columns.image, columns.id, columns.group, columns.weight, columns.source]))
    for keys in _LABEL_NAMES:
        if found := [name for key in keys for name in table.by_key.get(key, []) if name not in taken]:
            is_coordinate = keys == ("y",) and "x" in table.by_key and len(table.cells) > 2
            return found[0] if len(found) == 1 and not is_coordinate else None
    return None


def warn_of_unread(examples: Examples) -> None:
    """Warn of later data's cells that did not parse. Where it is classified, `warn_of_mismatch` does so instead."""
    for name, unread in examples.unread.items():
        warn_of_cells(name, examples.schema.inputs.get(name, "number"), unread)
