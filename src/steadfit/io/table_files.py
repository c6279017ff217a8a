"""Reading a table file into named columns, with every cell as it was written."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from steadfit.data import limits
from steadfit.data.cells import cell_text, is_missing, name_key
from steadfit.errors import InputError, reading
from steadfit.io.arrow_tables import ClassNames, read_arrow, read_parquet
from steadfit.io.delimited import Dialect, FaultyLine, likely_dialects, split_rows
from steadfit.io.headers import HEAD_ROWS, Row, filled_rows, header_position
from steadfit.io.json_files import read_json, read_json_lines, read_json_records
from steadfit.io.odd_rows import is_note
from steadfit.io.text_files import check_compression, format_of
from steadfit.io.tools import as_lines, may_be_omitted
from steadfit.io.tools.layout import layout_of
from steadfit.io.workbooks import sheet_rows
from steadfit.wording import counted

DELIMITED = (".csv", ".tsv", ".tab", ".txt")
JSON_LINES = (".jsonl", ".ndjson")
PARQUET = (".parquet", ".pq")
ARROW = (".arrow", ".feather")
WRITTEN_SUFFIXES = (*DELIMITED, *JSON_LINES, *PARQUET, ".xlsx")
TABLE_SUFFIXES = (*WRITTEN_SUFFIXES, *ARROW, ".json")
TABLE_KINDS = ".csv, .tsv, .json or .jsonl, which may be compressed, .parquet, .arrow or .xlsx"

_CHUNK_CELLS = 1_000_000


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame  # under tidy, distinct names
    header: list[str]  # the names as written
    dialect: Dialect | None = None
    class_names: ClassNames = field(default_factory=dict)


def is_table(path: Path) -> bool:
    return format_of(path) in TABLE_SUFFIXES


def tidy_names(header: Iterable[object]) -> list[str]:
    names: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for position, cell in enumerate(header):
        name = " ".join(cell_text(cell).split()) or f"Unnamed: {position}"
        repeats[name] += 1
        names[unused_name(name, names.__contains__, max(2, repeats[name]))] = None
    return list(names)


def unused_name(name: str, is_taken: Callable[[str], bool], start: int = 2) -> str:
    candidates = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(start)))
    return next(candidate for candidate in candidates if not is_taken(candidate))


def read_table(path: Path, encoding: str | None = None, expected: Iterable[str] = ()) -> Table:
    """Read any table format, and a labelling tool's file as a line for each answer."""
    table = read_plain_table(path, encoding, expected)
    return with_frame(table, as_lines(table.frame, path, encoding, knows_tools=True))


def with_frame(table: Table, frame: pd.DataFrame | None) -> Table:
    """Return the table with another frame, if there is one. Each column keeps the name that the file has for it."""
    if frame is None:
        return table
    layout, written = layout_of(frame), dict(zip(table.frame.columns, table.header, strict=True))
    names = [layout.headers.get(name, name) if layout else name for name in frame.columns]
    return replace(table, frame=frame, header=[written.get(name, name) for name in names])


def read_records(folder: Path, names: Sequence[str], encoding: str | None) -> Table:
    """Read a table that is kept as a JSON file for each row."""
    frame = read_json_records([folder / name for name in names], encoding)
    return Table(frame, frame.columns.tolist())


def read_plain_table(
    path: Path,
    encoding: str | None = None,
    expected: Iterable[str] = (),
    *,
    strict: bool = False,
    trusts_quotes: bool = False,
) -> Table:
    """Read the cells as they are. `expected` names columns that help to tell the header from a title above it.

    `strict` refuses a short row, which is otherwise filled up, and a table that goes on in another sheet.
    """
    suffix, class_names = format_of(path), ClassNames()
    keys = {name_key(name) for name in expected}
    if not path.is_file():
        raise InputError(f"{path} is not a file that exists; check the path.")
    if suffix not in TABLE_SUFFIXES:
        raise InputError(f"{path} is not a kind of table that can be read; use {TABLE_KINDS}.")
    try:
        with reading(path):
            check_compression(path)
            if suffix in DELIMITED:
                return _read_delimited(path, encoding, keys, strict, trusts_quotes)
            if suffix == ".xlsx":
                return _from_rows(path, sheet_rows(path, keys, strict), keys, None, strict)
            if suffix in (*PARQUET, *ARROW):
                frame, class_names = (read_parquet if suffix in PARQUET else read_arrow)(path)
            else:
                frame = (read_json_lines if suffix in JSON_LINES else read_json)(path, encoding)
    except UnicodeError as error:
        raise InputError(f"{path} has half a character in a column's name; correct it.") from error
    header = frame.columns.tolist()
    tidy = dict(zip(header, names := tidy_names(header), strict=True))
    return Table(frame.set_axis(names, axis=1), header, None, {tidy[name]: each for name, each in class_names.items()})


def _read_delimited(path: Path, encoding: str | None, expected: set[str], strict: bool, trusts_quotes: bool) -> Table:
    """Use the first dialect that fits every line. If none does, report the fault of the one that got furthest."""
    faults = []
    for dialect in likely_dialects(path, encoding, expected):
        try:
            return _from_rows(path, split_rows(path, encoding, dialect, trusts_quotes), expected, dialect, strict)
        except FaultyLine as fault:
            faults.append(fault.with_traceback(None))  # which would keep the rows in memory
    raise max(faults, key=lambda fault: fault.line)


def _from_rows(path: Path, rows: Iterable[Row], expected: set[str], dialect: Dialect | None, strict: bool) -> Table:
    rows = filled_rows(rows)
    head = list(itertools.islice(rows, HEAD_ROWS))
    if not head:
        raise InputError(f"{path} is empty; it needs a header and a row for each example.")
    (_, header), *head = head[header_position(head, expected) :]
    body = _fitted_to_header(path, header, head, rows, strict)
    frame = _text_frame(body, len(header)) if dialect else pd.DataFrame(body, columns=range(len(header)), dtype=object)
    used = [i for i, name in enumerate(header) if not is_missing(name) or not all(map(is_missing, frame[i].unique()))]
    names = [cell_text(header[i]) for i in used]
    frame = frame if len(used) == len(header) else frame[used]
    return Table(frame.set_axis(tidy_names(names), axis=1), names, dialect)


def _fitted_to_header(
    path: Path, header: Sequence[Any], head: list[Row], rest: Iterable[Row], strict: bool
) -> Iterator[Sequence[Any]]:
    width, named = len(header), max(i for i, name in enumerate(header, 1) if not is_missing(name))
    written, named = 0, min(named, width - may_be_omitted(header))
    for count, (line, cells) in enumerate(itertools.chain(head, rest), 1):
        written += len(cells)
        if len(cells) != width:
            limits.check_filling(path, count, width, written, "give each row as many cells as the header")
            fault = f", has {counted(len(cells), 'cell')} but the header has {width}; "
            if not all(map(is_missing, cells[width:])):
                remedy = "remove the extra ones, or put a cell that holds the separator in quotation marks."
                raise FaultyLine(path, line, fault + remedy)
            first_column = (row[0] for _, row in head if len(row) >= named)
            if strict and len(cells) < named and not (len(cells) == 1 and is_note(cells[0], first_column)):
                raise FaultyLine(path, line, fault + "if the file was cut off, fetch it again, or else mend the row.")
            cells = [*cells[:width], *[""] * (width - len(cells))]
        # Files that were joined end to end repeat their header.
        if width == 1 or cells != header:
            yield cells


def _text_frame(rows: Iterator[Sequence[str]], width: int) -> pd.DataFrame:
    """Gather the cells in Arrow arrays, which take a fraction of the memory of Python's strings."""
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    while block := list(itertools.islice(rows, max(1, _CHUNK_CELLS // width))):
        for column, cells in zip(chunks, zip(*block, strict=True), strict=True):
            column.append(pa.array(cells, pa.large_string()))
    columns = (pa.chunked_array(column, pa.large_string()) for column in chunks)
    return pd.DataFrame({i: pd.arrays.ArrowStringArray(column) for i, column in enumerate(columns)}, copy=False)
