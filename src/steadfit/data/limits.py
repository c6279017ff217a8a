"""Limits on what is read. They lie above real data, and stop a damaged or hostile file from filling the memory."""

import zipfile
from pathlib import Path

from steadfit.errors import InputError

MAX_IMAGE_PIXELS = 170_000_000
MAX_CELL_CHARACTERS = 10_000_000
MAX_COLUMNS = 200_000
MAX_CLASSES = 100_000
MAX_XLSX_BYTES = 2 * 2**30
MAX_ARRAY_BYTES = 32 * 2**30


def check_image_size(path: Path | str, pixels: int) -> None:
    if pixels > MAX_IMAGE_PIXELS:
        raise InputError(f"{path} has more than {MAX_IMAGE_PIXELS:,} pixels, the limit; shrink or remove the image.")


def check_cell_length(place: str, characters: int) -> None:
    if characters > MAX_CELL_CHARACTERS:
        raise InputError(f"{place} has a cell of more than {MAX_CELL_CHARACTERS:,} characters, the limit; shorten it.")


def check_width(place: Path | str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{place} has {columns:,} columns and the limit is {MAX_COLUMNS:,}; "
            "drop some, or pass the numbers as an array (x and y in an .npz file)."
        )


def check_class_count(count: int) -> None:
    if count > MAX_CLASSES:
        raise InputError(f"The labels hold {count:,} classes and the limit is {MAX_CLASSES:,}; merge or drop some.")


def check_workbook_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    if size > MAX_XLSX_BYTES:
        raise InputError(
            f"{path} unpacks to {_gibibytes(size)} and the limit is {_gibibytes(MAX_XLSX_BYTES)}; "
            "save it as CSV or Parquet."
        )


def check_array_size(path: Path, size: int) -> None:
    if size > MAX_ARRAY_BYTES:
        raise InputError(
            f"{path} unpacks to {_gibibytes(size)} and the limit is {_gibibytes(MAX_ARRAY_BYTES)}; "
            "save it uncompressed with numpy.savez, so that it can be read from the disk as needed."
        )


def _gibibytes(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB"
