"""The answers to a fit's rows, in memory or in checked.csv."""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
from filelock import FileLock

from steadfit.data.annotations import Checks
from steadfit.data.cells import name_key
from steadfit.data.checks import COLUMNS, LINE, are_drops, completed, may_be_gone, not_found
from steadfit.data.examples import Schema
from steadfit.data.identity import NO_ROW, Identities
from steadfit.data.labels import match_labels, spelling_key
from steadfit.data.mended import with_given, with_spent
from steadfit.data.reviewers import differ, disagreements, standing
from steadfit.errors import InputError, warn
from steadfit.io.answers import answers_in, columns_by_key
from steadfit.io.spellings import Spelling
from steadfit.io.table_files import read_table
from steadfit.io.text_files import encoding_flag
from steadfit.io.write import unescape, write_table
from steadfit.run.queue import mark_reached, random_order
from steadfit.run.storage import CHECKED, stored
from steadfit.wording import counted

LOCK_SECONDS = 30

T = TypeVar("T")
Line = tuple[int, str, int]  # a row, a reviewer and a round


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
        self.spelling, self.given = Spelling(), np.zeros(0, object)  # by which two answers are one, or confirm a label
        self.originals: pd.Series | None = None  # as `exact_copies` gives them, once a fit has found them
        self.is_renumbered = False  # whether the lines, as last read, differ from the file in their rows or marks
        self.labels_then = self.labels_now = pd.Series(dtype=object)  # by row: those of the RUN, and of the data
        self._drawn = labelled[random_order(labelled)]
        self._lock = folder and FileLock(folder / ".checked.lock", timeout=LOCK_SECONDS)
        self._known = b"", _tidy(pd.DataFrame(columns=list(COLUMNS)))  # the file's bytes, and its lines
        self._derived: tuple[pd.DataFrame, dict[object, Any]] = self._known[1], {}

    @property
    def classes(self) -> np.ndarray:
        return self.spelling.classes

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
        """A line for each answered row and reviewer, in the order in which they were first answered."""

        def answered() -> pd.DataFrame:
            lines = self._lines()
            lines = self.spelling.spelled(lines[lines["label"].notna() & (lines["row"] != NO_ROW)][list(COLUMNS)])
            lines = lines.assign(sampled=lines["row"].isin(lines["row"][lines["sampled"]]))
            return self._marked(lines.drop_duplicates(LINE, keep="last")).reset_index(drop=True)

        return self._once("table", answered).copy()

    def said(self) -> dict[Line, str]:
        table = self.table()
        return dict(zip(lines_of(table), table["label"].tolist(), strict=True))

    def standing(self) -> pd.DataFrame:
        """A line for each row that is not in conflict."""
        return self._once("standing", lambda: standing(self.table(), self.classes)).copy()

    def labels(self) -> dict[int, str]:
        """By row, the answers that stand."""
        lines = self.standing()
        return dict(zip(lines["row"].tolist(), lines["label"], strict=True))

    def checks(self, classes: np.ndarray) -> Checks:
        checks = replace(self.spelling, classes=classes).checks
        return self._once("checks", lambda: checks(self.standing(), self.identities, self.given), *classes.tolist())

    def disputed(self) -> np.ndarray:
        """The rows on which the reviewers disagree, and which nobody has settled."""
        return self._once("disputed", lambda: np.setdiff1d(self.table()["row"], self.standing()["row"]))

    def conflicts(self) -> pd.DataFrame:
        """A line for each of those, with its answers."""
        table = self.table()
        found = self._once("conflicts", lambda: disagreements(table[table["row"].isin(self.disputed())], self.classes))
        return found.drop(columns="settled")

    def _once(self, name: str, make: Callable[[], T], *key: object) -> T:
        """What follows from the lines is worked out once for each version of them, as the page asks many times."""
        if (lines := self._lines()) is not self._derived[0]:
            self._derived = lines, {}
        derived, key = self._derived[1], (name, *key)
        if key not in derived:
            derived[key] = make()
        return derived[key]

    def holds(self, lines: pd.DataFrame) -> bool:
        """Whether it has these located answers. One without a reviewer may have been given a name since."""
        table, lines = self.table(), self._spelled(lines)
        numbers = match_labels(np.concatenate([table["label"], lines["label"]], dtype=object), self.classes)[0]
        said = list(zip(table["row"], table["reviewer"], numbers[: len(table)], strict=True))
        wanted = zip(lines["row"], lines["reviewer"], numbers[len(table) :], strict=True)
        return set(wanted) <= {*said, *((row, "", label) for row, _, label in said)}

    def add(self, new: pd.DataFrame, source: object = None) -> None:
        """Located answers replace their own reviewers' earlier ones. Of a `source`, the user is told what differs."""
        if not len(new := self._spelled(new)):
            return
        with self.locked():
            before, lines = self.said() if source else {}, self._lines()
            is_answer = lines["label"].notna()
            new = new.assign(sampled=new["sampled"] | new["row"].isin(lines["row"][is_answer & lines["sampled"]]))
            # A new answer takes the old one's place, and inherits what it leaves empty, such as a note.
            new = new.assign(before_mending=new["before_mending"] | new["row"].isin(_spent_rows(lines)))
            lines, end = lines.assign(place=lines.index), len(lines)
            lines = lines[~(lines["from_copy"] & lines["row"].isin(new["row"][~new["from_copy"]]))]
            is_replaced = _among(lines, lines_of(new))
            merged = new.assign(place=end + np.arange(len(new)))
            if is_replaced.any():
                both = pd.concat([lines[is_replaced], merged]).groupby(LINE)
                merged = both.last().assign(place=both["place"].min()).reset_index()
            ordered = pd.concat([lines[~is_replaced], merged]).sort_values("place", kind="stable")
            lines = self._with_copies(ordered.drop(columns="place"))
            self._keep(self._marked(with_spent(lines, self.labels_now, self.spelling.answer)))
            if source:
                self._tell(new, before, source)

    def _spelled(self, lines: pd.DataFrame) -> pd.DataFrame:
        return self.spelling.unrounded(self.spelling.spelled(completed(lines)), self.labels_now)

    def withdraw(self, *withdrawn: Line) -> None:
        with self.locked():
            lines = self._lines()
            is_own = _among(lines, withdrawn)
            has_notes = lines.iloc[:, len(COLUMNS) :].notna().any(axis=1)
            self._keep(self._with_copies(lines.assign(label=lines["label"].mask(is_own))[~is_own | has_notes]))

    def _tell(self, new: pd.DataFrame, before: dict[Line, str], source: object) -> None:
        changed = [
            f"row {line[0]}: {before[line]!r}, now {label!r}"
            for line, label in zip(lines_of(new), new["label"], strict=True)
            if spelling_key(before.get(line, label)) != spelling_key(label)
        ]
        if changed:
            warn(
                f"{source} conflicts with {counted(len(changed), 'earlier answer')} ({'; '.join(changed[:5])}). "
                "The new ones stand; answer a row again to change that."
            )
        self.warn_of_conflicts(new, "settle them with steadfit review --conflicts")

    def warn_of_conflicts(self, new: pd.DataFrame, remedy: str) -> None:
        """Of those answers that were just added and do not stand."""
        labels = self.labels()
        is_unused = [
            spelling_key(labels.get(row)) != spelling_key(label)
            for row, label in zip(new["row"], new["label"], strict=True)
        ]
        found = disagreements(self.table(), self.classes)
        if len(found := found[found["row"].isin(new["row"][is_unused])]):
            shown = ", ".join(f"row {each.row} ({each.answers})" for each in found[:5].itertuples())
            warn(
                f"The reviewers disagree on {counted(len(found), 'row')}: {shown}. All answers are kept, "
                f"but only one that settles its row counts; {remedy}."
            )

    def _with_copies(self, lines: pd.DataFrame) -> pd.DataFrame:
        """An input's class also goes to its unanswered copies. Dropping does not, since one of them should stay."""
        if (originals := self.originals) is None or not (len(originals) or lines["from_copy"].any()):
            return lines
        own = lines[~lines["from_copy"]]
        if not own["row"].isin(originals.index).any():
            return own
        answered = own[own["label"].notna() & own["row"].isin(originals.index)]
        said = standing(self.spelling.spelled(answered), self.classes)
        said = said[~are_drops(said["label"], self.classes)].assign(original=lambda each: each["row"].map(originals))
        said = said[~differ(said, self.classes, "original")].drop_duplicates("original").set_index("original")
        reached = originals[originals.isin(said.index) & ~originals.index.isin(answered["row"])]
        copies = self.identities.references(reached.index).assign(
            **{name: said[name][reached].to_numpy() for name in ("label", "reviewer")},
            sampled=reached.index.isin(lines["row"][lines["sampled"]]),
            settles=0,
            from_copy=True,
            before_mending=reached.index.isin(_spent_rows(lines)),
        )
        return pd.concat([own, copies]) if len(copies) else own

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
        lines = self.spelling.unrounded(with_given(lines, self.labels_then), self.labels_then)
        if earlier and not self._is_other_data:
            lines = lines.assign(id=lines["id"].where(lines["id"].notna(), earlier.references(old)["id"]))
        rows, is_bare = identities.find(lines), lines["id"].isna() & lines["key"].isna()
        is_removed = np.zeros(len(lines), bool)
        if earlier:
            is_removed = earlier.knows(lines["id"]) & ~identities.knows(lines["id"])
            rows[is_bare | (is_removed & identities.has_lasting_ids)] = NO_ROW
            is_removed |= may_be_gone(lines, identities)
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
        placed = with_spent(lines.assign(row=rows, **named), self.labels_now, self.spelling.answer)
        self.is_renumbered |= not placed["before_mending"].equals(lines["before_mending"])
        return _tidy(placed)

    def _marked(self, lines: pd.DataFrame) -> pd.DataFrame:
        if lines["sampled"].nunique() < 2:
            return lines
        return lines.assign(sampled=mark_reached(self._drawn, lines)["sampled"] & ~lines["before_mending"])


def lines_of(answers: pd.DataFrame) -> list[Line]:
    return list(zip(*(answers[name].tolist() for name in LINE), strict=True))


def _spent_rows(lines: pd.DataFrame) -> pd.Series:
    return lines["row"][lines["before_mending"]]


def _among(lines: pd.DataFrame, wanted: Iterable[Line]) -> np.ndarray:
    return np.fromiter(map(set(wanted).__contains__, lines_of(lines)), bool, len(lines))


def exact_copies(table: pd.DataFrame, hashes: np.ndarray | None, spelling: Spelling) -> pd.Series | None:
    """Returns, by row, the first row with the same inputs, for the audit's duplicates that are exact.

    The audit leaves out what recurs by chance, such as a row of three yes-or-no columns.
    """
    if hashes is None or "duplicate_of" not in table:
        return None
    rows = table["row"].to_numpy()
    groups = [table["duplicate_of"].fillna(table["row"]).to_numpy(np.int64), hashes[: len(rows)]]
    groups += [pd.factorize(table["given"])[0]] * spelling.may_scatter
    firsts = pd.Series(rows, rows).groupby(groups).transform("first")
    return firsts[firsts.duplicated(keep=False)]


def without_keys(path: Path) -> InputError:
    return InputError(
        f"The data has changed, and the checks without a key or an id in {path} cannot be matched to it; "
        "pass the data that they were made for with --data."
    )


def _read(path: Path) -> pd.DataFrame:
    with encoding_flag(None):
        frame = read_table(path, expected=COLUMNS).frame
    own = columns_by_key(frame)
    notes = frame.drop(columns=[own[key] for key in map(name_key, COLUMNS) if key in own]).astype(object)
    lines = answers_in(frame, path, Schema({}))[list(COLUMNS)]
    return pd.concat([lines, notes.map(lambda cell: unescape(cell) or None)], axis=1)


def _write(lines: pd.DataFrame, path: Path) -> None:
    numbered = lines.assign(row=lines["row"].astype(object).mask(lines["row"] == NO_ROW))
    unneeded = [name for name in ("given", "settles", "from_copy", "before_mending") if not any(lines[name])]
    write_table(numbered.drop(columns=unneeded), path)


def _tidy(lines: pd.DataFrame) -> pd.DataFrame:
    """With None for an empty cell."""
    kinds = COLUMNS | {name: object for name in lines if name not in COLUMNS}
    cells = {name: np.where(pd.isna(each := lines[name].to_numpy(object)), np.array(None), each) for name in kinds}
    return pd.DataFrame({name: pd.Series(cells[name], dtype=kind) for name, kind in kinds.items()})
