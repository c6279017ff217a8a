"""Learning in the background, so that the next row never waits for it."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from steadfit.data.annotations import Checks
from steadfit.progress import log
from steadfit.review.loop import Loop, ReviewState, suspects_of
from steadfit.review.progress import Progress, progress_of
from steadfit.run.queue import Ranked

AHEAD = 20  # rows that are picked with care
PATIENCE = 0.04  # seconds; learning that takes less is waited for
HEAD_START = 0.1  # seconds, for the reply that slower learning would compete with


@dataclass(frozen=True)
class Snapshot:
    state: ReviewState
    ranked: Ranked
    suspects: np.ndarray


class LearningThread:
    """`snapshot` and `progress` are the latest that are ready. Answers that come meanwhile are learned together."""

    def __init__(self, loop: Loop, checks: Checks, listener: Callable[[ReviewState], None] | None = None) -> None:
        self._loop, self._listener, self._wanted = loop, listener, checks
        self._changed, self._seconds, self.is_busy = threading.Condition(), 0.0, False
        self._has_failed = False
        self.snapshot = self._snapshot_of(checks)
        self.progress: Progress = progress_of(loop, self.snapshot.state)

    def follow(self, checks: Checks) -> None:
        with self._changed:
            if checks.is_same(self._wanted):
                return
            self._wanted = checks
            if not self.is_busy:
                self.is_busy = True
                threading.Thread(target=self._catch_up).start()
            if self._seconds < PATIENCE:
                self._changed.wait_for(lambda: self.snapshot.state.checks is checks, PATIENCE)

    def caught_up(self) -> ReviewState:
        """What the thread failed to learn is learned here, so that an error reaches the caller."""
        with self._changed:
            self._changed.wait_for(lambda: not self.is_busy)
            if self._has_failed:
                self._learn(self._wanted)
            return self.snapshot.state

    def _snapshot_of(self, checks: Checks) -> Snapshot:
        started, state = time.perf_counter(), self._loop.state(checks)
        snapshot = Snapshot(state, self._loop.ranked(state, AHEAD), suspects_of(state.audit.table))
        self._seconds = time.perf_counter() - started
        return snapshot

    def _learn(self, checks: Checks) -> None:
        self._has_failed = True
        snapshot = self._snapshot_of(checks)
        with self._changed:
            self.snapshot = snapshot
            self._changed.notify_all()
        if self._listener and self._wanted is checks:
            self._listener(snapshot.state)
        if self._wanted is checks:
            self.progress = progress_of(self._loop, snapshot.state)
        self._has_failed = False

    def _catch_up(self) -> None:
        if self._seconds >= PATIENCE:
            time.sleep(HEAD_START)
        while True:
            try:
                self._learn(checks := self._wanted)
            except Exception as error:
                log.warning(f"The latest answers are saved, and will be learned later: {error!r}")
            with self._changed:
                self.is_busy = self._wanted is not checks
                self._changed.notify_all()
                if not self.is_busy:
                    return
