"""Unfinished files, which hold the user's data and must not outlive the command that writes them.

A draft has a lock beside it, which dies with its process. A note in the cache folder says where the draft is, so that
the next command finds it wherever that runs.
"""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

DRAFT_PREFIX = ".draft-"
_DRAFT = re.compile(re.escape(DRAFT_PREFIX) + r"[0-9a-f]{32}(\.[^.]*)?")
_NO_LOCK = (OSError, NotImplementedError)  # another process has it, or the file system has no locks


def cache_folder() -> Path:
    return Path(os.environ.get("STEADFIT_CACHE") or user_cache_path("steadfit"))


@contextmanager
def new_draft(folder: Path, suffix: str) -> Iterator[Path]:
    """Yields an unused path in the folder, for a file or a folder. What is there afterwards is removed."""
    draft = folder.absolute() / f"{DRAFT_PREFIX}{uuid.uuid4().hex}{suffix}"
    with ExitStack() as held:
        held.callback(_remove, draft)
        with suppress(*_NO_LOCK):
            held.enter_context(_locked(draft))
        with suppress(OSError):  # without a note, the next write to this folder still finds the draft
            cache_folder().mkdir(0o700, parents=True, exist_ok=True)
            _note_of(draft).touch(0o600)
            _note_of(draft).write_bytes(os.fsencode(draft))
        yield draft


def remove_abandoned_drafts(folder: Path | None = None) -> None:
    """Removes the drafts of killed commands: those that have a note, and those in `folder`."""
    drafts: list[Path] = []
    with suppress(OSError):
        drafts += folder.glob(f"{DRAFT_PREFIX}*") if folder else []
        for note in cache_folder().glob("*.note"):
            with suppress(OSError):
                drafts.append(Path(os.fsdecode(note.read_bytes())))
    for draft in drafts:
        if _DRAFT.fullmatch(draft.name):
            with suppress(*_NO_LOCK):
                if draft.parent.exists():  # or locking would make the folder again
                    with _locked(draft):
                        pass
                _remove(draft)


@contextmanager
def _locked(draft: Path) -> Iterator[None]:
    from filelock import FileLock

    with FileLock(_lock_of(draft), blocking=False):
        yield


def _remove(draft: Path) -> None:
    shutil.rmtree(draft, ignore_errors=True)  # if it is a folder
    for path in (draft, _lock_of(draft), _note_of(draft)):
        with suppress(OSError):
            path.unlink()


def _lock_of(draft: Path) -> Path:
    return draft.with_name(f"{draft.stem}-lock")


def _note_of(draft: Path) -> Path:
    return cache_folder() / f"{draft.stem.lstrip('.')}.note"
