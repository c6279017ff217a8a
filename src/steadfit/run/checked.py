"""The answers to a fit's rows, in memory or in checked.csv."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from filelock import FileLock

from steadfit.data.annotations import Checks
from steadfit.data.checks import COLUMNS, checks_of, not_found
from steadfit.data.examples import Schema
from steadfit.data.identity import NO_ROW, Identities
from steadfit.data.labels import spelling_key
from steadfit.errors import InputError, warn
from steadfit.io.answers import answers_in, columns_by_key
from steadfit.io.table_files import read_table
from steadfit.io.text_files import encoding_flag
from steadfit.io.write import unescape, write_table
from steadfit.run.queue import mark_reached, random_order
from steadfit.run.storage import CHECKED, stored
from steadfit.wording import counted

LOCK_SECONDS = 30


class Answers:
    """In a `folder`, every change reads, edits and replaces the whole file under a lock, so a kill leaves it whole.

    Columns and unanswered lines that a person added are kept. So are answers for rows that the data does not have:
    their `row` is emptied, and they count again if their example comes back.
    """

    def __init__(
        self,
        identities: Identities,
        labelled: np.ndarray,
        folder: Path | None = None,
        earlier: Identities | None = None,
        is_other_data: bool = False,
    ) -> None:
        """`labelled` are the rows that can be drawn at random. If the file's row numbers no longer hold, `earlier` are
        the rows that they stood for. An answer that fits no row is refused, unless the data `is_other_data`.
        """
        self.identities, self.folder, self._earlier, self._is_other_data = identities, folder, earlier, is_other_data
        self.is_renumbered = False  # whether the lines, as last read, differ from the file in their rows
        self._drawn = labelled[random_order(labelled)]
        self._lock = folder and FileLock(folder / ".checked.lock", timeout=LOCK_SECONDS)
        self._known = b"", _tidy(pd.DataFrame(columns=list(COLUMNS)))  # the file's bytes, and its lines
        self._answered = self._known[1], self._known[1]  # lines, and the answers that they come to

    @property
    def path(self) -> Path:
        assert self.folder is not None
        return stored(self.folder, CHECKED)

    def kept_in(self, folder: Path | None) -> Self:
        """A copy in another folder, or in memory."""
        other, lines = copy.copy(self), self._lines()
        other.folder, other._earlier = folder, None
        other._lock = folder and FileLock(folder / ".checked.lock", timeout=LOCK_SECONDS)
        other._keep(lines)
        return other

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            held = self._lock.acquire() if self._lock else nullcontext()
        except OSError as error:
            raise InputError(f"{self.path} is in use or cannot be written ({error}); try again.") from error
        with held:
            yield

    def table(self) -> pd.DataFrame:
        """A line for each answered row, the latest last."""
        if (lines := self._lines()) is not self._answered[0]:
            answered = lines[lines["label"].notna() & (lines["row"] != NO_ROW)][list(COLUMNS)]
            answered = answered.assign(sampled=answered["row"].isin(answered["row"][answered["sampled"]]))
            self._answered = lines, _tidy(self._marked(answered.drop_duplicates("row", keep="last")))
        return self._answered[1].copy()

    def labels(self) -> dict[int, str]:
        table = self.table()
        return dict(zip(table["row"].tolist(), table["label"], strict=True))

    def checks(self, classes: np.ndarray) -> Checks:
        return checks_of(self.table(), self.identities, classes)

    def conflicts(self, new: pd.DataFrame) -> pd.DataFrame:
        """Those of the located answers that differ from a row's present one, which is in the column `earlier`."""
        both = new.assign(earlier=new["row"].map(self.labels())).dropna(subset="earlier")
        return both[both["label"].map(spelling_key) != both["earlier"].map(spelling_key)]

    def add(self, new: pd.DataFrame, source: object = None) -> None:
        """Located answers replace their rows' earlier ones. If they come from a `source`, the user is told which."""
        if not len(new):
            return
        with self.locked():
            if source and len(changed := self.conflicts(new)):
                shown = [f"row {each.row}: {each.earlier!r}, now {each.label!r}" for each in changed[:5].itertuples()]
                warn(
                    f"{source} conflicts with {counted(len(changed), 'earlier answer')} ({'; '.join(shown)}). "
                    "The new ones stand; answer a row again to change that."
                )
            lines = self._lines()
            is_replaced = lines["row"].isin(new["row"])
            # A new answer inherits what it leaves empty, such as a note. A row that was drawn stays drawn.
            both = pd.concat([lines[is_replaced], new])
            merged = both.groupby("row", sort=False).last()
            merged["sampled"] = both[both["label"].notna()].groupby("row")["sampled"].any()
            self._keep(self._marked(pd.concat([lines[~is_replaced], merged.loc[new["row"]].reset_index()])))

    def withdraw(self, row: int) -> None:
        with self.locked():
            lines = self._lines()
            is_own, has_notes = lines["row"] == row, lines.iloc[:, len(COLUMNS) :].notna().any(axis=1)
            self._keep(lines.assign(label=lines["label"].mask(is_own))[~is_own | has_notes])

    def write(self, path: Path) -> None:
        """Unless there is no line."""
        if len(lines := self._lines()):
            _write(lines, path)

    def _keep(self, lines: pd.DataFrame) -> None:
        lines = _tidy(lines)
        if self.folder:
            _write(lines, self.path)
        self._known = self._contents() if self.folder else b"", lines

    def _contents(self) -> bytes:
        try:
            return self.path.read_bytes().strip()
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise InputError(f"{self.path} cannot be read ({error.strerror}); check the file.") from error

    def _lines(self) -> pd.DataFrame:
        known, lines = self._known
        while self.folder and (contents := self._contents()) != known:  # again if the file was replaced meanwhile
            self._known = known, lines = contents, self._placed(_read(self.path)) if contents else lines[:0]
        return lines

    def _placed(self, lines: pd.DataFrame) -> pd.DataFrame:
        """With the number, the id and the key that each line's row has now."""
        identities, earlier, old = self.identities, self._earlier, lines["row"]
        if earlier and not self._is_other_data:
            lines = lines.assign(id=lines["id"].where(lines["id"].notna(), earlier.references(old)["id"]))
        rows, is_bare = identities.find(lines), lines["id"].isna() & lines["key"].isna()
        is_removed = np.zeros(len(lines), bool)
        if earlier:
            is_removed = earlier.knows(lines["id"]) & ~identities.knows(lines["id"])
            rows[is_bare | (is_removed & identities.has_lasting_ids)] = NO_ROW
        if identities.hashes is None:  # without keys, nothing shows that a row has come back
            rows[(old == NO_ROW) & lines["key"].notna() | bool(earlier)] = NO_ROW
        is_answer, is_lost = lines["label"].notna(), (rows == NO_ROW) & (old != NO_ROW)
        is_nameless = is_bare & (old == NO_ROW) & pd.isna(lines.get("earlier_row"))
        if (is_refused := is_answer & (is_lost | is_nameless) & ~is_removed).any() and not self._is_other_data:
            is_unkeyed = earlier and is_bare[is_refused].any()
            raise without_keys(self.path) if is_unkeyed else not_found(lines[is_refused], identities)
        if count := int((is_lost & is_answer).sum()):
            warn(f"The data has no row for {counted(count, 'answer')} in {self.path}; they are kept there, unused.")
        if (is_lost & is_bare).any():
            lines = lines.assign(earlier_row=old.astype(str).where(is_lost & is_bare, lines.get("earlier_row")))
        self.is_renumbered, now = bool(earlier or (rows != old).any()), identities.references(rows)
        named = {name: now[name].where(now[name].notna(), lines[name]) for name in ("id", "key")}
        return _tidy(lines.assign(row=rows, **named))

    def _marked(self, lines: pd.DataFrame) -> pd.DataFrame:
        return lines if lines["sampled"].nunique() < 2 else mark_reached(self._drawn, lines)


def without_keys(path: Path) -> InputError:
    return InputError(
        f"The data has changed, and the checks without a key or an id in {path} cannot be matched to it; "
        "pass the data that they were made for with --data."
    )


def _read(path: Path) -> pd.DataFrame:
    with encoding_flag(None):
        frame = read_table(path, expected=COLUMNS).frame
    own = columns_by_key(frame)
    notes = frame.drop(columns=[own[name] for name in COLUMNS if name in own]).astype(object)
    lines = answers_in(frame, path, Schema({}))[list(COLUMNS)]
    return pd.concat([lines, notes.map(lambda cell: unescape(cell) or None)], axis=1)


def _write(lines: pd.DataFrame, path: Path) -> None:
    numbered = lines.assign(row=lines["row"].astype(object).mask(lines["row"] == NO_ROW))
    write_table(numbered if lines["id"].notna().any() else numbered.drop(columns="id"), path)


def _tidy(lines: pd.DataFrame) -> pd.DataFrame:
    """With None for an empty cell."""
    return lines.astype(object).where(lines.notna(), None).astype(COLUMNS).reset_index(drop=True)
