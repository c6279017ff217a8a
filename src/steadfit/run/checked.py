"""checked.csv. Every change reads, edits and replaces the whole file under a lock, so a kill leaves it whole."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock

from steadfit.data.cells import name_key
from steadfit.data.checks import located
from steadfit.data.examples import Examples
from steadfit.errors import InputError
from steadfit.io.answers import read_answers
from steadfit.io.table_files import read_table
from steadfit.io.text_files import encoding_flag
from steadfit.io.write import unescape, write_table
from steadfit.run.queue import mark_reached, random_order
from steadfit.run.storage import CHECKED, stored

COLUMNS = {"row": np.int64, "label": object, "key": object, "sampled": bool}
LOCK_SECONDS = 30


class CheckedFile:
    """Columns and unanswered lines that a person added to the file are kept."""

    def __init__(self, run: Path, drawn_rows: np.ndarray | None = None) -> None:
        """`drawn_rows` are the labelled rows in the order of the draw; by default they come from labels.csv."""
        self.path, self.drawn_rows = run / CHECKED, drawn_rows
        self._lock = FileLock(run / ".checked.lock", timeout=LOCK_SECONDS)
        self._known: tuple[bytes, pd.DataFrame] = b"", no_answers()
        self._answered = no_answers(), no_answers()  # lines, and the answers that they come to

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            self._lock.acquire()
        except OSError as error:
            raise InputError(f"{self.path} is in use or cannot be written ({error}); try again.") from error
        try:
            yield
        finally:
            self._lock.release()

    def answers(self) -> pd.DataFrame:
        """One for each answered row."""
        if (lines := self._lines()) is not self._answered[0]:
            self._answered = lines, self._marked(latest(lines[list(COLUMNS)]))
        return self._answered[1].copy()

    def merge(self, answers: pd.DataFrame) -> None:
        with self.locked():
            lines = self._lines()
            new = latest(answers[list(COLUMNS)])
            is_replaced = lines["row"].isin(new["row"])
            # A new answer inherits what it leaves empty, such as a note.
            both = pd.concat([lines[is_replaced], new])
            merged = both.groupby("row", sort=False).last()
            merged["sampled"] = both[both["label"].notna()].groupby("row")["sampled"].any()
            self._write(self._marked(pd.concat([lines[~is_replaced], merged.loc[new["row"]].reset_index()])))

    def renumber(self, examples: Examples, keys: np.ndarray) -> None:
        """Follow rows that have moved in the data. Answers that were given for other data stay as they are."""
        if not self.path.exists():
            return
        with self.locked():
            lines = self._lines()
            is_answered, rows = lines["label"].notna().to_numpy(), lines["row"].to_numpy().copy()
            with suppress(InputError):
                rows[is_answered] = located(lines[list(COLUMNS)], examples, keys)["row"]
            if (rows != lines["row"]).any():
                self._write(lines.assign(row=rows))

    def withdraw(self, row: int) -> None:
        with self.locked():
            lines = self._lines()
            is_own, has_notes = lines["row"] == row, lines.iloc[:, len(COLUMNS) :].notna().any(axis=1)
            self._write(lines.assign(label=lines["label"].mask(is_own))[~is_own | has_notes])

    def _contents(self) -> bytes:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise InputError(f"{self.path} cannot be read ({error.strerror}); check the file.") from error

    def _lines(self) -> pd.DataFrame:
        contents, (known, lines) = self._contents(), self._known
        if not contents.strip():
            return lines[list(COLUMNS)][:0]
        while contents != known:  # again if the file was replaced meanwhile
            with encoding_flag(None):
                known, lines = contents, read_answers(self.path)
            frame = read_table(self.path, expected=COLUMNS).frame
            first = {name_key(name): name for name in reversed(frame.columns)}
            notes = frame.drop(columns=[first[name] for name in COLUMNS if name in first]).astype(object)
            lines = pd.concat([lines, notes.map(lambda cell: unescape(cell) or None)], axis=1)
            contents = self._contents()
        self._known = contents, lines
        return lines

    def _write(self, lines: pd.DataFrame) -> None:
        lines = _tidy(lines)
        write_table(lines, self.path)
        self._known = self._contents(), lines

    def _marked(self, lines: pd.DataFrame) -> pd.DataFrame:
        if lines["sampled"].nunique() < 2:
            return lines
        if self.drawn_rows is None:
            self.drawn_rows = _drawn_rows(self.path.parent)
        return mark_reached(self.drawn_rows, lines)


def no_answers() -> pd.DataFrame:
    return pd.DataFrame(columns=list(COLUMNS)).astype(COLUMNS)


def stored_answers(run: Path) -> pd.DataFrame | None:
    """As `read_answers` returns them, one for each answered row; None if there are none."""
    answers = CheckedFile(run).answers()
    return answers if len(answers) else None


def merge_answers(run: Path, answers: pd.DataFrame) -> None:
    """Add answers to the run's own. A row's last answer stands, and an empty label changes nothing."""
    if answers["label"].notna().any():
        CheckedFile(run).merge(answers)


def latest(lines: pd.DataFrame) -> pd.DataFrame:
    """The last answer for each row. A row that was drawn stays drawn."""
    answered = lines[lines["label"].notna()]
    was_drawn = answered["row"].isin(answered["row"][answered["sampled"]])
    return _tidy(answered.assign(sampled=was_drawn).drop_duplicates("row", keep="last"))


def _tidy(lines: pd.DataFrame) -> pd.DataFrame:
    """With None for an empty cell."""
    return lines.astype(object).where(lines.notna(), None).astype(COLUMNS).reset_index(drop=True)


def _drawn_rows(run: Path) -> np.ndarray:
    try:
        frame = read_table(stored(run, "labels.csv"), expected=["row", "given"]).frame
        rows = frame["row"][frame["given"] != ""].astype(np.int64).to_numpy()
    except (KeyError, ValueError):  # before the first fit, or one that replaces a damaged run
        return np.zeros(0, np.int64)
    return rows[random_order(rows)]
