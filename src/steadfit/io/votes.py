"""Reading votes: a line for each vote, or a column for each annotator."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from steadfit.data.cells import name_key, object_array, to_texts
from steadfit.data.examples import Columns, Examples, Schema
from steadfit.data.labels import label_array, spelling_key, without_labels
from steadfit.data.votes import Votes
from steadfit.errors import InputError, warn
from steadfit.io.answers import row_number
from steadfit.io.arrow_tables import to_pandas
from steadfit.io.label_forms import resolve_labels
from steadfit.io.soft_labels import probability_columns
from steadfit.io.table_files import read_table, tidy_names
from steadfit.wording import counted, listed

NAMELESS = "(no name)"
_IDS, _ANNOTATORS, _LABELS = ("id", "task", "item"), ("annotator", "worker", "rater"), ("label", "vote")
_LAYOUTS = "give it the columns row (or id), annotator and label, or a column for each annotator"


def with_votes(
    examples: Examples, votes: Any, columns: Columns, trained: Schema | None = None, index: pd.Index | None = None
) -> Examples:
    """From a file, a DataFrame or an array. `index` is that of the DataFrame that the examples came from."""
    path = str(Path(votes).expanduser().resolve()) if isinstance(votes, str | os.PathLike) else ""
    if isinstance(votes, Votes):
        path = (trained and trained.votes) or ""
    else:
        votes = _read(votes, examples, columns.encoding, index)
    voted = replace(examples, votes=votes, schema=replace(examples.schema, votes=path))
    return resolve_labels(voted, trained, examples.schema.label_names, columns.unlabelled)


def _read(votes: Any, examples: Examples, encoding: str | None, index: pd.Index | None) -> Votes:
    place, votes = "votes", to_pandas(votes)
    if isinstance(votes, str | os.PathLike):
        place, votes = str(votes), read_table(Path(votes).expanduser(), encoding, ["row", *_IDS, *_ANNOTATORS]).frame
    elif not isinstance(votes, pd.DataFrame):
        if not isinstance(votes, Mapping) and np.asarray(votes, dtype=object).ndim != 2:
            raise InputError(f"votes should be a table, not a {type(votes).__name__} of single labels; {_LAYOUTS}.")
        votes = pd.DataFrame(votes)
    if votes.empty:
        raise InputError(f"{place} holds no votes; {_LAYOUTS}.")
    found = {name_key(name): name for name in votes.columns}

    def column(*names: str | None) -> Any:
        return next((found[key] for key in map(name_key, filter(None, names)) if key in found), None)

    annotator, label = column(*_ANNOTATORS), column(*_LABELS, examples.schema.label)
    id_, row = column(examples.schema.id, *_IDS), column("row")
    if annotator is not None and (label is None or (id_ is None and row is None)):
        lacking = "label" if label is None else "row or id"
        raise InputError(f"{place} names annotators, but has no column {lacking}; it has {listed(votes.columns, 20)}.")
    # An id outlasts a change in the order of the data, so it goes first wherever the data has ids.
    # Label Studio gives its tasks ids of its own.
    if id_ is not None and (row is None or (examples.schema.id and "questions" not in votes.attrs)):
        rows = _rows_of_ids(votes[id_], examples, place, index)
    elif row is not None:
        rows = _known_rows(votes[row], examples, place)
    else:
        rows = _rows_in_order(votes, examples, place, index)
    if annotator is not None:
        return from_lines(rows, votes[annotator], votes[label], place)
    others = votes.drop(columns=[name for name in (id_, row) if name is not None])
    if len(np.unique(rows)) < len(rows) or others.empty or (label is not None and others.shape[1] > 1):
        raise InputError(
            f"The layout of {place} is ambiguous: its columns are {listed(votes.columns, 20)}; {_LAYOUTS}."
        )
    return from_columns(rows, others, place)


def from_lines(rows: np.ndarray, annotators: pd.Series, labels: pd.Series, place: str) -> Votes:
    cells = _labels(labels, place)
    is_cast = ~pd.isna(cells)
    names, rows, cells = to_texts(annotators)[is_cast], rows[is_cast], cells[is_cast]
    codes, spellings = pd.factorize(names)
    first = {spelling_key(name): name for name in sorted(spellings, reverse=True)}  # Ann is ann
    names = object_array(first[spelling_key(name)] for name in spellings)[codes]
    is_repeat = pd.DataFrame({"row": rows, "name": names}).duplicated(keep="last").to_numpy() & (names != "")
    if is_repeat.any():
        warn(
            f"{place} has {counted(int(is_repeat.sum()), 'repeated vote')} by an annotator on the same row "
            f"(first: {names[is_repeat][0]!r} on row {rows[is_repeat][0]}); only the last of each counts."
        )
    codes, distinct = pd.factorize(np.where(names == "", NAMELESS, names), sort=True)
    return Votes(rows, codes, cells, np.ones(len(rows)), tuple(distinct)).taken(np.flatnonzero(~is_repeat))


def from_columns(rows: np.ndarray, frame: pd.DataFrame, place: str) -> Votes:
    """An empty cell abstains. Columns of probabilities are named after the classes instead."""
    if (soft := probability_columns(frame, place)) is not None:
        return replace(soft, rows=rows[soft.rows])
    names = tidy_names(frame.columns)
    columns = [_labels(cells, f"{place}, column {name!r}") for name, cells in frame.items()]
    said = [set(map(spelling_key, pd.factorize(column)[1])) for column in columns]
    _refuse_other_columns(names, said, place)
    if _minus_one_abstains(said):
        warn(f"In {place}, -1 is read as an abstention, as labelling functions write it.")
        columns = [without_labels(column, ["-1"]) for column in columns]
    cast = [np.flatnonzero(~pd.isna(column)) for column in columns]
    labels = object_array(label for column, at in zip(columns, cast, strict=True) for label in column[at].tolist())
    annotators = np.repeat(np.arange(len(cast)), [len(at) for at in cast])
    return Votes(rows[np.concatenate(cast)], annotators, labels, np.ones(len(labels)), tuple(names))


def _labels(cells: pd.Series, place: str) -> np.ndarray:
    try:
        return label_array(cells)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _refuse_other_columns(names: list[str], said: list[set[str]], place: str) -> None:
    for name, own in zip(names, said, strict=True):
        others = set().union(*(each for each in said if each is not own))
        if others and len(own) > 10 and 5 * len(own & others) < len(own) and len(own) > 2 * len(others):
            raise InputError(
                f"{place}, column {name!r}, holds {len(own):,} values that no other annotator gives "
                f"({listed(sorted(own - others), 3)}), so it looks like no column of votes; leave it out."
            )


def _minus_one_abstains(said: list[set[str]]) -> bool:
    """Where the classes count up from 0, and -1, 0, 1 cannot be a scale that each annotator uses."""
    classes = set().union(*said) - {"-1"}
    if len(classes) < 2 or classes != set(map(str, range(len(classes)))) or not any("-1" in each for each in said):
        return False
    return len(classes) > 2 or 2 * sum("-1" in each and len(each) <= 2 for each in said) > len(said)


def _all_rows(examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """With their ids, and with those that could not be read."""
    rows = np.r_[examples.rows, [each.row for each in examples.skipped]].astype(np.int64)
    return rows, object_array([*examples.ids, *(each.id for each in examples.skipped)])


def _known_rows(cells: pd.Series, examples: Examples, place: str) -> np.ndarray:
    codes, texts = pd.factorize(to_texts(cells))
    rows = np.array([int(text) if text.isdecimal() and len(text) < 16 else row_number(place, text) for text in texts])
    known = _all_rows(examples)[0]
    if (is_unknown := ~np.isin(rows, known)).any():
        raise _unknown(is_unknown, codes, texts, place, f"its rows are numbered from 0 to {known.max():,}")
    return rows.astype(np.int64)[codes]


def _rows_of_ids(cells: pd.Series, examples: Examples, place: str, index: pd.Index | None) -> np.ndarray:
    rows, ids = _all_rows(examples)
    if index is not None and examples.schema.id is None:
        ids = to_texts(index.to_series())[rows]
    codes, texts = pd.factorize(to_texts(cells))
    # A tool that was given the files alone knows them by their names.
    for names in (ids, _file_names(ids)):
        is_sole = ~pd.Index(names).duplicated(keep=False)
        at = pd.Index(names[is_sole]).get_indexer(texts if names is ids else _file_names(texts))
        if (at >= 0).all():
            return rows[is_sole][at][codes]
    if shared := sorted(set(ids[pd.Index(ids).duplicated()]) & set(texts)):
        raise InputError(f"Several rows of the data have the id {listed(shared, 3)}; use a column row in {place}.")
    remedy = f"its ids are like {listed(ids, 2)}" + ("" if examples.schema.id else ", unless --id names a column")
    raise _unknown(pd.Index(ids).unique().get_indexer(texts) < 0, codes, texts, place, remedy)


def _file_names(paths: Iterable[str]) -> np.ndarray:
    return object_array(path.replace("\\", "/").rpartition("/")[2] for path in paths)


def _rows_in_order(votes: pd.DataFrame, examples: Examples, place: str, index: pd.Index | None) -> np.ndarray:
    count = len(examples) + len(examples.skipped)
    has_own_index = not votes.index.equals(pd.RangeIndex(len(votes)))
    if has_own_index and index is not None and index.is_unique and votes.index.isin(index).all():
        return index.get_indexer(votes.index)
    if len(votes) != count:
        raise InputError(f"{place} has {len(votes):,} lines for {count:,} rows, and no column row or id; {_LAYOUTS}.")
    return np.arange(count)


def _unknown(is_unknown: np.ndarray, codes: np.ndarray, texts: np.ndarray, place: str, remedy: str) -> InputError:
    return InputError(
        f"{place} has {counted(int(is_unknown[codes].sum()), 'vote')} on rows that the data does not have "
        f"({listed([text or '(empty)' for text in texts[is_unknown]], 3)}); {remedy}."
    )
