"""Claiming a RUN folder, and replacing its files all at once."""

import hashlib
import itertools
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from steadfit.drafts import new_draft, remove_abandoned_drafts
from steadfit.errors import InputError, warn
from steadfit.files import is_same_file, move_onto

SLICES = "slices.csv"
RESULTS = ("model.safetensors", "labels.csv", SLICES, "history.csv", "report.html", "run.json")
CHECKED, CHECKPOINTS, ANNOTATORS = "checked.csv", "checkpoints", "annotators.csv"
_READY = ".ready"  # a folder of new results gets this name when they are complete
# It is there while the review page has taken answers that the model has not learned, and says how the data was read.
UNLEARNED = ".unlearned"
_LISTS = ("labels.csv", SLICES, ANNOTATORS)  # the results that people work in


class RunInUseError(InputError):
    """Another process is writing the RUN's results."""


def stored(run: Path, name: str) -> Path:
    """Where a result is now, even if a fit was killed while it moved its files into place."""
    return run / _READY / name if (run / _READY / name).exists() else run / name


def holds_results(run: Path) -> bool:
    return any(stored(run, name).exists() for name in RESULTS)


def holds_annotators(run: Path) -> bool:
    """Those of a fit on votes, as opposed to a file of the user's."""
    return all(mark in _opening(stored(run, ANNOTATORS))[:200] for mark in (b"accuracy_low", b"confuses"))


def protect_inputs(run: Path, *inputs: Path | None) -> None:
    """Before results are written to `run`."""
    for path in filter(None, inputs):
        if any(is_same_file(run / name, path) for name in RESULTS):
            raise InputError(f"The results would replace {path}; choose another folder for --out.")


def is_run(folder: Path) -> bool:
    """Either of two files proves it, so that a RUN in which one is damaged can still be replaced."""
    manifest, weights = (_opening(stored(folder, name)) for name in ("run.json", "model.safetensors"))
    has_manifest = b'"format"' in manifest[:100] and b'"classes"' in manifest[:200]
    return has_manifest or (b'"transition"' in weights and b'"model.' in weights)


def protect_others_files(folder: Path, names: Iterable[str] = RESULTS) -> None:
    """Before results with these names are written to `folder`."""
    if is_run(folder):
        return
    marks = {"labels.csv": (b"given", b"suggested", b"p_wrong"), "report.html": (b"<title>Label report",)}
    for path in (folder / name for name in names):
        opening = _opening(path)[:2000]
        if path.exists() and not (path.name in marks and all(mark in opening for mark in marks[path.name])):
            raise InputError(
                f"{folder} holds a {path.name} that steadfit did not write, which the results would replace; "
                "choose another folder."
            )


def _opening(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(2**20)
    except OSError:
        return b""


@contextmanager
def claimed(run: Path) -> Iterator[None]:
    """Keeps other fits out. The lock dies with its process, so a killed fit leaves nothing to clear."""
    lock = FileLock(run / ".fit.lock", blocking=False)
    try:
        run.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise RunInUseError(f"Another fit is writing to {run}; wait for it, or choose another folder.") from None
    except OSError as error:
        raise InputError(f"{run} cannot be written ({error.strerror}); choose another folder.") from error
    try:
        _settle(run)
        yield
    finally:
        lock.release()


@contextmanager
def new_results(run: Path) -> Iterator[Path]:
    """Yields a folder to write to. Its files replace the run's only if all of them were written."""
    try:
        with new_draft(run) as incoming:
            incoming.mkdir(0o700)
            yield incoming
            for path in incoming.iterdir():
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
            _keep_edited(run)
            incoming.rename(run / _READY)
        _settle(run)
    except (OSError, InputError) as error:  # the latter would name a draft, which the user never sees
        cause = getattr(error.__cause__ or error, "strerror", None) or error
        raise InputError(f"{run} cannot be written ({cause}); its earlier files are unharmed.") from error


def write_report(report: str, folder: Path) -> None:
    """It ends with a hash of each list beside it, by which a person's edits to them are recognised later."""
    marks = [_mark(folder / name) for name in _LISTS if (folder / name).exists()]
    text = re.sub(r"(<!-- \S+ sha256 \w+ -->\n)+\Z", "", report[-400:])
    (folder / "report.html").write_text(report[:-400] + text + "".join(marks), "utf-8", "backslashreplace")


def _mark(path: Path) -> str:
    return f"<!-- {path.name} sha256 {hashlib.sha256(path.read_bytes()).hexdigest()} -->\n"


def _keep_edited(run: Path) -> None:
    report = (run / "report.html").read_text("utf-8", "replace") if (run / "report.html").exists() else ""
    for path in (run / name for name in _LISTS if name != ANNOTATORS or holds_annotators(run)):
        if path.exists() and _mark(path) not in report:
            names = (path.with_stem(f"{path.stem}-kept-{number}") for number in itertools.count(1))
            shutil.copy2(path, kept := next(name for name in names if not name.exists()))
            warn(f"{path} may have been edited, so it is kept as {kept.name}. Answers only count in {CHECKED}.")


def clear_checkpoints(run: Path) -> None:
    """Removes what steadfit wrote there, and nothing else."""
    remove_abandoned_drafts(run / CHECKPOINTS)
    for path in checkpoint_files(run):
        path.unlink()
    if (run / CHECKPOINTS).is_dir() and not any((run / CHECKPOINTS).iterdir()):
        (run / CHECKPOINTS).rmdir()


def checkpoint_files(run: Path) -> list[Path]:
    return list((run / CHECKPOINTS).glob("[!.]*.checkpoint"))


def _settle(run: Path) -> None:
    if (run / _READY).is_dir():
        for path in (run / _READY).iterdir():
            move_onto(path, run / path.name)
        (run / _READY).rmdir()
