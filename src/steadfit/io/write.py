"""Writing tables."""

import csv
import itertools
import json
import math
import re
from collections.abc import Iterator, Mapping
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from steadfit.data.cells import cell_text, is_missing
from steadfit.drafts import temporary_files_in
from steadfit.errors import InputError
from steadfit.files import replacing
from steadfit.io.delimited import Dialect
from steadfit.io.table_files import DELIMITED, JSON_LINES, PARQUET, WRITTEN_SUFFIXES, tidy_names

# Text that already starts with apostrophes gets one more, which is what makes escaping reversible.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*(?![+-](?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?\Z)[=+\-@])")
# A workbook spells these as _x001B_, and so also the underscore of a text that reads like that.
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767
_CHUNK_CELLS = 1_000_000


def escape(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return "'" + cell if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unescape(cell: Any) -> Any:
    return cell[1:] if isinstance(cell, str) and cell.startswith("'") and _FORMULA.match(cell) else cell


def check_table_path(path: Path) -> None:
    """Refuse a path that `write_table` would refuse, for callers with long work to do first."""
    if path.suffix.lower() not in WRITTEN_SUFFIXES or path.is_dir():
        raise InputError(f"Cannot write a table to {path}; name a .csv, .tsv, .parquet, .jsonl or .xlsx file.")


def write_table(
    frame: pd.DataFrame,
    path: str | Path,
    *,
    escaped: bool = True,
    dialect: Dialect | None = None,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Write a table in the format that its suffix names, whole or not at all. Only Parquet holds `metadata`."""
    path = Path(path)
    check_table_path(path)
    suffix = path.suffix.lower()
    if suffix == ".xlsx" and (len(frame) >= _SHEET_ROWS or frame.shape[1] > _SHEET_COLUMNS):
        raise InputError(f"{len(frame):,} rows of {frame.shape[1]:,} cells do not fit in {path}; use .csv or .parquet.")
    if suffix == ".xlsx":
        _refuse_long_cells(frame, path)
    with replacing(path) as scratch:
        if suffix in DELIMITED:
            _write_delimited(frame, scratch, dialect or Dialect("," if suffix == ".csv" else "\t"), escaped)
        elif suffix in JSON_LINES:
            _write_json_lines(frame, scratch)
        elif suffix in PARQUET:
            _write_parquet(frame, scratch, metadata)
        else:
            _write_workbook(frame, scratch)


def _refuse_long_cells(frame: pd.DataFrame, path: Path) -> None:
    for name, cells in frame.items():
        for row, value in enumerate([] if cells.dtype.kind in "biufM" else _values(cells)):
            if isinstance(value, str | list | dict) and len(text := _as_text(value)) > _CELL_CHARACTERS:
                raise InputError(
                    f"Row {row}, column {name!r}, has {len(text):,} characters, and a cell of {path} holds only "
                    f"{_CELL_CHARACTERS:,}; use .csv or .parquet."
                )


def _rows(frame: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    """Rows of plain Python values, with None for a missing one."""
    step = max(1, _CHUNK_CELLS // max(1, frame.shape[1]))
    for start in range(0, len(frame), step):
        yield from zip(*(_values(cells) for _, cells in frame.iloc[start : start + step].items()), strict=True)


def _values(cells: pd.Series) -> list[Any]:
    if cells.dtype == np.float32:  # by way of its shortest text, or 0.1 would become 0.10000000149
        cells = pd.Series(cells.to_numpy().astype(str).astype(np.float64))
    values = cells.tolist()
    if cells.dtype == object:
        values = [value.tolist() if isinstance(value, np.generic | np.ndarray) else value for value in values]
    for position in np.flatnonzero(cells.isna()):
        values[position] = None
    return values


def _distinct_names(frame: pd.DataFrame) -> list[str]:
    return tidy_names(frame.columns) if frame.columns.has_duplicates else list(map(str, frame.columns))


def _as_text(value: Any) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=cell_text)
    return repr(value) if isinstance(value, float) else cell_text(value)


def _write_delimited(frame: pd.DataFrame, path: Path, dialect: Dialect, escaped: bool) -> None:
    encoding = "utf-8-sig" if dialect.byte_order_mark else "utf-8"
    with path.open("w", encoding=encoding, errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, delimiter=dialect.delimiter, lineterminator="\n")
        # The writer quotes a carriage return only if it is part of the line ending.
        quoting_all = csv.writer(file, delimiter=dialect.delimiter, lineterminator="\n", quoting=csv.QUOTE_ALL)
        for row in itertools.chain([tuple(frame.columns)], _rows(frame)):
            cells = [_as_text(escape(value) if escaped else value) for value in row]
            (quoting_all if "\r" in "".join(cells) else writer).writerow(cells)


def _write_json_lines(frame: pd.DataFrame, path: Path) -> None:
    names = _distinct_names(frame)
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        for row in _rows(frame):
            file.write(json.dumps(dict(zip(names, row, strict=True)), ensure_ascii=False, default=cell_text) + "\n")


def _write_parquet(frame: pd.DataFrame, path: Path, metadata: Mapping[str, str] | None) -> None:
    import pyarrow.parquet as pq

    def as_arrow(cells: pd.Series) -> pa.Array:
        try:
            return pa.array(cells, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # a Parquet column has one type
            return pa.array([None if is_missing(value) else _as_text(value) for value in _values(cells)], pa.string())

    names = _distinct_names(frame)
    with path.open("wb") as file:
        pq.write_table(pa.table([as_arrow(cells) for _, cells in frame.items()], names=names, metadata=metadata), file)


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")

    def as_cell(value: Any) -> Any:
        # A spreadsheet keeps 15 digits, so a longer integer is safe only as text.
        is_number = abs(value) < 10**15 if isinstance(value, int) else isinstance(value, float) and math.isfinite(value)
        is_time = isinstance(value, date | datetime | time | timedelta) and getattr(value, "tzinfo", None) is None
        if value is None or is_number or is_time:
            return value
        cell = WriteOnlyCell(sheet, _NOT_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", _as_text(value)))
        cell.data_type = "s"  # even if it starts with =
        return cell

    with temporary_files_in(path.parent):  # openpyxl gathers the rows there
        for row in itertools.chain([tuple(frame.columns)], _rows(frame)):
            sheet.append([as_cell(value) for value in row])
        book.save(path)
