"""Opening a text file, which may be compressed."""

import bz2
import gzip
import io
import itertools
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TextIO

import pyarrow as pa

from steadfit.errors import InputError


def _open_zip(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX") and not name.endswith("/")]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names):,} files, not one table; unpack it.")
        return archive.open(names[0])


_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".gzip": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(str(path), "zstd"),
    ".zip": _open_zip,
}


class WrongEncoding(InputError):
    def __init__(self, path: Path, encoding: str | None, flag: str | None = "--encoding") -> None:
        remedy = f", or name its encoding with {flag}, such as cp1252 or utf-16" if flag else ""
        super().__init__(f"{path} is not {encoding or 'UTF-8'} text; save it as UTF-8{remedy}.")
        self.path, self.encoding = path, encoding


@contextmanager
def encoding_flag(flag: str | None) -> Iterator[None]:
    """For files whose encoding is named by another flag than --encoding, or by none."""
    try:
        yield
    except WrongEncoding as error:
        raise WrongEncoding(error.path, error.encoding, flag) from error


def format_of(path: Path) -> str:
    """The suffix in lower case, beneath that of any compression."""
    return (Path(path.stem) if path.suffix.lower() in _OPENERS else path).suffix.lower()


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    unpack = _OPENERS.get(path.suffix.lower())
    try:
        with unpack(path) if unpack else path.open("rb") as raw, io.TextIOWrapper(raw, encoding or "utf-8") as file:
            yield file
    except UnicodeError as error:
        raise WrongEncoding(path, encoding) from error
    except LookupError as error:
        if type(error) is not LookupError:
            raise
        raise InputError(f"The encoding {encoding} is unknown; use a name such as utf-8, cp1252 or utf-16.") from error
    except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is truncated, or not compressed as its name says; fetch it again.") from error


def lines_of(file: TextIO) -> Iterator[str]:
    return itertools.chain([file.readline().removeprefix("\ufeff")], file)
