"""Finding the table in an .xlsx workbook."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any

from steadfit.data import limits
from steadfit.data.cells import is_missing, name_key
from steadfit.errors import InputError, warn
from steadfit.io.headers import HEAD_ROWS, Row, filled_rows, header_position, names_a_column
from steadfit.wording import listed

_SHARED_TEXT = re.compile(rb"<(?:\w+:)?si[ />]")
_SHARED_TEXT_USE = re.compile(rb""" t=["']s["'][^<]*<(?:\w+:)?v>(\d{1,9})<""")
_FILLED_CELL = re.compile(rb""" r=["']([A-Z]{1,3})(\d{1,9})["'][^<>]*(?<!/)><(?!/)""")
_LARGE_SHEET_BYTES = 2**25  # so many cells may span as far as calamine's own limit
_DELETE_STRAY_CELL = "delete any stray cell far from a sheet's table (Ctrl+End finds it), or save the table as CSV"


def sheet_rows(path: Path, expected: set[str], strict: bool) -> Iterator[Row]:
    """Yield the rows of the first visible sheet with an expected name. `strict` refuses one that another continues."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        _check_size(path)
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = {name: book.get_sheet_by_name(name) for name in visible}
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        if "limit" in str(error):
            raise InputError(f"{path} spans too many cells to read; {_DELETE_STRAY_CELL}.") from error
        raise InputError(f"{path} is damaged, has a password or is not a workbook; save it again as .xlsx.") from error
    heads = {name: list(filled_rows(_rows(sheet, HEAD_ROWS))) for name, sheet in sheets.items()}
    fits = {name: any(names_a_column(row, expected) for _, row in head) for name, head in heads.items() if head}
    if not fits:
        return
    chosen = max(fits, key=fits.__getitem__)
    names = {name: _column_names(heads[name], expected) for name in fits}
    alike = [name for name in fits if 2 * len(names[name] & names[chosen]) > len(names[chosen])]
    if strict and len(alike) > 1:
        raise InputError(
            f"The sheets {listed(alike)} of {path} have the same columns; put all rows on one sheet, "
            "or hide the sheets that are not to be read."
        )
    if others := sorted(set(fits) - {chosen}):
        warn(f"{path} has several sheets: {chosen!r} was read, and {listed(others)} left out.")
    yield from _rows(sheets[chosen])


def _check_size(path: Path) -> None:
    remedy = "save it as CSV or Parquet"
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        size = sum(member.file_size for member in members)
        limits.check_size(path, size, limits.MAX_XLSX_BYTES, remedy)
        limits.check_growth(path, size, limits.FREE_TEXT_BYTES, remedy)
        # A text is stored once, and copied into every cell that refers to it.
        shared = b"".join(archive.read(each) for each in members if each.filename.endswith("sharedStrings.xml"))
        lengths = dict(enumerate(map(len, _SHARED_TEXT.split(shared)[1:])))
        for xml in (archive.read(each) for each in members if "sheet" in each.filename):
            size += sum(lengths.get(int(number), 0) for number in _SHARED_TEXT_USE.findall(xml))
            if len(xml) < _LARGE_SHEET_BYTES:
                _check_span(path, xml)
        limits.check_growth(path, size, limits.FREE_TEXT_BYTES, remedy)


def _check_span(path: Path, xml: bytes) -> None:
    """Calamine makes room for every cell up to the farthest, and ends the process if there is none."""
    cells = _FILLED_CELL.findall(xml)
    height = max((int(row) for _, row in cells), default=0)
    columns = {column for column, _ in cells}
    width = max((reduce(lambda number, letter: 26 * number + letter - 64, name, 0) for name in columns), default=0)
    if height * width > limits.FREE_SHEET_CELLS:
        limits.check_filling(path, height, width, len(cells), _DELETE_STRAY_CELL)


def _column_names(head: list[Row], expected: set[str]) -> set[str]:
    return {name_key(cell) for cell in head[header_position(head, expected)][1] if not is_missing(cell)}


def _rows(sheet: Any, count: int | None = None) -> Iterator[Row]:
    for line, row in enumerate(sheet.to_python(nrows=count), 1):
        if row.count("") < len(row):
            yield line, [_value(cell) for cell in row]


def _value(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)  # a workbook stores every number as a float
    return None if cell == "" else cell
