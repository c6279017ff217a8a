"""Reading votes: a line for each vote, or a column for each annotator."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from steadfit.data.cells import name_key, object_array, to_texts
from steadfit.data.checks import id_remedy
from steadfit.data.examples import Columns, Examples, Schema
from steadfit.data.identity import NO_ROW, Identities
from steadfit.data.keys import row_keys
from steadfit.data.labels import spelling_key, without_labels
from steadfit.data.votes import Votes
from steadfit.errors import InputError, warn
from steadfit.io.answers import columns_by_key, references_in
from steadfit.io.arrow_tables import to_pandas
from steadfit.io.label_forms import resolve_labels
from steadfit.io.soft_labels import probability_columns
from steadfit.io.spellings import Spelling, spelling_for
from steadfit.io.spellings.detection import stacked, target_of, target_of_votes
from steadfit.io.table_files import read_table, tidy_names
from steadfit.io.tools.layout import layout_of
from steadfit.io.tools.roles import sole_question, without_rejected
from steadfit.wording import counted, listed

NAMELESS = "(no name)"
_IDS, _ANNOTATORS, _LABELS = ("id", "task", "item"), ("annotator", "worker", "rater"), ("label", "vote")
_KEY = re.compile("a[0-9a-f]{15}")
_LAYOUTS = "give it the columns row (or id), annotator and label, or a column for each annotator"


def with_votes(
    examples: Examples, votes: Any, columns: Columns, trained: Schema | None = None, index: pd.Index | None = None
) -> Examples:
    """From a file, a DataFrame or an array. `index` is that of the DataFrame that the examples came from."""
    path = str(Path(votes).expanduser().resolve()) if isinstance(votes, str | os.PathLike) else ""
    schema = examples.schema
    if isinstance(votes, Votes):
        path = (trained and trained.votes) or ""
    else:
        votes, spelling = _read(votes, examples, columns, trained, index)
        schema = schema if schema.label and schema.target == spelling.target else spelling.recorded(schema)
    voted = replace(examples, votes=votes, schema=replace(schema, votes=path))
    return resolve_labels(voted, trained, examples.schema.label_names, columns.unlabelled)


def _read(
    votes: Any, examples: Examples, columns: Columns, trained: Schema | None, index: pd.Index | None
) -> tuple[Votes, Spelling]:
    in_file, encoding = isinstance(votes, str | os.PathLike), columns.encoding
    place, votes, has_index = "votes", to_pandas(votes), isinstance(votes, pd.DataFrame)
    if isinstance(votes, str | os.PathLike):
        place, votes = str(votes), read_table(Path(votes).expanduser(), encoding, ["row", *_IDS, *_ANNOTATORS]).frame
    elif not isinstance(votes, pd.DataFrame):
        if not isinstance(votes, Mapping) and np.asarray(votes, dtype=object).ndim != 2:
            raise InputError(f"votes should be a table, not a {type(votes).__name__} of single labels; {_LAYOUTS}.")
        votes = pd.DataFrame(votes)
    if votes.empty:
        raise InputError(f"{place} holds no votes; {_LAYOUTS}.")
    found = columns_by_key(votes)

    def column(*names: str | None) -> Any:
        return next((found[key] for key in map(name_key, filter(None, names)) if key in found), None)

    annotator, label = column(*_ANNOTATORS), column(*_LABELS, examples.schema.label)
    if layout := layout_of(votes):
        annotator, label = column(layout.annotator) or annotator, label or sole_question(votes, layout)
        votes = without_rejected(votes, layout, place) if examples.schema.knows_tools else votes
    id_, row = column(examples.schema.id, *_IDS), column("row")
    key = column("key") if row is not None else None
    if annotator is not None and (label is None or (id_ is None and row is None)):
        lacking = "label" if label is None else "row or id"
        raise InputError(
            f"{place} names annotators, but has no column {lacking}; rename one of {listed(votes.columns, 20)}."
        )
    if id_ is None and row is None:
        rows, name_examples = _rows_in_order(votes, examples, place, index if has_index else None), False
    else:
        rows, name_examples = _rows_named(references_in(votes, place, row, id_, key), examples, place, index)
    if annotator is not None:
        spelling = spelling_for(columns, trained, lambda: target_of(votes[label], place))
        labels, spelling = spelling.read_votes(votes[label], place, in_file)
        return replace(from_lines(rows, votes[annotator], labels, place), name_examples=name_examples), spelling
    others = votes.drop(columns=[name for name in (id_, row, key) if name is not None])
    if len(np.unique(rows)) < len(rows) or others.empty or (label is not None and others.shape[1] > 1):
        raise InputError(
            f"The layout of {place} is ambiguous: its columns are {listed(votes.columns, 20)}; {_LAYOUTS}."
        )
    spelling = spelling_for(columns, trained, lambda: target_of_votes(others, place))
    voted, spelling = from_columns(rows, others, place, spelling, in_file)
    return replace(voted, name_examples=name_examples), spelling


def from_lines(rows: np.ndarray, annotators: pd.Series, cells: np.ndarray, place: str) -> Votes:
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


def from_columns(
    rows: np.ndarray, frame: pd.DataFrame, place: str, spelling: Spelling, in_file: bool = True
) -> tuple[Votes, Spelling]:
    """An empty cell abstains. Columns of probabilities are named after the classes instead."""
    names, has_classes = tidy_names(frame.columns), spelling.target == "class"
    if has_classes and (soft := probability_columns(frame, place)) is not None:
        return replace(soft, rows=rows[soft.rows]), spelling
    if has_classes:
        columns = [spelling.read_votes(cells, f"{place}, column {name!r}")[0] for name, cells in frame.items()]
        said = [set(map(spelling_key, pd.factorize(column)[1])) for column in columns]
        _refuse_other_columns(names, said, np.column_stack([~pd.isna(column) for column in columns]), place)
        if _minus_one_abstains(said):
            warn(f"In {place}, -1 is read as an abstention, as labelling functions write it.")
            columns = [without_labels(column, ["-1"]) for column in columns]
    else:  # together, since one annotator's cells may not show the separator or the decimal mark
        labels, spelling = spelling.read_votes(stacked(frame), place, in_file)
        columns = np.split(labels, len(names))
    cast = [np.flatnonzero(~pd.isna(column)) for column in columns]
    labels = object_array(label for column, at in zip(columns, cast, strict=True) for label in column[at].tolist())
    annotators = np.repeat(np.arange(len(cast)), [len(at) for at in cast])
    return Votes(rows[np.concatenate(cast)], annotators, labels, np.ones(len(labels)), tuple(names)), spelling


def _refuse_other_columns(names: list[str], said: list[set[str]], is_cast: np.ndarray, place: str) -> None:
    """A rule may name a class that no other does, but then it abstains on most rows. A status or a note does not."""
    for name, own, is_own in reversed(list(zip(names, said, is_cast.T, strict=True))):  # such columns come last
        rest = [each for each in said if each is not own]
        others = set().union(*rest)
        is_note = len(own) > 10 and 5 * len(own & others) < len(own) and len(own) > 2 * len(others)
        is_status = not own & others and np.mean(is_own & (is_cast.sum(1) > 1)) > 0.5
        if others and (is_note or (is_status and max(map(len, rest)) > 1)):
            raise InputError(
                f"{place}, column {name!r}, holds {counted(len(own - others), 'value')} that no other annotator gives "
                f"({listed(sorted(own - others), 3)}), so it looks like no column of votes; leave it out."
            )


def _minus_one_abstains(said: list[set[str]]) -> bool:
    """Where the classes count up from 0, and -1, 0, 1 cannot be a scale that each annotator uses."""
    classes = set().union(*said) - {"-1"}
    if len(classes) < 2 or classes != set(map(str, range(len(classes)))) or not any("-1" in each for each in said):
        return False
    return len(classes) > 2 or 2 * sum("-1" in each and len(each) <= 2 for each in said) > len(said)


def _rows_named(lines: pd.DataFrame, examples: Examples, place: str, index: pd.Index | None) -> tuple[np.ndarray, bool]:
    """And whether they would be found after a change in the order of the data."""
    lines["key"] = lines["key"].where(lines["key"].map(lambda key: bool(key and _KEY.match(key))), None)
    identities = Identities.of(examples, row_keys(examples) if lines["key"].notna().any() else None)
    if index is not None and examples.schema.id is None and (lines["row"] == NO_ROW).all():
        ids = to_texts(index.to_series())
        identities = Identities(identities.rows, ids[identities.rows], has_id_column=True)
    rows = identities.find(lines)
    if len(lost := lines[rows == NO_ROW]):
        is_by_row = lost["row"].iloc[0] != NO_ROW and not (identities.has_id_column and lost["id"].notna().any())
        remedy = f"its rows are numbered from 0 to {identities.rows.max():,}" if is_by_row else id_remedy(identities)
        if lost["key"].notna().any() or ("cells" in lost and lost["row"].isin(identities.rows).any()):
            remedy = "their inputs have changed, or the rows have moved; use the data that the votes were cast on"
        names = lost["row"] if is_by_row else lost["id"].fillna("(empty)")
        raise InputError(
            f"{place} has {counted(len(lost), 'vote')} on rows that the data does not have "
            f"({listed(names.unique(), 3)}), or has twice; {remedy}."
        )
    # Ids that count the rows may have been counted anew.
    is_named = (lines["row"] == NO_ROW) | identities.knows(lines["id"])
    is_counted = identities.has_id_column and not identities.has_lasting_ids
    return rows, bool((lines["key"].notna() | (is_named & (not is_counted))).all())


def _rows_in_order(votes: pd.DataFrame, examples: Examples, place: str, index: pd.Index | None) -> np.ndarray:
    count = len(examples) + len(examples.skipped)
    if index is not None and index.is_unique and votes.index.isin(index).all():
        if not votes.index.equals(pd.RangeIndex(len(votes))):
            return index.get_indexer(votes.index)
        if len(votes) == count and not index.equals(votes.index):
            raise InputError(
                "votes has X's index in another order, so its lines could be meant by index or by position; "
                "pass votes.loc[X.index], or votes.set_axis(X.index)."
            )
    if len(votes) != count:
        raise InputError(f"{place} has {len(votes):,} lines for {count:,} rows, and no column row or id; {_LAYOUTS}.")
    return np.arange(count)
