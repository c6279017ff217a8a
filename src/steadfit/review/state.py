"""Checking a run's rows: what comes next, and what an answer does. The answers live in checked.csv alone."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from steadfit.data.annotations import Checks
from steadfit.data.cells import cell_text
from steadfit.data.checks import match_checks
from steadfit.data.keys import row_keys
from steadfit.errors import InputError
from steadfit.label_model.verified import sampled_noise_rate
from steadfit.report.row_views import Size, Viewer
from steadfit.run.checked import CheckedFile
from steadfit.run.export import class_numbers
from steadfit.run.folder import load_findings
from steadfit.run.queue import Queue
from steadfit.run.source import source_of

FULL = Size(side=768, texts=20, characters=20_000, cells=100)
CELLS_OF_VECTORS = 8


@dataclass(frozen=True)
class Answer:
    row: int
    label: str
    key: str
    sampled: bool


class Review:
    def __init__(self, run: Path, data: Path | None = None, encoding: str | None = None) -> None:
        findings = load_findings(run)
        self.run, self.table, self.classes = run, findings.audit.table, findings.classes
        self.examples, _ = source_of(findings, data, encoding)
        self.keys = row_keys(self.examples)
        self.names = [cell_text(name) for name in self.classes.tolist()]
        self.given, self.suggested = (class_numbers(self.table[name], self.classes) for name in ("given", "suggested"))
        self.better_than_chance = findings.audit.noise_rate is not None
        self.queue, self.viewer = Queue(self.table), Viewer(self.examples, self.table)
        self.file = CheckedFile(run, self.examples.rows[self.queue.draws])

    def checks(self) -> Checks:
        return match_checks(self.file.answers(), self.examples, self.keys, self.classes)[0]

    def upcoming(
        self, checks: Checks, count: int, skipped: Collection[int] = (), only: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Positions, and whether each is drawn at random. Within the class `only`, none is."""
        is_open = ~np.isin(self.examples.rows, list(skipped))
        is_open[checks.positions] = False
        if only is None:
            return self.queue.next(is_open, count)
        positions = self.queue.suspects[(is_open & (self.given == only))[self.queue.suspects]][:count]
        return positions, np.zeros(len(positions), bool)

    def state(
        self, skipped: Collection[int] = (), only: int | None = None, again: Answer | None = None
    ) -> dict[str, Any]:
        """What the page shows: the next row, or the one whose answer was just taken back, and the tally."""
        checks = self.checks()
        positions, is_draw = self.upcoming(checks, 1, skipped, only)
        if again:
            positions, is_draw = np.array([self._position(again)]), np.array([again.sampled])
        given = self.given[checks.positions]
        return {
            "item": self._item(positions[0], bool(is_draw[0])) if len(positions) else None,
            "checked": len(checks),
            "changed": int((checks.labels != given).sum()),
            "sampled": int((checks.sampled & (given >= 0)).sum()),
            "rate": sampled_noise_rate(checks, self.given),
        }

    def record(self, answer: Answer) -> str | None:
        """Returns the row's earlier answer."""
        self._position(answer)
        if answer.label not in self.names:
            raise InputError(f"There is no class {answer.label!r} in {self.run}; reload the page.")
        with self.file.locked():
            previous = self._label_of(answer.row)
            self.file.merge(pd.DataFrame([asdict(answer)]))
        return previous

    def take_back(self, answer: Answer, previous: str | None) -> bool:
        """Unless the row has had another answer since, which stays."""
        self._position(answer)
        with self.file.locked():
            if self._label_of(answer.row) != answer.label:
                return False
            if previous is None:
                self.file.withdraw(answer.row)
            else:
                self.file.merge(pd.DataFrame([asdict(answer) | {"label": previous}]))
        return True

    def _label_of(self, row: int) -> str | None:
        answers = self.file.answers()
        return next(iter(answers["label"][answers["row"] == row]), None)

    def _position(self, answer: Answer) -> int:
        positions = np.flatnonzero(self.examples.rows == answer.row)
        if not len(positions) or self.keys[positions[0]] != answer.key:
            raise InputError(f"Row {answer.row} on this page is not one of {self.run}; reload the page.")
        return int(positions[0])

    def _item(self, position: int, is_draw: bool) -> dict[str, Any]:
        look = asdict(self.viewer.look(position, FULL))
        if not self.examples.of_kind("number", "date", "category"):
            del look["cells"][CELLS_OF_VECTORS:]
        given, suggested = int(self.given[position]), int(self.suggested[position])
        return look | {
            "key": str(self.keys[position]),
            "sampled": is_draw,
            "given": self.names[given] if given >= 0 else None,
            "suggested": self.names[suggested] if self.better_than_chance else None,
        }
