"""Ask, learn, ask again: the one loop behind the page, the spreadsheet and `Classifier.learn`. It stores nothing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from steadfit.audit.finding import Evidence
from steadfit.audit.sampled import fairly_sampled
from steadfit.audit.summary import Audit, revised
from steadfit.data.annotations import Checks
from steadfit.data.batches import Inputs
from steadfit.data.examples import Examples
from steadfit.data.identity import Identities
from steadfit.data.keys import row_keys
from steadfit.data.labels import class_numbers
from steadfit.features.embedding import Embedding
from steadfit.io.spellings import spelling_of
from steadfit.label_model.beliefs import Beliefs
from steadfit.label_model.inference import Inference
from steadfit.pipeline.outcome import Facts
from steadfit.run.checked import exact_copies
from steadfit.run.queue import Queue, Ranked
from steadfit.sources.checks import CheckedPosterior
from steadfit.sources.rivals import with_stand_ins
from steadfit.targets import TARGETS, Target
from steadfit.targets.correction import with_own_prior
from steadfit.wording import counted

FIRST_GOAL = 100  # checks that tell whether the mistakes follow a pattern


@dataclass(frozen=True)
class ReviewState:
    """The posterior and the audit after some answers."""

    checks: Checks
    checked: CheckedPosterior
    inference: Inference
    audit: Audit
    can_suggest: bool  # whether the suggestions are better than chance


class Loop:
    def __init__(
        self,
        examples: Examples,
        classes: np.ndarray,
        audit: Audit,
        beliefs: Beliefs | None,
        features: Callable[[], Inputs | None],
        is_cross_validated: bool,
        keys: np.ndarray | None = None,
        facts: Facts | None = None,
    ) -> None:
        self.examples, self.classes, self.audit, self.facts = examples, classes, audit, facts
        self._beliefs, self._features = beliefs, features
        self.keys = row_keys(examples) if keys is None else keys
        self.spelling = spelling_of(examples.schema, classes)
        self.given = self.spelling.numbered(audit.table["given"])
        self.weights = np.ones(len(examples)) if examples.weights is None else examples.weights
        self.identities, originals = Identities.of(examples, self.keys), np.arange(len(examples))
        if (copies := exact_copies(audit.table, self.keys, self.spelling)) is not None:
            originals[self.identities.positions(copies.index)] = self.identities.positions(copies)
        self.queue = Queue(audit.table, originals)
        self.better_than_chance = audit.noise_rate is not None and audit.model_range != (0.0, 1.0)
        # Only scores from outside a model's training rows say how accurate it is.
        self.knows_accuracy = is_cross_validated and beliefs is not None

    @cached_property
    def embedding(self) -> Embedding | None:
        features = self._features()
        return None if features is None else Embedding(features)

    @cached_property
    def beliefs(self) -> Beliefs:
        if self._beliefs:
            return self._beliefs.widened()
        table = self.audit.table
        chances = table["p_suggested"].to_numpy(), table["p_wrong"].to_numpy()
        suggested = class_numbers(table["suggested"], self.classes)
        beliefs = Beliefs.of_suggestions(self.given, suggested, *chances, len(self.classes))
        may_be_checked = (chances[0] == 1) & bool(self.audit.checked)
        return with_own_prior(beliefs, self.embedding, self.given, may_be_checked) if self.embedding else beliefs

    @cached_property
    def target(self) -> Target:
        kind = TARGETS[self.examples.schema.target]
        annotations = kind.annotated(self.examples, self.classes, self.audit)
        return kind(replace(annotations, weights=self.weights), classes=self.classes)

    def sample_size(self, checks: Checks) -> int:
        """Returns how many of the random rows count towards verifying the labels."""
        return int(fairly_sampled(checks, self.audit.table).sampled.sum())

    def copies_of(self, position: int) -> list[int]:
        """Returns the other positions with the very same inputs."""
        group = np.flatnonzero(self.queue.originals == self.queue.originals[position])
        return group[group != position].tolist()

    def findings_on(self, position: int) -> list[str]:
        """Returns what else the audit has found of a row, in words."""
        table, copies, notes = self.audit.table, self.copies_of(position), list[str]()
        if copies:
            notes.append(f"Its label also goes to {counted(len(copies), 'identical row')}.")
        if "duplicate_of" in table:
            firsts = table["duplicate_of"].fillna(table["row"]).to_numpy(np.int64)
            if near := np.setdiff1d(np.flatnonzero(firsts == firsts[position]), [position, *copies]).tolist():
                more = f" and {len(near) - 1:,} more" * (len(near) > 1)
                notes.append(f"A near duplicate of row {self.examples.rows[near[0]]}{more}.")
        if "outlier" in table and table["outlier"].iloc[position]:
            doubt = "may belong to no class" if self.examples.schema.has_classes else "is unlike the other rows"
            notes.append(f"An outlier: it {doubt}.")
        return notes

    def checked(self, checks: Checks) -> CheckedPosterior:
        return self.target.checked(self.beliefs, checks, self.embedding.directions if self.embedding else None)

    def state(self, checks: Checks) -> ReviewState:
        checked, target = self.checked(checks), self.target.with_checks(checks)
        weights = self.weights * (target.annotations.best_known >= 0)
        weights[checks.dropped] = 0
        can_suggest = self.better_than_chance or checked.systematic > 0.5
        beliefs = replace(checked.beliefs, posterior=checked.posterior)
        inference = Inference(beliefs, weights, self.audit.model_range or self.audit.noise_range, can_suggest)
        if not (len(checks) or len(checks.dropped) or self.audit.checked):
            return ReviewState(checks, checked, inference, self.audit, self.better_than_chance)
        evidence = Evidence(self.examples, target, inference)
        audit = revised(self.audit, replace(evidence, directions=self.embedding.directions if self.embedding else None))
        if self._beliefs:
            audit = target.measured(audit, checked, self.embedding, self.weights, self.knows_accuracy)
        return ReviewState(checks, checked, inference, audit, can_suggest)

    def without(self, state: ReviewState, positions: np.ndarray) -> ReviewState:
        """Returns it without the answers for these rows and their copies, so that the suggestions are the model's."""
        originals = self.queue.originals
        is_own = np.isin(originals[state.checks.positions], originals[positions])
        others = state.checks[~is_own]  # none of them as a sample, which spares measuring the model
        return self.state(replace(others, sampled=np.zeros_like(others.sampled))) if is_own.any() else state

    def ranked(self, state: ReviewState, count: int) -> Ranked:
        """The next `count` rows are picked with care, and the rest follow by doubt.

        Open questions come first, and a new batch until it has caught up. One turn goes to the suspects, unless the
        answers show a pattern, of which others teach more. Both do once it is plain that there is none.
        """
        checked, checks, table = state.checked, state.checks, state.audit.table
        is_open = np.ones(len(table), bool)
        is_open[checks.positions] = False
        instructive = self.target.most_instructive(checked, checks, is_open, count)
        suspects, (is_new, due) = suspects_of(table)[: table["flagged"].sum()], new_batches(table, checks)
        if due:
            new = self.target.most_instructive(checked, checks, is_open & is_new, min(count, due))
            instructive = np.r_[new[:due], instructive]
            suspects = np.r_[np.r_[suspects[is_new[suspects]], new][:due], suspects]
        suspects = np.r_[suspects, instructive]
        if checked.systematic > 0.5:
            suspects = instructive
        elif len(checks) >= FIRST_GOAL and not checked.is_surprising:
            instructive = suspects
        first, second = (  # an answer may be taken back
            np.r_[with_stand_ins(checked.questions, order, checked.beliefs), order, checks.positions]
            for order in (suspects, instructive)
        )
        return first, second

    def upcoming(self, state: ReviewState, count: int) -> pd.DataFrame:
        """One reviewer's next lines of the audit, with a column `sampled` and their positions as the index."""
        is_open = np.ones(len(self.given), bool)
        is_open[state.checks.positions] = False
        positions, is_draw = self.queue.next(is_open, count, self.ranked(state, count))
        return state.audit.table.iloc[positions].set_axis(positions).assign(sampled=is_draw)


def new_batches(table: pd.DataFrame, checks: Checks) -> tuple[np.ndarray, int]:
    """Returns the rows of the batches that are due more answers, and how many.

    A batch is due as many for its size as the others had before its first.
    """
    batches = pd.factorize(table["batch"])[0] if "batch" in table else np.zeros(len(table), np.int64)
    sizes, asked = np.bincount(batches), batches[checks.asked.positions]
    before = np.array([np.append(asked, batch).tolist().index(batch) for batch in range(len(sizes))])
    share = np.minimum(before * sizes // np.maximum(len(table) - sizes, 1), FIRST_GOAL)
    due = (share - np.bincount(asked, minlength=len(sizes))).clip(0)
    return due[batches] > 0, int(due.sum())


def suspects_of(table: pd.DataFrame) -> np.ndarray:
    """Every position: the flagged rows, then the other labelled ones, the most suspect first."""
    return np.lexsort((-table["p_wrong"].to_numpy(), table["given"].isna().to_numpy(), ~table["flagged"].to_numpy()))
