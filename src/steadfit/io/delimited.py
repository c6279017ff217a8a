"""Splitting CSV and TSV files into rows of text cells."""

import csv
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from steadfit.data import limits
from steadfit.errors import InputError
from steadfit.io.headers import HEAD_ROWS, Row, filled_rows, header_position, names_a_column
from steadfit.io.text_files import format_of, lines_of, open_text

_HEAD_CHARACTERS = 200_000  # of a very wide table, fewer lines settle the separator
_BACKSLASH = re.compile(r'\\(["\\])?')


@dataclass(frozen=True)
class Dialect:
    delimiter: str = ","
    # How a quotation mark is written in a cell: "" as is standard, \" as Spark does, or as any other character.
    quoting: Literal["doubled", "backslash", "none"] = "doubled"
    spaced: bool = False  # "a, b" rather than "a,b"
    byte_order_mark: bool = False


class FaultyLine(InputError):
    """A line that does not fit its table, at least in the dialect that was tried."""

    def __init__(self, path: Path, line: int, fault: str) -> None:
        super().__init__(f"{path}, line {line}{fault}")
        self.line = line


def likely_dialects(path: Path, encoding: str | None, expected: set[str]) -> list[Dialect]:
    """Return the file's separator with each way of quoting that goes with it, the usual way first."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_CHARACTERS))
    lines: list[str] = []
    for line in itertools.islice(filter(str.strip, lines_of(path, encoding)), HEAD_ROWS):
        if len(lines) < 2 or sum(map(len, lines)) < _HEAD_CHARACTERS:
            lines.append(line)
    if lines:
        limits.check_width(path, max(map(lines[0].count, ",;\t|")) + 1)
    fits = {each: _fit(lines, each, expected) for each in (",;\t|" if format_of(path) == ".csv" else "\t,;|")}
    delimiter = max(fits, key=lambda each: fits[each][0])
    header = fits[delimiter][1]
    with open_text(path, encoding) as file:
        has_mark = file.read(1) == "\ufeff"
    usual = Dialect(delimiter, "doubled", 0 < header.count(delimiter) == header.count(delimiter + " "), has_mark)
    # Many TSV files quote nothing, so that a quotation mark in them is part of the text.
    unquoted = [replace(usual, quoting="none")] if delimiter == "\t" and not header.startswith('"') else []
    return [usual, replace(usual, quoting="backslash"), *unquoted]


def _fit(lines: list[str], delimiter: str, expected: set[str]) -> tuple[tuple[int, ...], str]:
    """Return how well a separator makes a table of these lines, and the line that is then its header."""
    reader = csv.reader((line[: limits.MAX_CELL_CHARACTERS // 10] for line in lines), delimiter=delimiter)
    rows = list(filled_rows((reader.line_num, [cell.strip(' "') for cell in cells]) for cells in reader))
    if not rows:
        return (), ""
    start = header_position(rows, expected)
    line, header = rows[start]
    regular = sum(len(cells) == len(header) for _, cells in rows[start:])
    return (names_a_column(header, expected), len(header) > 1, regular, len(header)), lines[line - 1]


def split_rows(path: Path, encoding: str | None, dialect: Dialect, trusts_quotes: bool) -> Iterator[Row]:
    """Yield each row with its first line's number. A quoted cell may swallow whole rows only with `trusts_quotes`."""
    lines = lines_of(path, encoding)
    if dialect.quoting == "backslash":  # before any other character, a backslash stands for itself
        lines = (_BACKSLASH.sub(lambda match: match[0] if match[1] else r"\\", line) for line in lines)
    reader = csv.reader(
        lines,
        delimiter=dialect.delimiter,
        quoting=csv.QUOTE_NONE if dialect.quoting == "none" else csv.QUOTE_MINIMAL,
        escapechar="\\" if dialect.quoting == "backslash" else None,
        skipinitialspace=dialect.spaced,
        strict=True,
    )
    line = 1
    try:
        for cells in reader:
            limits.check_width(path, len(cells))
            if not trusts_quotes and reader.line_num > line and _holds_whole_rows(cells, dialect.delimiter):
                raise csv.Error
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise FaultyLine(
            path,
            line,
            ": a quoted cell is not closed where it ends; put the whole cell in quotation marks and double those "
            'inside it ("").',
        ) from error


def _holds_whole_rows(cells: list[str], delimiter: str) -> bool:
    """Whether each of a row's lines would be a row by itself, as happens between two stray quotation marks."""
    lines = delimiter.join(cells).split("\n")
    # Commas occur in prose, but then a space or the end of the line follows.
    is_like_prose = delimiter != "\t" and (len(lines) < 3 or all(delimiter + " " in line + " " for line in lines[:-1]))
    return len(cells) > 1 and not is_like_prose and all(line.count(delimiter) == len(cells) - 1 for line in lines)
