"""Tables that hold their votes beside their inputs."""

import shlex
import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from steadfit.data.cells import name_key, object_array, row_names, to_texts
from steadfit.data.examples import Columns, Examples, Schema
from steadfit.data.keys import column_keys, row_keys
from steadfit.errors import InputError, warn
from steadfit.io.frame_reader import column_named
from steadfit.io.spellings import spelling_for, spelling_of
from steadfit.io.spellings.detection import target_of_columns
from steadfit.io.spellings.tags import COLUMNS, TagSpelling, marks_in
from steadfit.io.tools.layout import layout_of
from steadfit.io.tools.roles import with_roles
from steadfit.io.votes import from_columns, from_lines
from steadfit.wording import listed

Reader = Callable[..., Examples]  # `examples_from_frame`, given all but the frame, the columns and the votes


def with_own_votes(
    frame: pd.DataFrame, columns: Columns, schema: Schema | None, labelled: bool, place: str, read: Reader
) -> Examples:
    """Later data that is laid out as the training data was, and has no labels but its votes, gets their majority."""
    if layout := layout_of(frame):
        frame, columns, aside = with_roles(frame, layout, columns, schema, labelled, place)
        columns = replace(columns, aside=aside)
    elif schema and labelled and not (columns.voters or columns.annotator):
        has_label = columns.label or {"label", name_key(schema.label or "label")} & set(map(name_key, frame.columns))
        if schema.label_form == COLUMNS and not has_label:
            return _with_voter_columns(frame, replace(columns, voters=tuple(schema.tag_columns)), schema, place, read)
        if schema.annotator in frame.columns:
            columns = replace(columns, annotator=schema.annotator)
        elif schema.voters and set(schema.voters) <= set(frame.columns) and not has_label:
            columns = replace(columns, voters=tuple(schema.voters))
        if columns.voters or columns.annotator:
            warn(f"{place} holds votes, so their majority is taken for the true label.")
    if columns.voters:
        return _with_voter_columns(frame, columns, schema, place, read)
    return _with_vote_lines(frame, columns, schema, place, read) if columns.annotator else read(frame, columns)


def _with_voter_columns(
    frame: pd.DataFrame, columns: Columns, schema: Schema | None, place: str, read: Reader
) -> Examples:
    names = [column_named(frame, name, "--label", place) for name in columns.voters]
    if len(set(names)) < len(names):
        raise InputError(f"--label names {max(names, key=names.count)!r} twice; name each annotator's column once.")
    if taken := [name for name in (*columns.text, *columns.keep, *columns.ignore) if name in names]:
        raise InputError(f"Column {taken[0]!r} holds votes, so it cannot also be an input or be ignored.")
    spelling = spelling_for(columns, schema, lambda: target_of_columns(frame[names], place))
    if isinstance(spelling, TagSpelling) and marks_in(frame[names]) is not None:  # no votes, but a column for each tag
        labels, spelling, _ = spelling.read_columns(frame[names], place)
        return read(frame.drop(columns=names), columns, labels=labels, spelling=spelling)
    votes, spelling = from_columns(np.arange(len(frame)), frame[names], place, spelling)
    examples = read(frame.drop(columns=names), columns, votes=votes, spelling=spelling)
    if not schema and (unused := examples.schema.label):
        warn(f"Column {unused!r} is neither among the votes nor a feature; to use it, name it with --label or --keep.")
    return replace(examples, schema=replace(examples.schema, voters=names))


def _with_vote_lines(
    frame: pd.DataFrame, columns: Columns, schema: Schema | None, place: str, read: Reader
) -> Examples:
    """An example has the number of its first line as its row."""
    annotator = column_named(frame, str(columns.annotator), "--annotator", place)
    if columns.source and name_key(columns.source) == name_key(annotator):
        warn(f"Column {annotator!r} names the annotators, whom annotators.csv compares, so --source changes nothing.")
        columns = replace(columns, source=None)
    cells, frame = frame[annotator], frame.drop(columns=annotator)
    with warnings.catch_warnings(action="ignore"):  # they are given once the lines are joined
        lines = read(frame, columns)
    # Under the strict rules, a fit records an id only if it is the example's.
    is_told = columns.strict and bool(schema or columns.id)
    numbers, is_id_of_vote = _examples_of(frame, lines, is_told)
    firsts = np.unique(numbers, return_index=True)[1]
    if lines.schema.label is None:
        return read(frame.iloc[firsts], columns)
    if is_id_of_vote and columns.strict:
        who, name = to_texts(cells), str(lines.schema.id)
        if pd.DataFrame({"example": numbers, "who": who})[who != ""].duplicated().any():
            raise InputError(
                f"Each line of {place} has its own {name!r}, but an annotator has several with the same inputs; pass "
                f"--id {shlex.quote(name)} if each is an example, or --ignore {shlex.quote(name)} to join them."
            )
        columns = replace(columns, aside={**columns.aside, name: "it is the id of a vote"})
    if len(firsts) == len(frame) and not schema and not layout_of(frame):
        warn(
            f"No two lines of {place} have the same id or inputs, so each row has one vote. If lines do share an "
            "example, name its column with --id."
        )
    of_votes = [] if schema else _varying(lines, numbers, place, columns.strict)
    said, spelling = spelling_of(lines.schema).read_votes(frame[lines.schema.label], place)
    votes = from_lines(numbers, cells, said, place)
    aside = {**columns.aside, **dict.fromkeys(of_votes, "it differs between the votes on one example")}
    examples = read(
        frame.iloc[firsts].reset_index(drop=True), replace(columns, aside=aside), votes=votes, spelling=spelling
    )
    assert examples.votes is not None
    has_ids = not np.array_equal(examples.ids, row_names(len(firsts))[examples.rows]) or examples.schema.id
    return replace(
        examples,
        rows=firsts[examples.rows],
        ids=examples.ids if has_ids else row_names(len(frame))[firsts[examples.rows]],
        skipped=tuple(replace(each, row=int(firsts[each.row])) for each in examples.skipped),
        votes=replace(examples.votes, rows=firsts[examples.votes.rows]),
        schema=replace(examples.schema, annotator=annotator),
    )


def _examples_of(frame: pd.DataFrame, lines: Examples, is_told: bool) -> tuple[np.ndarray, bool]:
    """Each line's example, numbered as they first appear, and whether lines with different ids were joined.

    Unless we are told that it is the example's, an id that never repeats is the vote's.
    """
    keys = np.empty(len(frame), object)
    keys[lines.rows] = row_keys(lines)
    keys[[each.row for each in lines.skipped]] = [each.id for each in lines.skipped]
    if not lines.schema.id:
        return pd.factorize(keys)[0], False
    ids = to_texts(frame[lines.schema.id])
    if is_told or pd.Index(ids[ids != ""]).has_duplicates:
        return pd.factorize(np.where(ids == "", keys, object_array(f"id {each}" for each in ids)))[0], False
    return pd.factorize(keys)[0], pd.Index(keys).has_duplicates


def _varying(lines: Examples, numbers: np.ndarray, place: str, strict: bool) -> list[str]:
    """The columns that describe a vote, such as its time, rather than its example."""
    _, firsts, example = np.unique(numbers[lines.rows], return_index=True, return_inverse=True)
    shares = {}
    for column in lines.inputs:
        values = column_keys([column]) if column.values.ndim > 1 else pd.factorize(column.values)[0]
        shares[column.name] = (values != values[firsts][example]).sum() / max(1, len(lines) - len(firsts))
    varying = [name for name, share in shares.items() if share > 0.1]
    if len(varying) == len(shares):
        raise InputError(
            f"Lines of {place} with the same {lines.schema.id!r} have different inputs, so it is unclear which are "
            "one example; name the example's id with --id."
        )
    if varying:
        warn(f"Left out of the features, as they differ between the votes on one example: {listed(varying)}.")
    if (few := [name for name, share in shares.items() if 0 < share <= 0.1]) and strict:
        raise InputError(
            f"A few lines of {place} with the same {lines.schema.id!r} differ in {listed(few)}, so they may be two "
            "examples; give those ids of their own or the same cells, or leave the column out with --ignore."
        )
    return varying
