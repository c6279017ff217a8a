"""Learning in the background, so that the next row never waits for it."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from steadfit.data.annotations import Checks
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
        self._thread, self._seconds = ThreadPoolExecutor(1), 0.0
        self._task: Future[None] | None = None
        self.snapshot = self._snapshot_of(checks)
        self.progress: Progress = progress_of(loop, self.snapshot.state)

    @property
    def is_busy(self) -> bool:
        return self._task is not None and not self._task.done()

    def follow(self, checks: Checks) -> None:
        if not checks.is_same(self._wanted):
            self._wanted, is_quick, shown = checks, self._seconds < PATIENCE, threading.Event()
            self._task = self._thread.submit(self._learn, checks, shown, 0 if is_quick else HEAD_START)
            shown.wait(PATIENCE * is_quick)

    def caught_up(self) -> ReviewState:
        """What the thread failed to learn is learned here, so that an error that persists reaches the caller."""
        if self._task and self._task.exception():
            self._learn(self._wanted, threading.Event(), 0)
            self._task = None
        return self.snapshot.state

    def _snapshot_of(self, checks: Checks) -> Snapshot:
        started, state = time.perf_counter(), self._loop.state(checks)
        snapshot = Snapshot(state, self._loop.ranked(state, AHEAD), suspects_of(state.audit.table))
        self._seconds = time.perf_counter() - started
        return snapshot

    def _learn(self, checks: Checks, shown: threading.Event, delay: float) -> None:
        if checks is self._wanted:
            time.sleep(delay)
            self.snapshot = self._snapshot_of(checks)
            shown.set()
        if checks is self._wanted and self._listener:
            self._listener(self.snapshot.state)
        if checks is self._wanted:
            self.progress = progress_of(self._loop, self.snapshot.state)
