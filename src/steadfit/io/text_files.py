"""Opening a text file, which may be compressed."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, TextIO

import pyarrow as pa

from steadfit.data import limits
from steadfit.errors import InputError


def _open_zip(file: IO[bytes]) -> IO[bytes]:
    with zipfile.ZipFile(file) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX") and not name.endswith("/")]
        if len(names) != 1:
            raise InputError(f"{file.name} holds {len(names):,} files, not one table; unpack it.")
        try:
            return archive.open(names[0])
        except RuntimeError as error:
            raise InputError(f"{file.name} has a password or an unusual compression; unpack it.") from error


_OPENERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".gzip": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": partial(pa.input_stream, compression="zstd"),
    ".zip": _open_zip,
}


class WrongEncoding(InputError):
    def __init__(self, path: Path, encoding: str | None, flag: str | None = "--encoding") -> None:
        remedy = f", or name its encoding with {flag}, such as cp1252 or utf-16" if flag else ""
        super().__init__(f"{path} is not {encoding or 'UTF-8'} text; save it as UTF-8{remedy}.")
        self.path, self.encoding = path, encoding


@contextmanager
def encoding_flag(flag: str | None) -> Iterator[None]:
    """Make the message for a wrong encoding name another flag than --encoding, or none."""
    try:
        yield
    except WrongEncoding as error:
        raise WrongEncoding(error.path, error.encoding, flag) from error


def format_of(path: Path) -> str:
    """Return the suffix in lower case: .csv for both a.CSV and a.csv.gz."""
    return (Path(path.stem) if path.suffix.lower() in _OPENERS else path).suffix.lower()


@contextmanager
def _unpacked(path: Path, file: IO[bytes]) -> Iterator[IO[bytes]]:
    try:
        with _OPENERS.get(path.suffix.lower(), lambda same: same)(file) as contents:
            yield contents
    except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, gzip.BadGzipFile, NotImplementedError) as error:
        raise InputError(f"{path} is truncated, or not compressed as its name says; fetch it again.") from error


def check_compression(path: Path) -> None:
    """Unpack a file without keeping anything, which finds one that grows too far much sooner than parsing would."""
    if path.suffix.lower() in _OPENERS:
        with path.open("rb") as file, _unpacked(path, file) as contents:
            size = 0
            while block := contents.read(2**20):
                size += len(block)
                limits.check_growth(
                    path, size, limits.FREE_TEXT_BYTES, "unpack it yourself if it is sound", file.tell()
                )


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    try:
        with path.open("rb") as file, _unpacked(path, file) as raw, io.TextIOWrapper(raw, encoding or "utf-8") as text:
            yield text
    except UnicodeError as error:
        raise WrongEncoding(path, encoding) from error
    except LookupError as error:
        if type(error) is not LookupError:
            raise
        raise InputError(f"The encoding {encoding} is unknown; use a name such as utf-8, cp1252 or utf-16.") from error


def whole_text(path: Path, encoding: str | None) -> str:
    """Return a file that holds one example's text."""
    with open_text(path, encoding) as file:
        text = file.read(limits.MAX_CELL_CHARACTERS + 1)
    limits.check_cell_length(str(path), len(text))
    return text.removeprefix("\ufeff").strip()


def lines_of(path: Path, encoding: str | None) -> Iterator[str]:
    """Yield the lines of a file, with their line breaks and without a byte-order mark."""
    most = limits.MAX_LINE_CHARACTERS
    with open_text(path, encoding) as file:
        for number, line in enumerate(iter(partial(file.readline, most + 1), ""), 1):
            if len(line) > most:
                raise InputError(f"{path}, line {number}, has more than {most:,} characters, the limit; shorten it.")
            if number == 1 and "\0" in line:  # UTF-16 without its mark decodes as UTF-8, with NULs between the letters
                raise UnicodeError
            yield line.removeprefix("\ufeff") if number == 1 else line
