"""Writing a file so that a crash or a full disk leaves the old one whole."""

import errno
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from steadfit.drafts import new_draft
from steadfit.errors import InputError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft to write, which takes the place of `path` once it is complete and on disk."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with new_draft(path.parent, path.suffix) as draft:
            draft.touch(0o600 if path.exists() else 0o666)
            yield draft
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
            move_onto(draft, path)
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror or error}); choose another place.") from error


def move_onto(new: Path, path: Path) -> None:
    """Moves a file into place. If it replaces one, it takes over that file's mode, group and owner."""
    if os.name == "posix" and path.is_file():
        old = path.stat()
        mode = stat.S_IMODE(old.st_mode)
        try:
            if new.stat().st_gid != old.st_gid:
                os.chown(new, -1, old.st_gid)
        except OSError:
            mode &= ~stat.S_IRWXG  # those rights were not meant for our own group
        with suppress(OSError):  # some file systems have no modes, and only root can give a file away
            new.chmod(mode)
            os.chown(new, old.st_uid, -1)
    new.replace(path)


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
