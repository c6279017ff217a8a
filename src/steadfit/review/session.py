"""A fitted classifier's side of the loop: its data, its answers, and the model that follows from them."""

import copy
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from steadfit.data.annotations import Checks
from steadfit.data.batches import Inputs
from steadfit.data.checks import located, reviewer_name, signed
from steadfit.data.examples import Examples
from steadfit.errors import InputError, warn
from steadfit.io.answers import as_answers
from steadfit.learners.estimator import OwnEstimator
from steadfit.pipeline.outcome import Fitted
from steadfit.ranks import Ranks
from steadfit.report.excerpts import Excerpts, excerpts_of
from steadfit.report.page import render
from steadfit.review.asking import Held, next_rows
from steadfit.review.class_answers import class_choices, parsed
from steadfit.review.learned import learned
from steadfit.review.loop import Loop, ReviewState
from steadfit.review.opening import features_of, is_cross_validated
from steadfit.review.unlearned import Source
from steadfit.run.checked import Answers, Line, lines_of
from steadfit.run.folder import earlier_findings, findings_of, save_run
from steadfit.run.source import answers_of, source_of, stored_answers
from steadfit.run.storage import UNLEARNED
from steadfit.wording import counted, listed

if TYPE_CHECKING:
    from steadfit.review.server import Page

FEWEST_TO_DOUBT = 5  # answers, for it to be no chance that they fit the queue only when they are read another way


@dataclass
class Session:
    first: Fitted  # as it was trained or loaded
    answers: Answers
    device: str | None = None
    index: pd.Index | None = None  # the user's own
    # What the fit saw. A model that was loaded reads its `source` when it needs them.
    examples: Examples | None = None
    features: Inputs | None = None
    own: OwnEstimator | None = None
    source: Source = (None, None)
    report: str | None = None  # of a model that was loaded, until it learns
    asked: dict[str, dict[int, bool]] = field(default_factory=dict)  # each reviewer's last queue: row → is a draw
    shared: dict[Path, dict[Line, str]] = field(default_factory=dict)  # the answers as a RUN was last seen to hold them
    changed_at: dict[Line, float] = field(default_factory=dict)  # when each answer was given
    _loop: Loop | None = None
    _state: ReviewState | None = None
    _page: "Page | None" = None
    _turn: threading.RLock = field(default_factory=threading.RLock)  # an open page learns in a thread of its own

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled model is shipped, so it takes along no input, and no hash of one but in the answers' keys."""
        answers = stored_answers(None, findings_of(self.first))
        answers.add(self.answers.table())
        kept = {name: getattr(self, name) for name in ("asked", "changed_at")}
        return type(self), (self.first, answers, self.device, self.index), kept

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        own = {name: copy.deepcopy(getattr(self, name), memo) for name in ("first", "asked", "shared", "changed_at")}
        return replace(self, **own, answers=self.answers.kept_in(None), _page=None)

    @property
    def loop(self) -> Loop:
        if self._loop is None:
            first, examples = self.first, self.training_rows()

            def features() -> Inputs | None:
                if self.features is not None or self.own:
                    return self.features
                return features_of(first.predictor, examples, Ranks.alone(self.device))

            found, hashes = (first.predictor.classes, first.audit, first.beliefs), self.answers.identities.hashes
            self._loop = Loop(examples, *found, features, is_cross_validated(first.predictor), hashes, first.facts)
            if hashes is None:
                given, self.answers = (
                    self.answers.table(),
                    stored_answers(None, findings_of(first), self._loop.identities),
                )
                self.answers.add(located(given, self._loop.identities))
        return self._loop

    @property
    def has_training_rows(self) -> bool:
        return self.examples is not None or self._loop is not None

    def training_rows(self) -> Examples:
        if self.examples is not None:
            return self.examples
        if not (path := self.source[0] or self.first.facts.data.path):
            raise InputError(
                "This needs the training data, which was in memory and is neither saved nor pickled with a model; "
                "fit again, with fit(X, y, checked=model.checked_)."
            )
        try:
            return source_of(findings_of(self.first), *self.source)[0]
        except InputError as error:
            raise InputError(
                f"This needs the training data as it was, at {path}; put it back, "
                "or run steadfit refit RUN --data DATA and load that."
            ) from error

    def checks(self) -> Checks:
        """Without those of a class that only a new fit can add."""
        checks = self.answers.checks(classes := self.first.predictor.classes)
        return checks[checks.labels < max(len(classes), 2)]

    def state(self) -> ReviewState:
        with self._turn:
            loop = self.loop
            checks = self.answers.checks(loop.classes)
            if self._state is None or not checks.is_same(self._state.checks):
                self._state = loop.state(checks)
            return self._state

    def fitted(self) -> Fitted:
        """With all that the answers teach."""
        with self._turn:
            self.report = None
            return learned(self.first, self.loop, self.state(), self.own)

    def queue(self, count: int, random: int, reviewer: str | None) -> pd.DataFrame:
        loop, state, name = self.loop, self.state(), reviewer_name(reviewer)
        held = [Held(other, list(rows)) for other, rows in self.asked.items() if other not in (name, "")]
        ranked = loop.ranked(state, count)
        drawn = next_rows(loop, self.answers, ranked, count, reviewer=name, random=random, held=held)
        positions = drawn.index.to_numpy(np.int64)
        lines = loop.without(state, positions).audit.table.iloc[positions].assign(sampled=drawn.to_numpy())
        self.asked[name] = dict(zip(lines["row"].tolist(), lines["sampled"].tolist(), strict=True))
        return lines.filter(["row", "id", "given", "suggested", "low", "high", "p_suggested", "p_wrong", "sampled"])

    def learn(
        self, given: Any, reviewer: str | None, new_classes: Iterable[Any], adopt: Callable[[Fitted], None]
    ) -> None:
        loop, asked = self.loop, {row: draw for queue in self.asked.values() for row, draw in queue.items()}
        answers = signed(as_answers(by_row(given, self.index, asked), loop.examples.schema), reviewer)
        choices, added = (
            class_choices(loop.spelling, self.answers.table()),
            np.atleast_1d(np.array(new_classes, object)),
        )
        remedy = f"add the {loop.spelling.noun[0]} with new_classes=[{{}}]"
        answers = parsed(located(answers, loop.identities), loop.spelling, choices, added, remedy)
        was_drawn = np.array([asked.get(row, False) for row in answers["row"]], bool)
        with self._turn:
            file = given if isinstance(given, str | Path) else None
            self.answers.add(answers.assign(sampled=answers["sampled"] | was_drawn), file)
            if not file:
                self.answers.warn_of_conflicts(answers, "give conflicts() a column label, and pass it to learn()")
            adopt(self.fitted())

    def note_changes(self, before: pd.DataFrame | None) -> None:
        """Of the answers, since they were `before`."""
        known = set() if before is None else set(zip(lines_of(before), before["label"], strict=True))
        self.changed_at |= {line: time.time() for line, _ in self.answers.said().items() - known}

    def page(self, port: int | None, random: int, reviewer: str | None, adopt: Callable[[Fitted], None]) -> "Page":
        """Its answers are also written to a folder that stays, in case the process ends before the model is saved."""
        from steadfit.review.server import Page
        from steadfit.review.state import Review

        def follow(state: ReviewState) -> None:
            with self._turn:
                self._state = state
                adopt(self.fitted())

        def closed() -> None:
            self.answers = self.answers.kept_in(None)
            adopt(self.fitted())  # an answer that only agrees with another's has taught nothing, but is kept too

        name = reviewer_name(reviewer)
        if self._page and (random or self._page.review.reviewer != name):
            self._page.close()
        if not (self._page and self._page.is_open):
            loop, folder = self.loop, Path(tempfile.mkdtemp(prefix="steadfit-review-"))
            self.answers = self.answers.kept_in(folder)
            review = Review(folder, reviewer=name, opened=(loop, self.answers), listener=follow)
            self._page = Page(review, port, random, closed)
        return self._page

    def close(self) -> None:
        if self._page:
            self._page.close()

    def save(self, run: Path, fitted: Fitted) -> None:
        """Into a folder that the caller has claimed. Of two answers for a row, the newer stays."""
        findings, earlier, identities = findings_of(fitted), earlier_findings(run), self.answers.identities
        is_same = earlier and earlier.facts.data.fingerprint == fitted.facts.data.fingerprint
        is_same = earlier and is_same and earlier.audit.table["id"].equals(fitted.audit.table["id"])
        labels = fitted.audit.table["given"].to_numpy(object)
        there = answers_of(run, None if is_same else earlier, identities, labels, is_other_data=True)
        there.spelling = findings.spelling
        report = self.report
        if report is None:
            examples = self._loop.examples if self._loop else self.examples
            hashes, no_rows = identities.hashes, Excerpts(skipped_count=len(fitted.facts.data.skipped), has_rows=False)
            has_rows = examples is not None and hashes is not None
            report = render(findings, excerpts_of(examples, fitted.audit, hashes) if has_rows else no_rows)  # type: ignore[arg-type]
        with there.locked():
            merged, mine = there.kept_in(None), self.answers.table()
            if there.path.exists():
                mine = mine[~self._outdated(mine, there, self.shared.get(run.resolve(), {}))]
            merged.add(mine)
            save_run(run, fitted, report, merged)
        self.shared[run.resolve()] = self.answers.said()
        if not is_same:
            (run / UNLEARNED).unlink(missing_ok=True)

    def _outdated(self, mine: pd.DataFrame, there: Answers, shared: dict[Line, str]) -> np.ndarray:
        """Which of our answers were changed or taken back in the file later than they were given here."""
        theirs, written_at = there.said(), there.path.stat().st_mtime
        is_outdated = [
            theirs.get(line) not in (label, shared.get(line))
            and (label == shared.get(line) or (line in theirs and self.changed_at.get(line, 0) < written_at))
            for line, label in zip(lines_of(mine), mine["label"], strict=True)
        ]
        if rows := mine["row"][is_outdated].tolist():
            warn(
                f"{there.path} has newer answers for {counted(len(rows), 'row')} ({listed(rows)}), which stay; "
                "pass that file to learn() for the model to follow them."
            )
        return np.array(is_outdated, bool)


def by_row(given: Any, index: pd.Index | None, asked: Collection[int] = ()) -> Any:
    """A Series has X's `index`, unless its own is named "row". So has a dict whose keys are not whole numbers."""
    if index is None or not isinstance(given, Mapping | pd.Series) or not len(given):
        return given
    names, labels = zip(*given.items(), strict=True)
    is_unique = ~index.duplicated(keep=False)
    rows = np.append(np.flatnonzero(is_unique), -1)[index[is_unique].get_indexer(pd.Index(list(names)))]
    is_whole = pd.api.types.infer_dtype(names) == "integer"
    has_index = isinstance(given, pd.Series) and given.index.name != "row"
    is_by_row = is_whole and not (has_index and index.inferred_type == "integer")
    taken, other = (names, rows) if is_by_row else (rows, names)
    if len(names) >= FEWEST_TO_DOUBT and set(other) <= set(asked) and not set(taken) <= set(asked):
        raise InputError(
            f"The answers' keys look like {'labels of the index' if is_by_row else 'row numbers'}; "
            "pass a dict from the queue's `row` to the label, or a Series with X's index."
        )
    if not is_by_row and (rows < 0).any():
        raise InputError(
            f"The answers name {names[rows.argmin()]!r}, which is not in X's index, or is there twice; "
            "pass a dict from the queue's `row` to the label."
        )
    return dict(zip(taken, labels, strict=True))
