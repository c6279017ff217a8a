"""Joining files into one data set. Rows keep their numbers, and a row that comes again is replaced where it stands."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from steadfit.data.cells import PLACEHOLDERS, cell_text, object_array
from steadfit.data.examples import Column, DataFile, Examples, Part, Skipped
from steadfit.data.identity import Identities
from steadfit.data.keys import row_keys
from steadfit.data.labels import label_array, match_labels, spelling_key
from steadfit.data.repeats import repeated_by_id, repeated_by_inputs
from steadfit.data.votes import PROBABILITIES, Votes
from steadfit.errors import InputError

_CHUNK_BYTES = 2**26


@dataclass(frozen=True)
class FileRead:
    file: DataFile
    examples: Examples

    @cached_property
    def keys(self) -> np.ndarray:
        return row_keys(self.examples)

    @cached_property
    def has_ids(self) -> bool:
        return Identities.of(self.examples, None).has_lasting_ids


@dataclass(frozen=True)
class Joined:
    examples: Examples
    keys: np.ndarray
    positions: list[np.ndarray]  # of each file's examples
    reuses_ids: bool = False  # whether the last file gives known ids to other rows


def join(files: Sequence[FileRead], merge_spellings: bool = True) -> Joined:
    first, keys = files[0].examples, files[0].keys
    rows, ids, skipped, positions = first.rows, first.ids, list(first.skipped), [np.arange(len(first))]
    if len(files) == 1:
        return Joined(first, keys, positions)
    own_rows = np.r_[rows, [each.row for each in skipped]].astype(np.int64)
    parts, end = [Part(files[0].file, first.schema, own_rows, own_rows)], own_rows.max() + 1
    for read in files[1:]:
        later, has_ids = read.examples, files[0].has_ids and read.has_ids
        by_id = repeated_by_id(ids, keys, later.ids, read.keys, later.rows) if has_ids else None
        at = repeated_by_inputs(keys, read.keys, positions) if by_id is None else by_id
        is_new, known = at < 0, {(each.id, each.reason) for each in skipped}
        unread = [each for each in later.skipped if (_id_of(each, read), each.reason) not in known]
        lines = np.sort(np.r_[later.rows[is_new], [each.row for each in unread]]).astype(np.int64)
        new_rows = end + lines.searchsorted(later.rows[is_new])
        skipped += [_renumbered(each, read, int(end + lines.searchsorted(each.row))) for each in unread]
        new_ids = _ids(read, later.ids[is_new], later.rows[is_new], new_rows)
        at[is_new] = len(rows) + np.arange(is_new.sum())
        rows, ids, keys = np.r_[rows, new_rows], np.r_[ids, new_ids], np.r_[keys, read.keys[is_new]]
        keys[at] = read.keys
        numbers = np.r_[rows[at[~is_new]], end + np.arange(len(lines))]
        parts.append(Part(read.file, later.schema, np.r_[later.rows[~is_new], lines], numbers))
        positions.append(at)
        end += len(lines)
    examples = replace(first, rows=rows, ids=ids, skipped=tuple(skipped), parts=tuple(parts))
    examples = _with_labels(_with_values(examples, files, positions), files, positions, merge_spellings)
    return Joined(examples, keys, positions, has_ids and by_id is None)


def _ids(read: FileRead, ids: np.ndarray, lines: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """An id that counts the rows goes on counting, and a path in a folder of classes gains the folder's name."""
    if read.has_ids:
        return ids
    schema, path = read.examples.schema, Path(read.file.path)
    folder = f"{path.name}/" if schema.label is None and not schema.voters and path.is_dir() else ""
    named = zip(ids, lines.tolist(), rows.tolist(), strict=True)
    return object_array(str(row) if name == str(line) else folder + name for name, line, row in named)


def _id_of(skipped: Skipped, read: FileRead) -> str:
    return _renumbered(skipped, read, -1).id


def _renumbered(skipped: Skipped, read: FileRead, row: int) -> Skipped:
    [name] = _ids(read, object_array([skipped.id]), np.array([skipped.row]), np.array([row]))
    return Skipped(row, name, skipped.reason)


def _with_values(examples: Examples, files: Sequence[FileRead], positions: list[np.ndarray]) -> Examples:
    """With the latest inputs, group, weight and sources of each row."""
    every, count = [read.examples for read in files], len(examples)

    def latest(values: Sequence[np.ndarray | None]) -> np.ndarray:
        arrays = [each for each in values if each is not None]
        shape, dtype = (count, *arrays[0].shape[1:]), np.result_type(*arrays)
        is_on_disk = any(isinstance(each, np.memmap) for each in arrays)
        joined = np.memmap(tempfile.TemporaryFile(), dtype, shape=shape) if is_on_disk else np.empty(shape, dtype)  # noqa: SIM115 (it lives as long as the array)
        for at, array in zip(positions, arrays, strict=True):
            step = max(1, _CHUNK_BYTES // array[:1].nbytes)
            for start in range(0, len(at), step):
                joined[at[start : start + step]] = array[start : start + step]
        return joined

    inputs = tuple(
        replace(columns[0], values=latest([each.values for each in columns]))
        for columns in zip(*(each.inputs for each in every), strict=True)
    )
    groups = weights = None
    if examples.groups is not None:
        groups = latest([_groups(each, examples.rows[at]) for each, at in zip(every, positions, strict=True)])
    if examples.weights is not None:
        weights = latest([each.weights for each in every])
    sources = {name: latest(_sources(every, name)) for name in examples.sources}
    return replace(examples, inputs=inputs, groups=groups, weights=weights, sources=sources)


def _sources(every: Sequence[Examples], name: str) -> list[np.ndarray]:
    """Returns each file's. Beside dates, a column with nothing in it is one of missing dates."""
    columns = [each.sources[name] for each in every]
    if not any(values.dtype.kind == "f" for values in columns):
        return columns
    for examples, values in zip(every, columns, strict=True):
        if values.dtype.kind != "f" and not {text.lower() for text in values} <= PLACEHOLDERS:
            raise InputError(
                f"Column {name!r} holds no dates in {examples.source}, as it does in the rest of the run's data; "
                "give it dates in all files or in none."
            )
    return [values if values.dtype.kind == "f" else np.full(len(values), np.nan) for values in columns]


def _groups(examples: Examples, rows: np.ndarray) -> np.ndarray:
    """A row without a group has one that is named after its place in its file, and must stay alone in it."""
    assert examples.groups is not None
    named = zip(examples.groups, rows.tolist(), strict=True)
    return object_array(
        f"row {row}" if group.startswith("row ") and group[4:].isdigit() else group for group, row in named
    )


def _with_labels(
    examples: Examples, files: Sequence[FileRead], positions: list[np.ndarray], merge_spellings: bool
) -> Examples:
    """A later label replaces an earlier one, and a missing one does not."""
    every = [read.examples for read in files]
    if any(each.votes is not None for each in every):
        layers = (
            renumbered(_as_votes(read), read.examples, examples.rows[at])
            for read, at in zip(files, positions, strict=True)
        )
        votes = replace(overlaid(list(layers), merge_spellings), target=examples.schema.target)
        return replace(examples, votes=votes, labels=votes.majority(examples.rows))
    labels = np.full(len(examples), None)
    said = [np.full(len(each), None) if each.labels is None else each.labels for each in every]
    said = _spelled_alike(said, merge_spellings) if examples.schema.has_classes else said
    for at, own in zip(positions, said, strict=True):
        labels[at[pd.notna(own)]] = own[pd.notna(own)]
    return replace(examples, labels=label_array(labels))


def _as_votes(read: FileRead) -> Votes:
    """Beside files with votes, a file's labels are the votes of an annotator with its name."""
    examples, count = read.examples, len(read.examples)
    if examples.votes is not None:
        return examples.votes
    assert examples.labels is not None
    name = Path(read.file.path).name
    return Votes(examples.rows, np.zeros(count, np.int64), examples.labels, np.ones(count), (name,)).ordered()


def renumbered(votes: Votes, examples: Examples, rows: np.ndarray) -> Votes:
    """Returns the votes on these examples, which now have the numbers `rows`."""
    at = votes.positions(examples.rows)
    return replace(votes, rows=rows[at]).taken(np.flatnonzero(at >= 0))


def overlaid(layers: Sequence[Votes], merge_spellings: bool) -> Votes:
    """All the votes, with only the latest of an annotator on a row."""
    names: dict[str, str] = {}
    for name in (name for votes in layers for name in votes.names):
        names.setdefault(spelling_key(name), name)
    if PROBABILITIES in names and len(names) > 1:
        raise InputError("Labels that come as probabilities cannot be joined with others; give all batches one form.")
    known = pd.Index(list(names))
    annotators = np.concatenate(
        [known.get_indexer(list(map(spelling_key, each.names)))[each.annotators] for each in layers]
    )
    rows, strengths = (np.concatenate([getattr(each, name) for each in layers]) for name in ("rows", "strengths"))
    labels = np.concatenate(_spelled_alike([each.labels for each in layers], merge_spellings))
    layer = pd.Series(np.repeat(np.arange(len(layers)), list(map(len, layers))))
    is_latest = layer == layer.groupby([rows, annotators]).transform("max")
    votes = Votes(
        rows, annotators, labels, strengths, tuple(names.values()), all(each.name_examples for each in layers)
    )
    return votes.taken(np.flatnonzero(is_latest)).ordered()


def _spelled_alike(labels: Sequence[np.ndarray], merge_spellings: bool) -> list[np.ndarray]:
    """Returns them as objects. A class keeps the spelling and the type that the first file with it gave it."""
    known: list[object] = []
    spelled = []
    for own in labels:
        codes, distinct = pd.factorize(own)
        choices = distinct.tolist()
        for number, position in enumerate(match_labels(distinct, object_array(known))[0]):
            if 0 <= position < len(known) and (
                merge_spellings or cell_text(known[position]) == cell_text(choices[number])
            ):
                choices[number] = known[position]
        spelled.append(object_array([*choices, None])[codes])
        known = list(dict.fromkeys([*known, *choices]))
    return spelled


def conformed(later: Examples, first: Examples) -> Examples:
    """Returns it with arrays like the first file's, whose rows must keep their keys."""
    pairs = zip(later.inputs, first.inputs, strict=True)
    return replace(later, inputs=tuple(_like(column, model, str(later.source)) for column, model in pairs))


def _like(column: Column, model: Column, place: str) -> Column:
    values, wanted = column.values, model.values
    if column.kind != model.kind:
        raise InputError(f"{place} and the run's data must both hold image files, or both arrays of pixels.")
    if values.shape[1:] != wanted.shape[1:]:
        raise InputError(
            f"The rows of {place} have the shape {values.shape[1:]}, and the run's {wanted.shape[1:]}; "
            "give them the same."
        )
    if values.dtype == wanted.dtype:
        return column
    with np.errstate(invalid="ignore"):
        cast = values.astype(wanted.dtype)
    if column.kind == "pixels" or (wanted.dtype.kind != "f" and not np.array_equal(cast, values)):
        raise InputError(
            f"{place} holds {values.dtype} values, and the run's data {wanted.dtype}; save both with one type."
        )
    return replace(column, values=cast)
