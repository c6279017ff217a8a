"""What the review page shows and changes: answers, skips, and which tab has which row."""

import hashlib
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from steadfit.data.annotations import Checks
from steadfit.data.cells import cell_text
from steadfit.data.checks import located, refuse_new_classes
from steadfit.errors import InputError
from steadfit.report.row_views import Size, Viewer, clipped
from steadfit.review.learned import save_learned
from steadfit.review.learning_thread import LearningThread
from steadfit.review.loop import Loop, ReviewState
from steadfit.review.opening import open_run
from steadfit.review.refit import Refit
from steadfit.review.unlearned import note_unlearned
from steadfit.run.checked import Answers
from steadfit.run.skipped import read_skips, write_skips
from steadfit.run.storage import UNLEARNED, claimed, stored

FULL = Size(side=768, texts=20, characters=20_000, cells=100_000)
WIDEST_LISTED, CELLS_OF_VECTORS = 256, 8  # the entries of a wider vector mean nothing to a person
HOLD_SECONDS = 90  # for which a silent tab's row is kept from the others; one in the background calls each minute


@dataclass(frozen=True)
class Answer:
    row: int
    label: str
    key: str
    sampled: bool


@dataclass(frozen=True)
class View:
    """What a tab says of itself."""

    tab: str | None = None
    only: int | None = None  # the class that it is filtered by


@dataclass
class Hold:
    """The open row that a tab shows."""

    position: int
    is_draw: bool
    only: int | None
    heard: float


class Clash(InputError):
    """The row has had another answer since the tab showed it."""


class Review:
    """Of a RUN; or of a fit in memory, `opened` with its answers in the folder `run`, which a `listener` follows."""

    def __init__(
        self,
        run: Path,
        data: Path | None = None,
        encoding: str | None = None,
        *,
        opened: tuple[Loop, Answers] | None = None,
        listener: Callable[[ReviewState], None] | None = None,
    ) -> None:
        self.run, self._source, self._listener = run, (data, encoding), listener
        self.refit = None if opened else Refit(run, data, encoding)
        self._version = self._stored_version()
        self._begin(*opened or open_run(run, data, encoding))

    def _begin(self, loop: Loop, answers: Answers) -> None:
        self._first_checks = answers.checks(loop.classes)
        self.loop, self.answers, self.learning = loop, answers, LearningThread(loop, self._first_checks, self._listener)
        self.names, self.viewer = list(map(cell_text, loop.classes.tolist())), Viewer(loop.examples, loop.audit.table)
        self.identity = hashlib.sha256(ascii([self.run.resolve(), self.names]).encode()).hexdigest()[:16]
        self._held: dict[str, Hold] = {}

    def _stored_version(self) -> tuple[int, int] | None:
        try:
            status = stored(self.run, "run.json").stat()
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size

    def refresh(self) -> None:
        """Takes up a refit, wherever it was started."""
        if self.refit and (version := self._stored_version()) not in (None, self._version):
            held, rows = self._held, len(self.loop.given)
            self._begin(*open_run(self.run, *self._source))
            self._version, self._held = version, held if rows == len(self.loop.given) else {}

    def checks(self) -> Checks:
        self.learning.follow(checks := self.answers.checks(self.loop.classes))
        return checks

    def skipped(self) -> np.ndarray:
        return read_skips(self.run, self.loop.identities)

    def state(self, view: View, position: int | None = None, is_draw: bool = False) -> dict[str, Any]:
        """What the page shows: the tally, and the next row or that at `position`."""
        checks, skipped = self.checks(), self.skipped()
        if position is None:
            position, is_draw = self._next(view, checks, skipped)
        if view.tab and position is not None and position not in checks.positions:
            self._held[view.tab] = Hold(position, is_draw, view.only, time.monotonic())
        item = None if position is None else self._item(position, is_draw, checks)
        return {"item": item} | self.tally(checks)

    def tally(self, checks: Checks) -> dict[str, Any]:
        is_suspect = self.learning.snapshot.state.audit.table["flagged"].to_numpy().copy()
        skipped = self.skipped()
        is_suspect[checks.positions] = is_suspect[skipped] = False
        return {
            "checked": len(checks),
            "changed": int((checks.labels != self.loop.given[checks.positions]).sum()),
            "put_aside": len(np.setdiff1d(skipped, checks.positions)),
            "suspects": np.bincount(self.loop.given[is_suspect], minlength=len(self.names)).tolist(),
        }

    def overview(self, view: View, most: int) -> dict[str, Any]:
        """What the checks have gained, and the latest answers."""
        if view.tab in self._held:
            self._held[view.tab].heard = time.monotonic()
        checks, is_learning = self.checks(), self.learning.is_busy
        progress, texts = self.learning.progress, self.loop.examples.of_kind("text")
        answers, labels = [], self.answers.labels()
        for position in checks.positions[::-1][:most]:
            row, about = int(self.loop.examples.rows[position]), self.loop.examples.ids[position]
            about = texts[0].values[position] if texts else "" if about == str(row) else about
            answers.append(
                {"row": row, "given": self._given(position), "label": labels.get(row), "about": clipped(about)}
            )
        return self.tally(checks) | {
            "learning": is_learning,
            "goal": progress.goal,
            "figures": progress.figures,
            "advice": progress.advice,
            "answers": answers,
            "refit": self.refit and {"running": self.refit.is_running, "message": self.refit.message},
            "version": str(self._version),
        }

    def beside(self, row: int | None, step: int) -> int | None:
        """The position of the row that was answered `step` after this one. After the last answer comes the queue."""
        positions = self.checks().positions
        found = np.flatnonzero(self.loop.examples.rows[positions] == row)
        if not step:
            return None if row is None else self.position(row)
        place = max(0, (found[0] if len(found) else len(positions)) + step)
        return int(positions[place]) if place < len(positions) else None

    def record(self, answer: Answer, seen: Collection[str | None] = ()) -> str | None:
        """Returns the row's earlier answer. If `seen` holds the one that the tab knew of, any other is a clash."""
        self.position(answer.row, answer.key)
        if answer.label not in self.names:
            raise InputError(f"There is no class {answer.label!r} in {self.run}; reload the page.")
        with self.answers.locked():
            previous = self.answers.labels().get(answer.row)
            if seen and previous not in (None, answer.label, *seen):
                raise Clash(
                    f"Not saved: row {answer.row} has been answered elsewhere, with {previous}. "
                    "Answer again to replace that, or go on."
                )
            self.add(self._line(answer))
        return previous

    def take_back(self, answer: Answer, previous: str | None) -> bool:
        """Unless the row has had another answer since, which stays."""
        self.position(answer.row, answer.key)
        with self.answers.locked():
            if self.answers.labels().get(answer.row) != answer.label:
                return False
            if previous is None:
                self._note_change()
                self.answers.withdraw(answer.row)
            else:
                self.add(self._line(replace(answer, label=previous)))
        return True

    def skip(self, position: int) -> None:
        with self.answers.locked():
            write_skips(self.run, self.loop.identities, np.union1d(self.skipped(), [position]))

    def unskip(self, position: int | None) -> None:
        """One row, or all."""
        with self.answers.locked():
            skipped = self.skipped()
            write_skips(
                self.run, self.loop.identities, skipped[:0] if position is None else skipped[skipped != position]
            )

    def _line(self, answer: Answer) -> pd.DataFrame:
        return self.loop.identities.references([answer.row]).assign(label=answer.label, sampled=answer.sampled)

    def add(self, answers: pd.DataFrame, file: Path | None = None) -> None:
        """Those of a `file` have yet to be matched to the rows and the classes."""
        if file:
            refuse_new_classes(answers := located(answers, self.loop.identities), self.loop.classes)
        if len(answers):
            self._note_change()
            self.answers.add(answers, file)

    def _note_change(self) -> None:
        if self.refit:
            note_unlearned(self.run, self._source)

    def caught_up(self) -> ReviewState:
        self.checks()
        return self.learning.caught_up()

    def save(self) -> bool:
        """Puts what the answers have taught into the RUN's model, label list and report, unless it is there."""
        self.refresh()
        state, first, note = self.caught_up(), self.loop.audit, self.run / UNLEARNED
        is_known = (state.audit.checked, state.audit.confirmed) == (first.checked, first.confirmed)
        if is_known and state.checks.is_same(self._first_checks) and not note.exists():
            return False
        with claimed(self.run):
            self.refresh()
            save_learned(self.run, self.loop, state := self.caught_up())
            with self.answers.locked():
                if state.checks.is_same(self.answers.checks(self.loop.classes)):
                    note.unlink(missing_ok=True)
        return True

    def position(self, row: int, key: str | None = None) -> int:
        positions = np.flatnonzero(self.loop.examples.rows == row)
        if not len(positions) or key not in (None, self.loop.identities.keys[positions[0]]):
            raise InputError(f"Row {row} on this page is not one of {self.run}; reload the page.")
        return int(positions[0])

    def _next(self, view: View, checks: Checks, skipped: np.ndarray) -> tuple[int | None, bool]:
        """And whether it is drawn at random, which within one class none is."""
        snapshot, since = self.learning.snapshot, time.monotonic() - HOLD_SECONDS
        is_open = np.ones(len(self.loop.given), bool)
        is_open[checks.positions] = is_open[skipped] = False
        is_free = is_open.copy()
        is_free[[hold.position for tab, hold in self._held.items() if tab != view.tab and hold.heard > since]] = False
        if (own := self._held.get(view.tab or "")) and own.only == view.only and is_open[own.position]:
            return own.position, own.is_draw
        for among in (is_free, is_open):  # the last rows go to whoever asks
            if view.only is None:
                positions, is_draw = self.loop.queue.next(among, 1, snapshot.ranked)
            else:
                positions = snapshot.suspects[(among & (self.loop.given == view.only))[snapshot.suspects]]
                is_draw = np.zeros(1, bool)
            if len(positions):
                return int(positions[0]), bool(is_draw[0])
        return None, False

    def _given(self, position: int) -> str | None:
        return self.names[given] if (given := self.loop.given[position]) >= 0 else None

    def _item(self, position: int, is_draw: bool, checks: Checks) -> dict[str, Any]:
        examples, viewer = self.loop.examples, self.viewer
        state = self.learning.snapshot.state
        table = viewer.table = state.audit.table
        is_opaque = not examples.of_kind("number", "date", "category") and not 0 < len(viewer.entries) <= WIDEST_LISTED
        look = viewer.look(position, replace(FULL, cells=CELLS_OF_VECTORS) if is_opaque else FULL)
        is_answered = checks.positions == position
        return vars(look) | {
            "cells": list(map(vars, look.cells)),
            "key": self.loop.identities.keys[position],
            "sampled": is_draw or bool(checks.sampled[is_answered].any()),
            "given": self._given(position),
            "suggested": cell_text(table["suggested"].iloc[position]) if state.can_suggest else None,
            "flagged": bool(table["flagged"].iloc[position]),
            "answer": self.answers.labels().get(look.row),
            "is_missing": viewer.picture is not None and look.picture is None,
        }
