"""A fitted classifier's side of the loop: its data, its answers, and the model that follows from them."""

import copy
import tempfile
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from steadfit.audit.summary import Audit
from steadfit.data.annotations import Checks
from steadfit.data.batches import Inputs
from steadfit.data.examples import Examples
from steadfit.data.labels import match_labels
from steadfit.errors import InputError
from steadfit.io.answers import as_answers
from steadfit.learners.estimator import OwnEstimator
from steadfit.pipeline.outcome import Fitted
from steadfit.ranks import Ranks
from steadfit.report.excerpts import ROOM, ROOM_IN_PICKLE, Excerpts, excerpts_of
from steadfit.review.learned import learned
from steadfit.review.loop import Loop, ReviewState
from steadfit.review.opening import features_of, is_cross_validated
from steadfit.run.checked import CheckedFile, latest
from steadfit.run.folder import findings_of
from steadfit.run.queue import mark_reached
from steadfit.run.source import source_of

if TYPE_CHECKING:
    from steadfit.review.server import Page

FEWEST_TO_DOUBT = 5  # answers, for it to be no chance that they fit the queue only when they are read another way


@dataclass
class Training:
    """What a fit saw."""

    examples: Examples
    keys: np.ndarray | None = None
    features: Inputs | None = None
    own: OwnEstimator | None = None


@dataclass
class Session:
    first: Fitted  # as it was trained or loaded
    answers: pd.DataFrame  # as checked.csv holds them
    device: str | None
    training: Training | None = None
    stored_report: Excerpts | str | None = None  # of a model that came without its data
    index: pd.Index | None = None  # the user's own
    asked: dict[int, bool] = field(default_factory=dict)  # the rows of the last queue, and whether each is a draw
    _loop: Loop | None = None
    _state: ReviewState | None = None
    _audit: Audit | None = None  # of the model that was last handed over
    _page: "Page | None" = None
    _turn: threading.RLock = field(default_factory=threading.RLock)  # an open page learns in a thread of its own

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled model is shipped, and must not take the training data along."""
        report = self.report(ROOM_IN_PICKLE)
        return type(self), (self.first, self.answers, self.device, None, report, self.index, self.asked)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return replace(self, first=copy.deepcopy(self.first, memo), asked=dict(self.asked), _page=None)

    def report(self, room: int = ROOM) -> Excerpts | str:
        """The page, or what it shows of the rows."""
        if self.stored_report is not None:
            return self.stored_report
        return excerpts_of(self.loop.examples, self._audit or self.first.audit, self.loop.keys, room=room)

    @property
    def loop(self) -> Loop:
        if self._loop is None:
            first, training, device = self.first, self.training or self._reread(), self.device

            def features() -> Inputs | None:
                if training.features is not None or training.own:
                    return training.features
                return features_of(first.predictor, training.examples, Ranks.alone(device))

            found = first.predictor.classes, first.audit, first.beliefs
            self._loop = Loop(training.examples, *found, features, is_cross_validated(first.predictor), training.keys)
        return self._loop

    def training_rows(self) -> Examples | None:
        try:
            return (self.training or self._reread()).examples
        except InputError:
            return None

    def _reread(self) -> Training:
        if self.first.facts.data.path is None:
            raise InputError(
                "This needs the training data, which was in memory and is neither saved nor pickled with a model; "
                "fit again, with fit(X, y, checked=model.checked_)."
            )
        try:
            return Training(source_of(findings_of(self.first), None)[0])
        except InputError as error:
            raise InputError(
                f"This needs the training data as it was, at {self.first.facts.data.path}; put it back, "
                "or run steadfit refit RUN --data DATA and load that."
            ) from error

    def checks(self) -> Checks:
        """Of known rows and classes. Unlike the loop's, they need no data."""
        classes = self.first.predictor.classes
        positions = pd.Index(self.first.audit.table["row"]).get_indexer(self.answers["row"])
        labels = match_labels(self.answers["label"].to_numpy(), classes)[0]
        return Checks(positions, labels, self.answers["sampled"].to_numpy())[(positions >= 0) & (labels < len(classes))]

    def state(self) -> ReviewState:
        with self._turn:
            checks = self.loop.checks(self.answers)
            if self._state is None or not checks.is_same(self._state.checks):
                self._state = self.loop.state(checks)
            return self._state

    def queue(self, count: int) -> pd.DataFrame:
        lines = self.loop.upcoming(self.state(), count)
        self.asked = dict(zip(lines["row"].tolist(), lines["sampled"].tolist(), strict=True))
        return lines[["row", "id", "given", "suggested", "p_suggested", "p_wrong", "sampled"]]

    def learn(self, given: Any, adopt: Callable[[Fitted], None]) -> None:
        answers = self.loop.accepted(as_answers(self._by_row(given), self.loop.examples.schema))
        was_drawn = np.array([self.asked.get(row, False) for row in answers["row"]], bool)
        answers = answers.assign(sampled=answers["sampled"] | was_drawn)
        with self._turn:
            if self._page and self._page.is_open:
                self._page.review.file.merge(answers)
                self.answers = self._page.review.file.answers()
            else:
                self.answers = mark_reached(self.loop.drawn_rows, latest(pd.concat([self.answers, answers])))
            self._hand_over(adopt)

    def _hand_over(self, adopt: Callable[[Fitted], None]) -> None:
        fitted = learned(self.first, self.loop, self.state(), self.training.own if self.training else None)
        self.stored_report, self._audit = None, fitted.audit
        adopt(fitted)

    def page(self, port: int | None, adopt: Callable[[Fitted], None]) -> "Page":
        """Its answers are also written to a folder that stays, in case the process ends before the model is saved."""
        from steadfit.review.server import Page
        from steadfit.review.state import Review

        if self._page and self._page.is_open:
            return self._page
        loop, folder = self.loop, Path(tempfile.mkdtemp(prefix="steadfit-review-"))
        CheckedFile(folder, loop.drawn_rows).merge(self.answers)

        def follow(state: ReviewState) -> None:
            with self._turn:
                self.answers, self._state = CheckedFile(folder, loop.drawn_rows).answers(), state
                self._hand_over(adopt)

        self._page = Page(Review(folder, loop=loop, listener=follow), port)
        return self._page

    def close(self) -> None:
        if self._page:
            self._page.close()

    def _by_row(self, given: Any) -> Any:
        """A Series has the user's index, unless that is named "row". So has a dict whose keys are not whole numbers."""
        if self.index is None or not isinstance(given, Mapping | pd.Series) or not len(given):
            return given
        names, labels = zip(*given.items(), strict=True)
        is_unique = ~self.index.duplicated(keep=False)
        rows = np.append(np.flatnonzero(is_unique), -1)[self.index[is_unique].get_indexer(pd.Index(list(names)))]
        is_whole = pd.api.types.infer_dtype(names) == "integer"
        has_index = isinstance(given, pd.Series) and given.index.name != "row"
        by_row = is_whole and not (has_index and self.index.inferred_type == "integer")
        taken, other = (names, rows) if by_row else (rows, names)
        if len(names) >= FEWEST_TO_DOUBT and set(other) <= self.asked.keys() and not set(taken) <= self.asked.keys():
            raise InputError(
                f"The answers fit the queue only if they are read by {'index' if by_row else 'row number'}; "
                "pass a dict from the queue's `row` to the label, or a Series with X's index."
            )
        if not by_row and (rows < 0).any():
            raise InputError(
                f"The answers name {names[rows.argmin()]!r}, which is not in X's index, or is there twice; "
                "pass a dict from the queue's `row` to the label."
            )
        return dict(zip(taken, labels, strict=True))
