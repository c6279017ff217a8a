"""Choosing the columns that a model learns from, and finding them again in later data."""

import os
import shlex
from dataclasses import replace

import numpy as np
import pandas as pd

from steadfit.data.cells import name_key
from steadfit.data.examples import Column, Columns, Kind, Schema
from steadfit.errors import InputError, warn
from steadfit.io import kinds
from steadfit.io.frame_reader import FrameReader
from steadfit.io.spellings import spelling_of
from steadfit.wording import listed

MOST_CODES = 255
_AN_ID = "it is an id or a row number"
_A_COPY = "it copies the label"
_A_SUBJECT = "the rows of each of its ids have nearly one label, so they share a fold and count once"
_WEIGHTS = "it holds the row weights of an export"
_FINDINGS = "it holds the findings of an export"
_UNNAMED = "it has no name"
_FILES = "it names files"
_DOUBTS = (_AN_ID, _FILES, _A_COPY, _A_SUBJECT, _WEIGHTS, _FINDINGS, _UNNAMED)  # which --keep overrules
_IGNORED = "you asked to ignore it"


def new_inputs(
    table: FrameReader, columns: Columns, roles: Schema, labels: np.ndarray | None
) -> tuple[list[Column], Schema]:
    """Return the inputs, and the `roles` with the columns that were left out and with any id among those."""
    declared: dict[str | None, Kind] = {table.require(name, "--text"): "text" for name in columns.text}
    if columns.image:
        declared[table.require(columns.image, "--image")] = "image"
    ignored = {table.require(name, "--ignore") for name in columns.ignore}
    kept = {table.require(name, "--keep") for name in columns.keep}
    if roles.label and roles.label in {*declared, *ignored, *kept}:
        raise InputError(f"Column {roles.label!r} is the label, so it cannot also be an input or be ignored.")

    read: dict[str, Column] = {}
    suspects: dict[str, str] = {}  # those of them that should not be inputs, with the reason
    left_out: dict[str, str] = {}
    factorized = None if labels is None else pd.factorize(labels)
    exported, has_images = kinds.exported_findings(list(table.cells)), bool(columns.image)
    for name, cells in table.cells.items():
        if name in declared:
            read[name] = table.convert(name, declared[name])
        elif name in (roles.label, roles.id, roles.group, roles.weight, roles.source) and name not in kept:
            continue
        elif name in ignored:
            left_out[name] = _IGNORED
        elif name in columns.aside and name not in kept:
            left_out[name] = columns.aside[name]
        elif name in exported and name not in kept:
            left_out[name] = _FINDINGS
        elif (kind := kinds.guess_kind(cells)) is None:
            left_out[name] = "its cells are nested records"
        else:
            column = read[name] = table.convert(name, kind)
            if doubt := _doubt_about(column, roles, factorized):
                suspects |= {} if name in kept else {name: doubt}
            elif kind == "image" and not any(map(_exists, column.values[:1000])):
                suspects[name] = f"the images that it names are not in {table.folder}"
            elif kind == "image" and has_images:
                suspects[name] = "only one image column is used (choose it with --image)"
            elif kind == "image":
                has_images = True
            elif kind == "number" and _names_things(column, roles.strict):
                read[name] = table.convert(name, "category")

    has_nothing_else = len(suspects) == len(read)
    for column in (read[name] for name in suspects if suspects[name] == _FILES):
        # Beside features that were taken from files elsewhere, the files' names are mere ids.
        if has_nothing_else or any(_exists(str(table.folder / name)) for name in column.values[:20]):
            raise InputError(
                f"{table.place}, column {column.name!r}, {kinds.unread_files_fault(column)}, leave it out"
                f"{' with --ignore' * table.is_file} or, to learn from the names, pass {_keeping(column.name, table)}."
            )
    if has_nothing_else:  # so a column that only looks like an id or a copy must be the input
        suspects = {name: why for name, why in suspects.items() if name_key(name) == "id" or why == _WEIGHTS}
    left_out |= suspects
    ids = [name for name, why in suspects.items() if why in (_AN_ID, _FILES) and kinds.is_id(read[name])]
    if roles.id is None and ids:
        roles = replace(roles, id=max(ids, key=kinds.is_named_like_id))
        del left_out[str(roles.id)]
    inputs = [column for name, column in read.items() if name not in suspects]
    if roles.strict and roles.group is None and factorized and len(inputs) > 1:
        subjects = [each.name for each in inputs if each.name not in kept and kinds.is_subject(each, factorized[0])]
        if subjects:
            roles, left_out[subjects[0]] = replace(roles, group=subjects[0]), _A_SUBJECT
            inputs = [column for column in inputs if column.name != roles.group]
    # Short texts can look like categories, but a table with nothing else in it is a table of texts.
    is_lone_category = len(inputs) == 1 and inputs[0].kind == "category"
    if is_lone_category and (name_key(inputs[0].name) == "text" or len(set(inputs[0].values)) > 20):
        inputs = [replace(inputs[0], kind="text")]
    return inputs, replace(roles, left_out=left_out)


def _doubt_about(column: Column, roles: Schema, labels: tuple[np.ndarray, np.ndarray] | None) -> str | None:
    if kinds.names_unread_files(column):
        return _FILES
    if kinds.is_exported_weight(column.name):
        return _WEIGHTS
    if kinds.is_id(column):
        return _AN_ID
    if labels is not None and spelling_of(roles).is_copied_by(column, roles.label or "label", *labels):
        return _A_COPY
    return _UNNAMED if kinds.is_unnamed(column.name) else None


def _are_whole(numbers: np.ndarray) -> bool:
    return bool(np.all(numbers[np.isfinite(numbers)] % 1 == 0))


def _names_things(column: Column, strict: bool) -> bool:
    is_id = kinds.is_named_like_id(column.name) and _are_whole(column.values)
    return is_id or (strict and _are_codes(column.values))


def _are_codes(numbers: np.ndarray) -> bool:
    """Whether they are a few whole numbers, many so close for their spread that a feature would merge them."""
    distinct = np.unique(numbers[np.isfinite(numbers)])
    if not 2 < len(distinct) <= min(MOST_CODES, len(numbers) / 2) or not _are_whole(distinct):
        return False
    return bool(np.quantile(np.diff(distinct), 1 / 3) < 2**-14 * distinct.std())


def _exists(image: str | bytes) -> bool:
    return isinstance(image, bytes) or os.path.isfile(image)  # noqa: PTH113 (Path raises on a very long name)


def _keeping(name: str, table: FrameReader) -> str:
    """Returns the option that keeps a column, for the command line or for Python."""
    return f"--keep {shlex.quote(name)}" if table.is_file else f"keep={[name]}"


def warn_of_left_out(table: FrameReader, roles: Schema, columns: Columns) -> None:
    guessed_id = {roles.id: _AN_ID} if roles.id and not columns.id else {}
    for name, reason in (guessed_id | roles.left_out).items():
        remedy = f" To use it, pass {_keeping(name, table)}." if reason in _DOUBTS else ""
        if reason != _IGNORED and name not in columns.aside:
            warn(f"Column {name!r} was left out of the features: {reason}.{remedy}")


def trained_inputs(table: FrameReader, columns: Columns, roles: Schema) -> tuple[list[Column], Schema]:
    """Return the inputs that the model was trained on, and the `roles`."""
    (name, kind), *others = inputs = table.trained.inputs.items()
    if not others and kind in ("image", "pixels", "text", "vectors", "tensor"):
        roles = replace(roles, id=roles.id or table.find("id"))
        if column := _nameless_input(table, name, kind, columns, roles):
            return [column], roles
    if missing := [name for name, own in table.found.items() if own is None]:
        raise InputError(
            f"{table.place} lacks {listed(missing)}, which the model was trained on; add "
            f"{'it' if len(missing) == 1 else 'them'}. Its columns are {listed(table.cells, 20)}."
        )
    return [table.convert(str(table.found[name]), kind, name) for name, kind in inputs], roles


def _nameless_input(table: FrameReader, name: str, kind: Kind, columns: Columns, roles: Schema) -> Column | None:
    """Find the input of a model that was trained on images, texts or an array. None says to find it by its name."""
    wanted: Kind = "image" if kind == "pixels" else "vectors" if kind == "tensor" else kind
    if wanted == "image" and columns.image:
        return table.convert(str(table.require(columns.image, "--image")), wanted, name)
    if wanted == "text" and len(columns.text) == 1:
        return table.convert(str(table.require(columns.text[0], "--text")), wanted, name)
    if (kind in ("image", "text") and table.find(name)) or (kind == "text" and name not in ("text", "x")):
        return None
    aside = {
        roles.label,
        roles.id,
        roles.group,
        roles.source,
        *(table.require(other, "--ignore") for other in columns.ignore),
    }
    guessed = {other: kinds.guess_kind(cells) for other, cells in table.cells.items() if other not in aside}
    matches = [other for other in guessed if guessed[other] == wanted]
    if len(matches) == 1:
        return replace(table.convert(matches[0], wanted, name), kind=kind if kind == "tensor" else wanted)
    if wanted == "vectors" and name == "x":
        numbers = [other for other in guessed if not kinds.is_unnamed(other)]
        if numbers and all(guessed[other] == "number" for other in numbers):
            return Column(name, kind, np.column_stack([table.convert(other, "number").values for other in numbers]))
        raise InputError(
            f"The model was trained on an array of numbers, but {table.place} has other columns "
            f"({listed(other for other in numbers if guessed[other] != 'number') or 'none to use'}); remove them."
        )
    if wanted == "image":
        raise InputError(
            f"The model was trained on images, but {table.place} has {len(matches) or 'no'} columns of image "
            "paths; give it exactly one."
        )
    return None
