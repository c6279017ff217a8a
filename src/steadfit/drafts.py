"""Unfinished files, which hold the user's data and must not outlive the command that writes them.

A draft has a lock beside it, which dies with its process. A note in the cache folder says where the draft is, so that
the next command finds it wherever that runs.
"""

import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

_NAME = re.compile(r"\.draft-[0-9a-f]{32}(\.[^.]*)?")
_NO_LOCK = (OSError, NotImplementedError)  # another process has it, or the file system has no locks


def cache_folder() -> Path:
    return Path(os.environ.get("STEADFIT_CACHE") or user_cache_path("steadfit"))


@contextmanager
def new_draft(folder: Path, suffix: str = "") -> Iterator[Path]:
    """Yields an unused path in the folder, for a file or a folder. What is there afterwards is removed."""
    remove_abandoned_drafts(folder)
    draft = folder.absolute() / f".draft-{uuid.uuid4().hex}{suffix}"
    with ExitStack() as held:
        held.callback(_remove, draft)
        with suppress(*_NO_LOCK):
            held.enter_context(_locked(draft))
        with suppress(OSError):  # without a note, the next write to this folder still finds the draft
            cache_folder().mkdir(0o700, parents=True, exist_ok=True)
            _note_of(draft).write_bytes(os.fsencode(draft))
        yield draft


@contextmanager
def temporary_files_in(folder: Path) -> Iterator[None]:
    """Makes drafts of a library's temporary files, which a killed command would leave in TMPDIR."""
    with new_draft(folder) as draft:
        draft.mkdir(0o700)
        usual, tempfile.tempdir = tempfile.tempdir, str(draft)
        try:
            yield
        finally:
            tempfile.tempdir = usual


def remove_abandoned_drafts(folder: Path | None = None) -> None:
    """Removes the drafts of killed commands: those in `folder`, or else all that have a note."""
    with suppress(OSError):
        for found in list(folder.glob(".draft-*") if folder else cache_folder().glob("draft-*.note")):
            with suppress(*_NO_LOCK):
                _remove_if_abandoned(found if folder else Path(os.fsdecode(found.read_bytes())))


def _remove_if_abandoned(draft: Path) -> None:
    if _NAME.fullmatch(draft.name):
        if draft.parent.exists():  # or locking would make the folder again
            with _locked(draft):
                pass
        _remove(draft)


def _remove(draft: Path) -> None:
    shutil.rmtree(draft, ignore_errors=True)  # if it is a folder
    for path in (draft, _lock_of(draft), _note_of(draft)):
        with suppress(OSError):
            path.unlink()


def _locked(draft: Path) -> AbstractContextManager:
    from filelock import FileLock

    return FileLock(_lock_of(draft), blocking=False)


def _lock_of(draft: Path) -> Path:
    return draft.with_name(f"{draft.stem}-lock")


def _note_of(draft: Path) -> Path:
    return cache_folder() / f"{draft.stem.lstrip('.')}.note"
