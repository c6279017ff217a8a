"""Telling a table's header from a title above it and from the rows below it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from steadfit.data.cells import cell_text, is_missing, name_key, to_texts
from steadfit.data.examples import Columns, Schema
from steadfit.errors import InputError
from steadfit.io.tools import tools_of
from steadfit.wording import listed

HEAD_ROWS = 50  # among which the header is looked for

Row = tuple[int, Sequence[Any]]  # its line in the file, and its cells


def expected_names(columns: Columns, schema: Schema | None) -> list[str]:
    """Return the names that a table's header is likely to hold."""
    names = [columns.label or "label", columns.image, columns.id, columns.group, *columns.text]
    if not (schema or columns.label):
        names += ["labels", "class", "target"]
    if schema:
        names.append("text" if "text" in schema.inputs.values() else None)
        # Short and numeric names, such as x or 0, turn up among the cells too.
        names += [schema.label, *(name for name in schema.inputs if len(name) > 1 and not name.isdigit())]
    return [name for name in names if name]


def filled_rows(rows: Iterable[Row]) -> Iterable[Row]:
    return (row for row in rows if not all(map(is_missing, row[1])))


def names_a_column(cells: Sequence[Any], expected: set[str]) -> bool:
    return any(name_key(cell) in expected for cell in set(cells))


def header_position(head: Sequence[Row], expected: set[str]) -> int:
    """Return the position of the first row that holds an expected name or, failing that, is no title."""
    rows = [cells for _, cells in head]
    if tools_of(rows[0]):  # whose cells may hold anything, such as the task's keywords
        return 0
    filled = [[i for i, cell in enumerate(row) if not is_missing(cell)] for row in rows]
    ends = Counter(positions[-1] for positions in filled)
    usual_end = max(ends, key=lambda end: (ends[end], end))
    for position, row in enumerate(rows):
        if names_a_column(row, expected) and (len(filled[position]) > 1 or position == 0 or usual_end == 0):
            return position
    for position, positions in enumerate(filled):
        opening = cell_text(rows[position][positions[0]]).strip()
        is_remark = len(positions) == 1 or 2 * len(positions) < usual_end or opening.endswith(":")
        if positions[-1] >= usual_end or not is_remark:
            return position
    return 0


def refuse_missing_header(
    path: Path, header: Sequence[str], frame: pd.DataFrame, expected: Iterable[str], schema: Schema | None
) -> None:
    """Refuse a table whose names look like the cells below them, unless the model was trained under those names."""
    keys, names = set(map(name_key, expected)), [name.strip() for name in header[:HEAD_ROWS]]
    is_known = schema is not None and names_a_column(frame.columns.tolist(), set(map(name_key, schema.inputs)))
    is_numbered = len(names) > 1 and all(name == str(int(names[0] == "1") + i) for i, name in enumerate(names))
    if is_known or is_numbered:
        return

    def is_like_its_cells(position: int, rows: int) -> bool:
        return _form(header[position].strip()) in map(_form, set(to_texts(frame.iloc[:rows, position])))

    # A label that the user took for a name may come again only far down.
    named = [position for position, name in enumerate(header) if name_key(name) in keys]
    if not all(is_like_its_cells(position, 20_000) for position in named):
        return
    if 2 * sum(i in named or is_like_its_cells(i, 200) for i in range(len(names))) + bool(named) > len(names):
        raise InputError(
            f"{path} starts with what looks like an example ({listed(names, 3)}); "
            "add a first line that names the columns, and call that of the labels label."
        )


def _form(text: str) -> str:
    """Reduce a cell to what those of one column have in common: all sentences are alike, and so are all numbers."""
    return "a sentence" if text.count(" ") > 1 else re.sub(r"-?\d[\d.,]*", "0", text)
