"""Messages and progress bars on stderr. Both are silent unless the `steadfit` logger shows INFO."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from steadfit.terminal import printable, printable_output

SECONDS_BETWEEN_LINES = 30


def _make_printable(record: logging.LogRecord) -> bool:
    record.msg, record.args = printable(record.getMessage()), ()
    return True


log = logging.getLogger("steadfit")
log.addFilter(_make_printable)


@contextmanager
def narrated(enabled: bool = True) -> Iterator[None]:
    if not enabled or log.handlers:
        yield
        return
    handler, level, propagate = logging.StreamHandler(sys.stderr), log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate


@contextmanager
def silenced() -> Iterator[None]:
    """Holds back the messages and bars of work that is only a means to an end."""
    level = log.level
    log.setLevel(logging.WARNING)
    try:
        yield
    finally:
        log.setLevel(level)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


@contextmanager
def progress_bar(
    title: str, total: float, done: int = 0, may_stop_early: bool = False
) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the amount done so far. A log file gets an occasional line instead of a bar.

    The time that is left comes from the steps after the first, which may have compiled kernels or loaded a model.
    """
    terminal = getattr(sys.stderr, "unfiltered", sys.stderr)  # a bar needs its own control characters
    if not log.isEnabledFor(logging.INFO):
        yield lambda _: None
    elif terminal.isatty():
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        # While it shows, the bar takes over stdout and stderr.
        with Progress(console=Console(file=terminal), transient=True, refresh_per_second=4) as bar, printable_output():
            task = bar.add_task(escape(printable(title)), total=total, completed=done)
            yield lambda now_done: bar.update(task, completed=now_done)
    else:
        yield _Lines(title, total, "at most " * may_stop_early).report


@dataclass
class _Lines:
    title: str
    total: float
    bound: str
    # When the present stretch of steps began, and how much was done by then
    since: tuple[float, float] | None = None

    def report(self, done: float) -> None:
        now = time.monotonic()
        began, before = self.since = self.since or (now, done)
        if now - began > SECONDS_BETWEEN_LINES and before < done < self.total:
            self.since, left = (now, done), (now - began) * (self.total - done) / (done - before)
            log.info(f"{self.title}: {done / self.total:.0%}, {self.bound}{duration(left)} left")
