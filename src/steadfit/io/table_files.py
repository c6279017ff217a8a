"""Reading a table file into named columns, with every cell as it was written."""

import itertools
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from steadfit.data import limits
from steadfit.data.cells import cell_text, is_missing, name_key
from steadfit.data.examples import Columns, Schema
from steadfit.errors import InputError, warn
from steadfit.io.arrow_tables import ClassNames, read_arrow, read_parquet
from steadfit.io.delimited import Dialect, sniff_dialect, split_rows
from steadfit.io.json_files import read_json, read_json_lines
from steadfit.io.text_files import format_of
from steadfit.wording import listed

DELIMITED = (".csv", ".tsv", ".tab", ".txt")
JSON_LINES = (".jsonl", ".ndjson")
PARQUET = (".parquet", ".pq")
ARROW = (".arrow", ".feather")
WRITTEN_SUFFIXES = (*DELIMITED, *JSON_LINES, *PARQUET, ".xlsx")
TABLE_SUFFIXES = (*WRITTEN_SUFFIXES, *ARROW, ".json")
TABLE_KINDS = ".csv, .tsv, .json or .jsonl, which may be compressed, .parquet, .arrow or .xlsx"

_HEAD_ROWS = 50
_CHUNK_CELLS = 1_000_000

Row = tuple[int, Sequence[Any]]  # its line in the file, and its cells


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


def expected_names(columns: Columns, schema: Schema | None) -> list[str]:
    """Names that a table's header is likely to hold."""
    names = [columns.label or "label", columns.image, columns.id, columns.group, *columns.text]
    if not (schema or columns.label):
        names += ["labels", "class", "target"]
    if schema:
        names.append("text" if "text" in schema.inputs.values() else None)
        # Short and numeric names, such as x or 0, turn up among the cells too.
        names += [schema.label, *(name for name in schema.inputs if len(name) > 1 and not name.isdigit())]
    return [name for name in names if name]


def read_table(path: Path, encoding: str | None = None, expected: Iterable[str] = ()) -> Table:
    """Read any table format. `expected` names columns that help to tell the header from a title above it."""
    suffix, class_names = format_of(path), ClassNames()
    keys = {name_key(name) for name in expected}
    if not path.is_file():
        raise InputError(f"{path} is not a file that exists; check the path.")
    if suffix not in TABLE_SUFFIXES:
        raise InputError(f"{path} is not a kind of table that can be read; use {TABLE_KINDS}.")
    try:
        if suffix in DELIMITED:
            dialect = sniff_dialect(path, encoding, lambda cells: _names_a_column(cells, keys))
            return _from_rows(path, split_rows(path, encoding, dialect), keys, dialect)
        if suffix == ".xlsx":
            return _from_rows(path, _sheet_rows(path, keys), keys, None)
        if suffix in (*PARQUET, *ARROW):
            frame, class_names = (read_parquet if suffix in PARQUET else read_arrow)(path)
        else:
            frame = (read_json_lines if suffix in JSON_LINES else read_json)(path, encoding)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror or error}); check the file.") from error
    header = frame.columns.tolist()
    tidy = dict(zip(header, names := tidy_names(header), strict=True))
    return Table(frame.set_axis(names, axis=1), header, None, {tidy[name]: each for name, each in class_names.items()})


def _sheet_rows(path: Path, expected: set[str]) -> Iterator[Row]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    heads, vast = {}, []
    try:
        limits.check_workbook_size(path)
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        sheets = {}
        for name in (sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible):
            try:
                sheets[name] = book.get_sheet_by_name(name)
            except CalamineError as error:
                if "limit" not in str(error):
                    raise
                vast.append(name)
            else:
                heads[name] = sheets[name].to_python(nrows=_HEAD_ROWS)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged, has a password or is not a workbook; save it again as .xlsx.") from error
    fits = {name: any(_names_a_column(row, expected) for row in head) for name, head in heads.items() if head}
    if vast and not any(fits.values()):
        raise InputError(
            f"{path}, sheet {vast[0]!r}, spans too many cells to read; delete any stray cell far from the table "
            "(Ctrl+End finds it), or save the table as CSV."
        )
    if not fits:
        return
    chosen = max(fits, key=fits.__getitem__)
    if others := sorted({*fits, *vast} - {chosen}):
        warn(f"{path} has several sheets: {chosen!r} was read, and {listed(others)} left out.")
    for line, row in enumerate(sheets[chosen].to_python(), 1):
        yield line, [_sheet_value(cell) for cell in row]


def _sheet_value(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)  # a workbook stores every number as a float
    return None if cell == "" else cell


def _from_rows(path: Path, rows: Iterator[Row], expected: set[str], dialect: Dialect | None) -> Table:
    rows = (row for row in rows if not all(map(is_missing, row[1])))
    head = list(itertools.islice(rows, _HEAD_ROWS))
    if not head:
        raise InputError(f"{path} is empty; it needs a header and a row for each example.")
    start = _header_position([cells for _, cells in head], expected)
    header = head[start][1]
    limits.check_width(path, len(header))
    body = _fitted_to_header(path, itertools.chain(head[start + 1 :], rows), header)
    frame = _text_frame(body, len(header)) if dialect else pd.DataFrame(body, columns=range(len(header)), dtype=object)
    used = [i for i, name in enumerate(header) if not is_missing(name) or not all(map(is_missing, frame[i].unique()))]
    names = [cell_text(header[i]) for i in used]
    is_data = all(re.fullmatch(r"-?\d+(\.\d+)?", name) for name in names) and "." in "".join(names)
    if is_data and not _names_a_column(names, expected):
        raise InputError(f"{path} starts with a row of numbers; add a first line that names the columns.")
    frame = frame if len(used) == len(header) else frame[used]
    return Table(frame.set_axis(tidy_names(names), axis=1), names, dialect)


def _names_a_column(cells: Sequence[Any], expected: set[str]) -> bool:
    return any(name_key(cell) in expected for cell in set(cells))


def _header_position(rows: list[Sequence[Any]], expected: set[str]) -> int:
    filled = [[i for i, cell in enumerate(row) if not is_missing(cell)] for row in rows]
    ends = Counter(positions[-1] for positions in filled)
    usual_end = max(ends, key=lambda end: (ends[end], end))
    for position, row in enumerate(rows):
        if _names_a_column(row, expected) and (len(filled[position]) > 1 or position == 0 or usual_end == 0):
            return position
    for position, positions in enumerate(filled):
        opening = cell_text(rows[position][positions[0]]).strip()
        is_remark = len(positions) == 1 or 2 * len(positions) < usual_end or opening.endswith(":")
        if positions[-1] >= usual_end or not is_remark:
            return position
    return 0


def _fitted_to_header(path: Path, rows: Iterable[Row], header: Sequence[Any]) -> Iterator[Sequence[Any]]:
    width = len(header)
    for line, cells in rows:
        if len(cells) != width:
            if not all(map(is_missing, cells[width:])):
                raise InputError(
                    f"{path}, line {line}, has {len(cells)} cells but the header has {width}; "
                    "remove the extra ones, or put a cell that holds the separator in quotation marks."
                )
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
