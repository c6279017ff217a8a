"""Writing a file so that a crash or a full disk leaves the old one whole."""

import errno
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from steadfit.errors import InputError

DRAFT_PREFIX = ".draft-"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft to write, which takes the place of `path` once it is complete and on disk."""
    draft = path.with_name(f"{DRAFT_PREFIX}{uuid.uuid4().hex}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror or error}); choose another place.") from error


@contextmanager
def using_temporary_files() -> Iterator[None]:
    """So that a temporary folder that is full or unusable is not taken for a fault in the user's files."""
    remedy = "make room there, or name another folder in the environment variable TMPDIR"
    try:
        folder = tempfile.gettempdir()
    except OSError as error:
        raise InputError(f"No temporary folder can be written; {remedy}.") from error
    try:
        yield
    except OSError as error:
        if error.errno not in NO_ROOM and not str(error.filename).startswith(folder):
            raise
        raise InputError(f"The temporary folder {folder} cannot be written ({error.strerror}); {remedy}.") from error


def is_same_file(one: Path, other: Path) -> bool:
    one, other = one.expanduser(), other.expanduser()
    return one.resolve() == other.resolve() or (one.exists() and other.exists() and one.samefile(other))


def check_writable(folder: Path) -> None:
    """Make the folder and try it, for callers with long work to do first."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"{folder} cannot be written ({error.strerror or error}); choose another place.") from error
