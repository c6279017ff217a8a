"""Learning in the background, so that the next row never waits for it."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from steadfit.data.annotations import Checks
from steadfit.review.loop import Loop, Standing, suspects_of
from steadfit.review.progress import Progress, progress_of
from steadfit.run.queue import Ranked

AHEAD = 20  # rows that are picked with care
PATIENCE = 0.04  # seconds; learning that takes less is waited for
HEAD_START = 0.1  # seconds, for the reply that slower learning would compete with


@dataclass(frozen=True)
class Study:
    standing: Standing
    ranked: Ranked
    suspects: np.ndarray


class Follower:
    """`study` and `progress` are the latest that are ready. Answers that come meanwhile are learned together."""

    def __init__(self, loop: Loop, checks: Checks, listener: Callable[[Standing], None] | None = None) -> None:
        self._loop, self._listener, self._wanted = loop, listener, checks
        self._changed, self._seconds, self.is_busy = threading.Condition(), 0.0, False
        self.study = self._studied(checks)
        self.progress: Progress = progress_of(loop, self.study.standing)

    def follow(self, checks: Checks) -> None:
        with self._changed:
            if checks.is_same(self._wanted):
                return
            self._wanted = checks
            if not self.is_busy:
                self.is_busy = True
                threading.Thread(target=self._catch_up).start()
            if self._seconds < PATIENCE:
                self._changed.wait_for(lambda: self.study.standing.checks is checks, PATIENCE)

    def wait(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self.is_busy)

    def _studied(self, checks: Checks) -> Study:
        started, standing = time.perf_counter(), self._loop.standing(checks)
        study = Study(standing, self._loop.ranked(standing, AHEAD), suspects_of(standing.audit.table))
        self._seconds = time.perf_counter() - started
        return study

    def _catch_up(self) -> None:
        if self._seconds >= PATIENCE:
            time.sleep(HEAD_START)
        while True:
            checks, has_failed = self._wanted, True
            try:
                study = self._studied(checks)
                with self._changed:
                    self.study = study
                    self._changed.notify_all()
                if self._listener and self._wanted is checks:
                    self._listener(study.standing)
                if self._wanted is checks:
                    self.progress = progress_of(self._loop, study.standing)
                has_failed = False
            finally:
                with self._changed:
                    is_busy = self.is_busy = self._wanted is not checks and not has_failed
                    self._changed.notify_all()
            if not is_busy:
                return
