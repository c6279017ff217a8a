"""One reviewer's work on a RUN: taking answers in, handing rows out, and saving what was learned."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from steadfit.data.annotations import Checks
from steadfit.data.cells import cell_text
from steadfit.data.checks import located, signed
from steadfit.report.row_views import Viewer
from steadfit.review.asking import Held, next_rows
from steadfit.review.class_answers import class_choices, parsed
from steadfit.review.learned import save_learned
from steadfit.review.learning_thread import LearningThread
from steadfit.review.loop import Loop, ReviewState
from steadfit.review.opening import open_run
from steadfit.review.progress import Progress
from steadfit.review.refit import Refit
from steadfit.review.unlearned import note_unlearned
from steadfit.run.checked import Answers, Line
from steadfit.run.holds import Hold, read_holds, write_hold
from steadfit.run.skipped import read_skips, write_skips
from steadfit.run.storage import UNLEARNED, claimed, stored


class Review:
    """Of a RUN; or of a fit in memory, `opened` with its answers in the folder `run`, which a `listener` follows.

    All that reviewers share is in that folder, so each can have a process of their own.
    """

    def __init__(
        self,
        run: Path,
        data: Path | None = None,
        encoding: str | None = None,
        *,
        reviewer: str = "",
        opened: tuple[Loop, Answers] | None = None,
        listener: Callable[[ReviewState], None] | None = None,
    ) -> None:
        self.run, self.source, self.reviewer, self._listener = run, (data, encoding), reviewer, listener
        self.refit = None if opened else Refit(run, data, encoding)
        self._version = self._stored_version()
        self._begin(*opened or open_run(run, data, encoding))

    def _begin(self, loop: Loop, answers: Answers) -> None:
        self._first_checks, self.opened_version = answers.checks(loop.classes), self._version
        self.loop, self.answers, self.learning = loop, answers, LearningThread(loop, self._first_checks, self._listener)
        self.names, self.viewer = list(map(cell_text, loop.classes.tolist())), Viewer(loop.examples, loop.audit.table)

    def _stored_version(self) -> tuple[int, int] | None:
        try:
            status = stored(self.run, "run.json").stat()
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size

    def refresh(self) -> None:
        """Takes up a refit, wherever it was started."""
        if self.refit and (version := self._stored_version()) not in (None, self._version):
            opened, self._version = open_run(self.run, *self.source), version
            self._begin(*opened)

    def checks(self) -> Checks:
        self.learning.follow(checks := self.answers.checks(self.loop.classes))
        return checks

    def caught_up(self) -> ReviewState:
        self.checks()
        return self.learning.caught_up()

    def progress(self) -> Progress:
        return self.learning.progress.of_team(self.answers)

    def choices(self) -> list[str]:
        return class_choices(self.loop.spelling, self.answers.table())

    def add(self, answers: pd.DataFrame, file: Path | None = None, new_classes: Iterable[str] = ()) -> None:
        """Those of a `file` have yet to be matched to the rows."""
        answers = signed(answers, self.reviewer)
        answers = located(answers, self.loop.identities) if file else answers
        answers = parsed(
            answers,
            self.loop.spelling,
            self.choices(),
            new_classes,
            f"add the {self.loop.spelling.noun[0]} with --new-class {{}}",
        )
        if len(answers):
            self._note_change()
            self.answers.add(answers, file)

    def withdraw(self, *lines: Line) -> None:
        self._note_change()
        self.answers.withdraw(*lines)

    def _note_change(self) -> None:
        if self.refit:
            note_unlearned(self.run, self.source)

    def skipped(self) -> np.ndarray:
        return read_skips(self.run, self.loop.identities)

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

    def held(self, but: str | None) -> list[Held]:
        """Returns the rows that are out in other tabs and sheets."""
        return [Held(hold.reviewer, hold.rows) for holder, hold in read_holds(self.run).items() if holder != but]

    def hold(
        self, holder: str, positions: np.ndarray, seconds: float, view: object = None, is_draw: bool = False
    ) -> None:
        rows = self.loop.examples.rows[positions].tolist()
        with self.answers.locked():
            write_hold(self.run, holder, Hold(self.reviewer, rows, time.time() + seconds, view, is_draw))

    def next_rows(self, count: int, random: int, held: list[Held]) -> pd.Series:
        """Returns, by position, whether each is drawn at random."""
        loop, ranked = self.loop, self.learning.snapshot.ranked
        if count > 1:
            ranked = loop.ranked(self.learning.snapshot.state, count)
        skipped = loop.examples.rows[self.skipped()].tolist()
        return next_rows(
            loop, self.answers, ranked, count, reviewer=self.reviewer, random=random, held=held, skipped=skipped
        )

    def save(self) -> bool:
        """Puts what the answers have taught into the RUN's model, label list and report, unless it is there."""
        self.refresh()
        state, first, note = self.caught_up(), self.loop.audit, self.run / UNLEARNED
        is_known = (state.audit.checked, state.audit.confirmed) == (first.checked, first.confirmed)
        is_known &= not first.table["flagged"].to_numpy()[state.checks.dropped].any()
        if is_known and state.checks.is_same(self._first_checks) and not note.exists():
            return False
        with claimed(self.run):
            self.refresh()
            save_learned(self.run, self.loop, state := self.caught_up())
            self._version = self._stored_version()
            with self.answers.locked():
                if state.checks.is_same(self.answers.checks(self.loop.classes)):
                    note.unlink(missing_ok=True)
        return True
