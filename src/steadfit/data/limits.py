"""Limits on what is read. They lie above real data, and stop a damaged or hostile file from filling the memory."""

import itertools
import re
from pathlib import Path

from steadfit.errors import InputError

MAX_IMAGE_PIXELS = 170_000_000
MAX_CELL_CHARACTERS = 10_000_000
MAX_LINE_CHARACTERS = 30_000_000
MAX_COLUMNS = 200_000
MAX_CLASSES = 100_000
MAX_NESTING = 100
MAX_XLSX_BYTES = 2 * 2**30
MAX_ARRAY_BYTES = 32 * 2**30
# A file may grow to this many times its size when it is read, or else to the amount for its kind.
MAX_GROWTH = 100
FREE_TEXT_BYTES = 128 * 2**20
FREE_BINARY_BYTES = 2**30
FREE_CELLS = 1_000_000
FREE_SHEET_CELLS = 20_000_000

_ALL_BUT_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[^\[\]{}"]++', re.DOTALL)


def check_cell_length(place: str, characters: int) -> None:
    if characters > MAX_CELL_CHARACTERS:
        raise InputError(f"{place} has a cell of more than {MAX_CELL_CHARACTERS:,} characters, the limit; shorten it.")


def check_width(place: Path | str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{place} has {columns:,} columns and the limit is {MAX_COLUMNS:,}; "
            "drop some, or pass the numbers as an array (x and y in an .npz file)."
        )


def check_nesting(place: Path | str, text: str) -> None:
    """Refuse text that spells too many lists or records inside one another, before a parser recurses into them."""
    if text.count("[") + text.count("{") > MAX_NESTING:
        steps = (1 if bracket in "[{" else -1 for bracket in _ALL_BUT_BRACKETS.sub("", text))
        if any(depth > MAX_NESTING for depth in itertools.accumulate(steps)):
            raise InputError(f"{place} nests lists or records more than {MAX_NESTING} deep, the limit; flatten them.")


def check_growth(path: Path, unpacked: int, free: int, remedy: str, packed: int | None = None) -> None:
    """`packed` is the part of the file, in bytes, that gave `unpacked` bytes. By default it is the whole file."""
    if unpacked > max(free, MAX_GROWTH * (packed or path.stat().st_size)):
        raise InputError(
            f"{path} unpacks to more than {free // 2**20:,} MiB and {MAX_GROWTH} times its size, the limit; {remedy}."
        )


def check_size(path: Path, unpacked: int, most: int, remedy: str) -> None:
    if unpacked > most:
        raise InputError(f"{path} unpacks to {unpacked / 2**30:,.1f} GiB and the limit is {most >> 30} GiB; {remedy}.")


def check_filling(path: Path | str, rows: int, columns: int, filled: int, remedy: str) -> None:
    """Refuse a few values that would be spread over a vast table."""
    if rows * columns > max(FREE_CELLS, MAX_GROWTH * filled):
        raise InputError(
            f"{path} spreads {filled:,} values over {rows:,} rows and {columns:,} columns, and the limit is "
            f"{MAX_GROWTH} cells for each value; {remedy}."
        )
