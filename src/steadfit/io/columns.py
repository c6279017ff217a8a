"""Turning a table's columns, from a file or a DataFrame, into examples."""

import os
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence, Sized
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from steadfit.data import limits
from steadfit.data.cells import cell_text, is_missing, name_key, object_array, row_names, to_texts
from steadfit.data.examples import Column, Columns, Examples, Kind, Schema, Skipped
from steadfit.data.labels import label_array
from steadfit.data.votes import Votes
from steadfit.data.weights import row_weights
from steadfit.errors import InputError, warn
from steadfit.io import kinds
from steadfit.io.label_forms import resolve_labels
from steadfit.io.notation import Notation
from steadfit.io.odd_rows import find_odd_rows
from steadfit.io.parsing import Clues, to_days, to_numbers
from steadfit.io.soft_labels import soft_labels
from steadfit.io.unreadable import with_inspected_images
from steadfit.wording import counted, listed

_LABEL_NAMES = (("label", "labels"), ("class", "target"), ("y",))
_AN_ID = "it is an id or a row number"
_A_COPY = "it copies the label"
_WEIGHTS = "it holds the row weights of an export"
_FINDINGS = "it holds the findings of an export"
_UNNAMED = "it has no name"
_FILES = "it names files"
_DOUBTS = (_AN_ID, _FILES, _A_COPY, _WEIGHTS, _FINDINGS, _UNNAMED)  # which the user can overrule
_IGNORED = "you asked to ignore it"


def examples_from_frame(
    frame: pd.DataFrame,
    columns: Columns,
    schema: Schema | None,
    source: Path | None,
    *,
    labelled: bool,
    labels: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    needs_inputs: bool = True,
    separator: str | None = None,
    class_names: Mapping[str, Sequence[str]] | None = None,
    is_training_data: bool = False,
    votes: Votes | None = None,
    skips_odd_rows: bool = False,
) -> Examples:
    """Read the inputs that `schema` names or, without one, work them out. The frame's names must be distinct.

    `class_names` holds, for some columns, the names that their numbers stand for.
    """
    limits.check_width(source or "X", frame.shape[1])
    strict, class_names = (schema or columns).strict, class_names or {}
    table = _Reader(frame, source, schema, separator, is_training_data, strict)
    if frame.empty:
        raise InputError(f"{table.place} has no rows or no columns; it needs a row for each example.")
    known = schema or Schema({})
    label = table.require(columns.label, "--label") or table.find(known.label)
    if label is None and labels is None and source is not None:
        inputs_by_name: list[str | None] = [*known.inputs, *columns.text, *columns.ignore, *columns.keep]
        inputs_by_name += [columns.image, columns.id, columns.group, columns.weight]
        label = table.plain_label({table.find(name) for name in inputs_by_name})
        if label is None and schema is None and len(class_names) == 1:
            [label] = class_names
    if label is not None and labels is None and votes is None:
        votes = soft_labels(table.column(label), f"{table.place}, column {label!r},")
    if votes is not None:
        labels = votes.ordered().majority(np.arange(len(frame)))
    elif label is not None and labels is None:
        labels = table.labels(label)
    elif labelled and labels is None:
        raise InputError(
            f"{table.place} has no column that is plainly the label; "
            f"name one with --label. Its columns are {listed(frame.columns, 40)}."
        )
    odd = find_odd_rows(frame, labels) if skips_odd_rows else {}
    rows, row_ids = np.delete(np.arange(len(frame)), list(odd)), row_names(len(frame))
    if odd:
        shown = "; ".join(f"row {row}, {what}" for row, what in list(odd.items())[:5])
        warn(f"Skipped {counted(len(odd), 'row')} of {table.place}: {shown}{'; …' if len(odd) > 5 else '.'}")
        frame, labels = frame.iloc[rows].reset_index(drop=True), None if labels is None else label_array(labels[rows])
        table = _Reader(frame, source, schema, separator, is_training_data, strict)
    roles = Schema(
        {},
        label=label,
        id=table.require(columns.id, "--id") or table.find(known.id),
        group=table.require(columns.group, "--group") or table.find(known.group),
        weight=table.require(columns.weight, "--weight"),
        left_out={name: reason for name, reason in known.left_out.items() if table.find(name)},
    )
    inputs, roles = table.known_inputs(schema, columns, roles) if schema else table.new_inputs(columns, roles, labels)
    if needs_inputs and not schema:
        _tell_of_left_out(table.place, inputs, roles, columns)

    naming, ids = roles.id or next(iter(table.path_columns(inputs)), None), row_ids[rows]
    if naming:
        names = to_texts(frame[naming])
        ids = np.where(names == "", ids, names)
    if roles.group:
        # A row without a group is a group of its own.
        groups = object_array(group or f"row {row}" for row, group in enumerate(to_texts(frame[roles.group])))
    kind_of = {column.name: column.kind for column in inputs}
    notation = {name: each for name, each in table.notation.items() if kind_of.get(name) in ("number", "date")}
    understood = replace(roles, inputs=kind_of, notation=notation, last_years=table.last_years)
    skipped = tuple(Skipped(row, str(row), f"it is {what}") for row, what in odd.items())
    examples = Examples(
        tuple(inputs), labels, rows, ids, understood, groups, skipped, source, table.unread, votes=votes
    )
    if roles.weight:
        weights = table.convert(roles.weight, "number").values
        examples = replace(
            examples, weights=row_weights(weights, len(frame), f"{table.place}, column {roles.weight!r},")
        )
    names_of_labels = class_names.get(label or "", ())
    return with_inspected_images(resolve_labels(examples, schema, names_of_labels, columns.unlabelled), schema)


def warn_of_unread(examples: Examples) -> None:
    """For later data that is trained on. Data that is classified has one warning for all that does not match."""
    for name, unread in examples.unread.items():
        _warn_of_cells(name, examples.schema.inputs.get(name, "number"), unread)


def _warn_of_cells(name: str, kind: Kind, unread: list[str]) -> None:
    warn(
        f"Column {name!r} holds {kind}s, so {counted(len(unread), 'other cell')} "
        f"({listed(dict.fromkeys(unread), 3)}) counted as empty."
    )


def _tell_of_left_out(place: str, inputs: list[Column], roles: Schema, columns: Columns) -> None:
    if not inputs:
        raise InputError(f"{place} has no column to learn from; add numbers, categories, text or image paths.")
    guessed_id = {roles.id: _AN_ID} if roles.id and not columns.id else {}
    for name, reason in (guessed_id | roles.left_out).items():
        remedy = f" To use it, pass --keep {shlex.quote(name)}." if reason in _DOUBTS else ""
        if reason != _IGNORED:
            warn(f"Column {name!r} was left out of the features: {reason}.{remedy}")


def column_named(frame: pd.DataFrame, name: str, option: str, place: str) -> str:
    """The frame's own spelling of a name that the user gave."""
    matches = [name] if name in frame.columns else [each for each in frame.columns if name_key(each) == name_key(name)]
    if len(matches) != 1:
        raise InputError(f"{place} has no column {name!r} for {option}; choose among {listed(frame.columns, 40)}.")
    return matches[0]


class _Reader:
    """Finds a frame's columns by name and converts them."""

    def __init__(
        self,
        frame: pd.DataFrame,
        source: Path | None,
        trained: Schema | None,
        separator: str | None,
        is_training_data: bool,
        strict: bool,
    ) -> None:
        self.frame = frame
        self.trained = trained
        self.place = str(source or "X")
        self.folder = (source if source.is_dir() else source.parent) if source else Path.cwd()
        self.notation: dict[str, str] = {}
        self.last_years: dict[str, int] = {}
        self.origins: dict[str, str] = {}  # an input's name → the frame's name for it
        self.by_key: dict[str, list[str]] = defaultdict(list)
        self.cells: dict[str, pd.Series] = {}
        self.unread: dict[str, list[str]] = {}
        self.trained_inputs = trained.inputs if trained else {}
        self.is_later_data = trained is not None and not is_training_data
        for name in frame.columns.tolist():
            self.by_key[name_key(name)].append(name)
        found = {name: self.find(name) for name in (trained.inputs if trained else ())}
        self.conventions = Notation(frame, trained, found, separator, is_training_data, strict)

    def column(self, name: str) -> pd.Series:
        if name not in self.cells:
            self.cells[name] = self.frame[name]
        return self.cells[name]

    def labels(self, name: str) -> np.ndarray:
        try:
            return label_array(self.column(name))
        except InputError as error:
            raise InputError(f"{self.place}, column {name!r}: {error}") from None

    def path_columns(self, inputs: list[Column]) -> list[str]:
        images = [self.origins[column.name] for column in inputs if column.kind == "image"]
        return [name for name in images if not any(isinstance(cell, bytes | Mapping) for cell in self.column(name))]

    def find(self, name: str | None) -> str | None:
        if name is None or name in self.frame.columns:
            return name
        matches = self.by_key.get(name_key(name), [])
        return matches[0] if len(matches) == 1 else None

    def require(self, name: str | None, option: str) -> str | None:
        return None if name is None else column_named(self.frame, name, option, self.place)

    def plain_label(self, taken: set[str | None]) -> str | None:
        for keys in _LABEL_NAMES:
            if found := [name for key in keys for name in self.by_key.get(key, []) if name not in taken]:
                is_coordinate = keys == ("y",) and "x" in self.by_key and len(self.frame.columns) > 2
                return found[0] if len(found) == 1 and not is_coordinate else None
        return None

    def convert(self, name: str, kind: Kind, input_name: str | None = None) -> Column:
        cells, input_name = self.column(name), input_name or name
        self.origins[input_name] = name
        place = f"{self.place}, column {name!r},"
        if kind in ("number", "date"):
            read = to_numbers if kind == "number" else to_days
            is_typed = isinstance(cells.dtype, np.dtype) and cells.dtype != object
            clues = Clues() if is_typed else self.conventions.clues(input_name, kind)
            try:
                values, unread, notation, last_year = read(cells, clues)
            except InputError as error:
                raise InputError(f"{place} {error}") from None
            if last_year:
                self.last_years[input_name] = last_year
            if notation:
                self.notation[input_name] = notation
            if self.trained and unread and np.isnan(values).all():
                raise InputError(f"{place} should hold {kind}s but has {listed(dict.fromkeys(unread), 3)}; correct it.")
            if unread and self.is_later_data and input_name in self.trained_inputs:
                self.unread[input_name] = unread
            elif unread:
                _warn_of_cells(name, kind, unread)
            return Column(input_name, kind, values)
        if kind == "vectors":
            return Column(input_name, kind, _stack_lists(cells, place))
        if kind == "image":
            return Column(input_name, kind, object_array(map(self._image, cells.tolist())))
        texts = to_texts(cells)
        limits.check_cell_length(place, max(map(len, set(texts) if kind == "category" else texts)))
        return Column(input_name, kind, texts)

    def _image(self, cell: object) -> str | bytes:
        if isinstance(image := kinds.stored_image(cell), bytes):
            return image
        text = cell_text(image).strip()
        path = self.folder / text
        if "\\" in text and not path.exists():
            path = self.folder / text.replace("\\", "/")
        return str(path.absolute()) if text else ""

    def new_inputs(self, columns: Columns, roles: Schema, labels: np.ndarray | None) -> tuple[list[Column], Schema]:
        declared: dict[str | None, Kind] = {self.require(name, "--text"): "text" for name in columns.text}
        if columns.image:
            declared[self.require(columns.image, "--image")] = "image"
        ignored = {self.require(name, "--ignore") for name in columns.ignore}
        kept = {self.require(name, "--keep") for name in columns.keep}
        if roles.label and roles.label in {*declared, *ignored, *kept}:
            raise InputError(f"Column {roles.label!r} is the label, so it cannot also be an input or be ignored.")

        inputs: list[Column] = []
        suspects: dict[str, str] = {}
        left_out: dict[str, str] = {}
        factorized = None if labels is None else pd.factorize(labels)
        exported = kinds.exported_findings(self.frame.columns.tolist())
        for name in self.frame.columns.tolist():
            if name in declared:
                inputs.append(self.convert(name, declared[name]))
            elif name in (roles.label, roles.id, roles.group, roles.weight) and name not in kept:
                continue
            elif name in ignored:
                left_out[name] = _IGNORED
            elif name in exported and name not in kept:
                left_out[name] = _FINDINGS
            elif (kind := kinds.guess_kind(self.column(name))) is None:
                left_out[name] = "its cells are nested records"
            else:
                column = self.convert(name, kind)
                if name not in kept and kinds.names_unread_files(column):
                    suspects[name] = _FILES
                elif doubt := _doubt_about(column, roles.label or "label", factorized):
                    suspects |= {} if name in kept else {name: doubt}
                elif kind == "image" and not any(map(_is_at_hand, column.values[:1000])):
                    suspects[name] = f"the images that it names are not in {self.folder}"
                elif kind == "image" and (columns.image or any(other.kind == "image" for other in inputs)):
                    suspects[name] = "only one image column is used (choose it with --image)"
                elif kind == "number" and kinds.is_named_like_id(name) and _all_whole(column.values):
                    column = self.convert(name, "category")
                inputs.append(column)

        for column in (column for column in inputs if suspects.get(column.name) == _FILES):
            # Beside features that were taken from files elsewhere, their names are mere ids.
            if len(suspects) == len(inputs) or any(_is_at_hand(str(self.folder / name)) for name in column.values[:20]):
                raise InputError(
                    f"{self.place}, column {column.name!r}, {kinds.unread_files_fault(column)}, leave it out with "
                    f"--ignore or, to learn from the names, pass --keep {shlex.quote(column.name)}."
                )
        if len(suspects) == len(inputs):
            # With nothing else to learn from, a column that only looks like an id or a copy is the user's input.
            suspects = {name: why for name, why in suspects.items() if name_key(name) == "id" or why == _WEIGHTS}
        by_name = {column.name: column for column in inputs}
        inputs = [column for column in inputs if column.name not in suspects]
        left_out |= suspects
        ids = [
            name
            for name, reason in left_out.items()
            if reason == _AN_ID or (reason == _FILES and kinds.is_id(by_name[name]))
        ]
        if roles.id is None and ids:
            roles = replace(roles, id=max(ids, key=kinds.is_named_like_id))
            del left_out[str(roles.id)]
        return [self._as_sole_input(inputs[0])] if len(inputs) == 1 else inputs, replace(roles, left_out=left_out)

    def _as_sole_input(self, column: Column) -> Column:
        """Short texts can look like categories, but a table with nothing else in it is a table of texts."""
        if column.kind == "category" and (name_key(column.name) == "text" or len(set(column.values)) > 20):
            return replace(column, kind="text")
        return column

    def known_inputs(self, schema: Schema, columns: Columns, roles: Schema) -> tuple[list[Column], Schema]:
        found = {name: self.find(name) for name in schema.inputs}
        (name, kind), *others = schema.inputs.items()
        if not others and kind in ("image", "pixels", "text", "vectors", "tensor"):
            roles = replace(roles, id=roles.id or self.find("id"))
            if column := self._sole_input(name, kind, columns, roles):
                return [column], roles
        if missing := [name for name, origin in found.items() if origin is None]:
            raise InputError(
                f"{self.place} lacks {listed(missing)}, which the model was trained on; add "
                f"{'it' if len(missing) == 1 else 'them'}. Its columns are {listed(self.frame.columns, 20)}."
            )
        return [self.convert(str(found[name]), kind, name) for name, kind in schema.inputs.items()], roles

    def _sole_input(self, name: str, kind: Kind, columns: Columns, roles: Schema) -> Column | None:
        """The input of a model that was trained on images, texts or an array, none of which had a column name."""
        wanted: Kind = "image" if kind == "pixels" else "vectors" if kind == "tensor" else kind
        if wanted == "image" and columns.image:
            return self.convert(str(self.require(columns.image, "--image")), wanted, name)
        if wanted == "text" and len(columns.text) == 1:
            return self.convert(str(self.require(columns.text[0], "--text")), wanted, name)
        if kind in ("image", "text") and self.find(name):
            return None
        if kind == "text" and name not in ("text", "x"):
            return None
        aside = {roles.label, roles.id, roles.group, *(self.require(other, "--ignore") for other in columns.ignore)}
        guessed = {other: kinds.guess_kind(self.column(other)) for other in self.frame.columns if other not in aside}
        matches = [other for other in guessed if guessed[other] == wanted]
        if len(matches) == 1:
            return replace(self.convert(matches[0], wanted, name), kind=kind if kind == "tensor" else wanted)
        if wanted == "vectors" and name == "x":
            numbers = [other for other in guessed if not kinds.is_unnamed(other)]
            if numbers and all(guessed[other] == "number" for other in numbers):
                return Column(name, kind, np.column_stack([self.convert(other, "number").values for other in numbers]))
            raise InputError(
                f"The model was trained on an array of numbers, but {self.place} has other columns "
                f"({listed(other for other in numbers if guessed[other] != 'number') or 'none to use'}); remove them."
            )
        if wanted == "image":
            raise InputError(
                f"The model was trained on images, but {self.place} has {len(matches) or 'no'} columns of image "
                "paths; give it exactly one."
            )
        return None


def _is_at_hand(image: str | bytes) -> bool:
    return isinstance(image, bytes) or os.path.isfile(image)  # noqa: PTH113 (Path raises on a very long name)


def _doubt_about(column: Column, label_name: str, labels: tuple[np.ndarray, np.ndarray] | None) -> str | None:
    if kinds.is_exported_weight(column.name):
        return _WEIGHTS
    if kinds.is_id(column):
        return _AN_ID
    if labels is not None and kinds.copies_label(column, label_name, *labels):
        return _A_COPY
    return _UNNAMED if kinds.is_unnamed(column.name) else None


def _all_whole(numbers: np.ndarray) -> bool:
    return bool(np.all(numbers[np.isfinite(numbers)] % 1 == 0))


def _stack_lists(cells: pd.Series, place: str) -> np.ndarray:
    lists = cells.tolist()
    width = next((np.size(cell) for cell in lists if not is_missing(cell)), 0)
    filled = sum(len(cell) for cell in lists if isinstance(cell, Sized))
    limits.check_filling(place, len(lists), width, filled, "leave the column out with --ignore")
    vectors = np.full((len(lists), width), np.nan, dtype=np.float32)
    for row, cell in enumerate(lists):
        try:
            if not is_missing(cell):
                vectors[row] = np.asarray(cell, dtype=np.float32).reshape(width)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{place} should hold lists of {width} numbers but row {row} has {listed([cell_text(cell)])}; "
                "correct it, or leave the column out with --ignore."
            ) from error
    return vectors
