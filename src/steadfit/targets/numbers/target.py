"""Numbers as a target. The judges learn on the bent scale, where slips stand out, and the model learns the mean."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import torch
from scipy.stats import rankdata

from steadfit.audit.finding import Evidence
from steadfit.audit.summary import Audit
from steadfit.data.annotations import Annotations, Checks, Values
from steadfit.data.examples import Examples
from steadfit.data.folds import assign_folds
from steadfit.data.scores import Scores, Targets
from steadfit.errors import InputError
from steadfit.features.embedding import Embedding
from steadfit.label_model import priors
from steadfit.label_model.beliefs import Beliefs
from steadfit.label_model.inference import Inference
from steadfit.label_model.residuals import FACTORS, ZERO, fit_mixture, robust_centres
from steadfit.learners.estimator import OwnEstimator
from steadfit.learners.growers import NumberGrower
from steadfit.learners.learner import CrossFit
from steadfit.learners.ridge import KernelRidge
from steadfit.models.calibration import Model, Stack
from steadfit.models.links import NumberLink
from steadfit.models.own import Kept
from steadfit.models.scale import Scale
from steadfit.sources.checks import CheckedPosterior
from steadfit.sources.mistakes import Outcomes, carried_over
from steadfit.sources.number_votes import Consensus, consensus_of
from steadfit.targets.correction import PENALTY, Correction
from steadfit.targets.numbers import issues
from steadfit.targets.numbers.intervals import link_for
from steadfit.targets.numbers.slices import oddness
from steadfit.targets.values import ValueTarget, is_significant
from steadfit.wording import amount

if TYPE_CHECKING:
    from steadfit.pipeline.stack import Learners

FENCE = 3.0  # in deviations of the column, at which the first models' targets are cut off
SPREAD_LANDMARKS = 192
LEAST_GAIN = 0.04  # of the squared error, for checks to change a fitted model


@dataclass(frozen=True)
class NumberBeliefs(Beliefs):
    """A row has two candidates: that its value is right, and its likeliest kind of mistake.

    `prior` and `predicted` are N×3: the expected value and its interval, by the judges and by the fitted model.
    """

    learned: np.ndarray | None = None  # the probable true values, once there are checks
    shift: np.ndarray | None = None  # by which those move each bent value, if they show a consistent mistake

    def compact(self) -> Self:
        return replace(self, classes=self.classes.astype(np.uint8), learned=None, shift=None)

    def widened(self) -> Self:
        return replace(self, classes=self.classes.astype(np.int64))

    def likeliest(self, posterior: np.ndarray) -> np.ndarray:
        return posterior.argmax(1)


class Numbers(ValueTarget):
    grower, beliefs = NumberGrower, NumberBeliefs
    estimator_type = "regressor"

    @classmethod
    def parse(cls, examples: Examples, merge_spellings: bool) -> tuple[np.ndarray, Annotations]:
        values = cls.annotated(examples, np.zeros(0))
        if len(distinct := np.unique(values.said)) < 2:
            held = (
                f"only one value, {distinct[0]:g}, in {len(values.said):,} sample(s)" if len(distinct) else "no value"
            )
            raise InputError(f"The labels hold {held}; a regression needs at least two.")
        return np.zeros(0, object), values

    @staticmethod
    def annotated(examples: Examples, classes: np.ndarray, audit: Audit | None = None) -> Values:
        values = Values.of(examples, 1)
        return replace(values, said=values.said.astype(np.float64), consensus=values.consensus.astype(np.float64))

    def described(self) -> str:
        low, middle, high = map(amount, np.nanquantile(self.annotations.consensus, [0, 0.5, 1]))
        unlabelled = f"; {count:,} without a label" if (count := int((~self.is_labelled).sum())) else ""
        return f"Values: from {low} to {high}, with a median of {middle}{unlabelled}."

    # Scales

    @cached_property
    def is_judged(self) -> np.ndarray:
        """Where zeros are common, the judges learn how much, and the fitted model also whether."""
        values = self.annotations.consensus
        is_zero, count = values == 0, self.is_labelled.sum()
        are_real = is_zero.sum() > priors.MOST_MISTAKEN_ZEROS * count
        others = values[self.is_labelled & ~is_zero & (self.annotations.weights > 0)]
        return self.is_labelled & ~(is_zero & are_real & (len(np.unique(others)) > 2) & (len(others) >= 30))

    @cached_property
    def scale(self) -> Scale:
        return Scale.of(self.annotations.consensus[self.is_judged])

    def bent(self, values: np.ndarray) -> np.ndarray:
        return self.scale.bent(self.scale.standard(torch.tensor(values))).numpy()

    def plain(self, bent: np.ndarray) -> np.ndarray:
        return self.scale.plain(self.scale.unbent(torch.tensor(bent))).numpy()

    @cached_property
    def votes(self) -> Consensus:
        annotations = self.annotations
        votes, medians = self.bent(annotations.said), self.bent(annotations.consensus)
        return consensus_of(votes, annotations.positions, annotations.annotators, medians)

    @cached_property
    def values(self) -> np.ndarray:
        """The labels, or what the votes come to. A row without a label has the median."""
        values = self.annotations.consensus
        if self.annotations.are_votes:
            values = np.where(self.is_judged, self.plain(self.votes.values), values)
        return np.nan_to_num(values, nan=self.scale.origin)

    def learned(self, beliefs: Beliefs) -> np.ndarray:
        """Returns the expected true values. A slipped one is moved back, and any other gives way to the judges'."""
        if (known := getattr(beliefs, "learned", None)) is not None:
            return known
        kinds, wrong = beliefs.classes[:, 1], beliefs.posterior[:, 1]
        mended = np.where(kinds < ZERO, self.values / FACTORS[kinds.clip(max=ZERO - 1)], beliefs.prior[:, 0])
        # A far value that is right with a small chance would still drag the mean.
        return self.plain((1 - wrong) * self.bent(self.values) + wrong * self.bent(mended))

    def _targets(self, values: np.ndarray, weights: np.ndarray) -> Targets:
        return Targets(torch.zeros(len(values), 1).long(), torch.tensor(values).float()[:, None], 1, weights)

    def given(self) -> Targets:
        return self._targets(self.bent(self.values).clip(-FENCE, FENCE), self.annotations.weights * self.is_judged)

    @property
    def strata(self) -> np.ndarray:
        return np.where(self.is_labelled, (rankdata(self.values) // 20).astype(np.int64), -1)

    @property
    def candidates(self) -> np.ndarray:
        return np.zeros((self.annotations.num_rows, 1), np.int64)

    # The fit

    def judge(self, learners: Learners, briefly: bool) -> tuple[list[CrossFit], Inference]:
        """The first models learn values that are cut off, and later ones the probable true values."""
        targets, rounds = self.given(), 1 if self.assumed.is_clean else min(learners.setup.effort.rounds, 3)
        spread, wrong = KernelRidge(SPREAD_LANDMARKS, learners.setup.runtime.seed), np.zeros(len(self.values))
        if self.assumed.is_clean:
            targets = self._targets(self.bent(self.values), targets.weights)
        for number in range(rounds):
            members = self._members(learners, learners.ridge, targets, is_quick=True)
            centres = robust_centres(_scores(members), self.bent(self.values), self.weights * self.is_judged)
            misses = self._misses(targets.probabilities[:, 0].numpy() - centres, wrong, targets.weights)
            members.append(learners.fitted(spread, misses, self.candidates))
            inference = learners.inferred(members)
            before, wrong = wrong, inference.beliefs.posterior[:, 1]
            if number and np.abs(wrong - before)[self.is_judged].mean() < priors.LEAST_CHANGE:
                break
            targets = self._targets(self.bent(self.learned(inference.beliefs)), targets.weights)
        return members, inference

    def train(
        self, learners: Learners, judges: list[CrossFit], unchecked: Inference, inference: Inference
    ) -> list[CrossFit]:
        """The judges of skewed values stay on beside models of the plain ones, whose mean theirs is not."""
        values, weights, seed = self.learned(inference.beliefs), inference.weights, learners.setup.runtime.seed
        is_alike = np.array_equal(weights, self.given().weights)
        ridge = learners.ridge if is_alike else KernelRidge(learners.ridge.landmarks, seed)
        targets = self._targets((values - self.scale.origin) / self.scale.unit, weights)
        members = [*judges[: -1 if self.scale.knee else 0], *self._members(learners, ridge, targets, is_quick=False)]
        bent, scores = self._bent_members(len(members)), np.c_[_scores(members), np.zeros(len(values))]
        link = self._link(scores, bent, inference)
        centres = self.bent(link.values(link(torch.tensor(scores).float()[:, None]).double())[:, 0].numpy())
        misses = self._misses(self.bent(values) - centres, self._untrusted(inference.beliefs), weights)
        spread = learners.fitted(KernelRidge(SPREAD_LANDMARKS, seed), misses, self.candidates)
        return [*members, replace(spread, name=members[0].name, history=[], settings={})]

    def _members(self, learners: Learners, ridge: KernelRidge, targets: Targets, is_quick: bool) -> list[CrossFit]:
        regression = learners.fitted(ridge, targets, self.candidates)
        return [regression, *learners.beside(regression, [learners.trees(is_quick)] * learners.boosts, targets)]

    def _bent_members(self, count: int) -> int:
        return count // 2 if self.scale.knee else 0

    def _misses(self, residuals: np.ndarray, wrong: np.ndarray, weights: np.ndarray) -> Targets:
        """Returns their sizes, around 1. A wrong value has a usual one."""
        sizes, trusted = np.abs(residuals), weights * (1 - wrong) + 1e-9 * (weights > 0)
        sizes = sizes.clip(max=6 * np.quantile(sizes[weights > 0], 0.6)) + 1e-6
        return self._targets((1 - wrong) * sizes / np.average(sizes, weights=trusted) + wrong, weights)

    def scores_of(self, outputs: np.ndarray) -> Scores:
        centres, low, high = self.bent(outputs).T
        logits = np.column_stack([centres, (high - low + 1e-6) / np.mean(high - low + 1e-6)])
        return Scores(torch.tensor(self.candidates), torch.tensor(logits).float()[:, None], 1)

    def infer(self, scores: Scores, first: Inference | None = None) -> Inference:
        """The last model's scores are of the others' misses."""
        logits, weights, values = scores.logits[:, 0].double().numpy(), self.weights * self.is_judged, self.values
        bent, is_clean = self.bent(values), self.assumed.is_clean
        centres = robust_centres(logits[:, :-1], bent, weights)
        counted, ranks = weights > 0, np.stack([rankdata(logits[:, :-1].mean(1)), rankdata(bent)])
        ranks -= ranks[:, counted].mean(1, keepdims=True)
        # Zeros that come where the inputs lead one to expect little are real.
        is_zero = (values == 0) & counted
        may_be_zero = is_zero.sum() <= priors.MOST_MISTAKEN_ZEROS * counted.sum()
        may_be_zero &= not is_significant(ranks[0, is_zero] * np.sign(ranks[1, is_zero]))
        mixture = fit_mixture(values, centres, logits[:, -1], weights, self.scale, bool(may_be_zero))

        ends = mixture.centres[:, None] + mixture.spreads[:, None] * np.array([0, -2, 2])
        size = (bent - centres) ** 2 + 2 * mixture.spreads**2
        wrong = 1 - mixture.chances[:, 0] * (1 - priors.HIDDEN_IN_SCATTER * size / (1 + size))
        if self.annotations.are_votes:  # each further vote that agrees is another that would have to be wrong
            agreeing = np.bincount(self.annotations.positions, self.votes.is_near, len(wrong))
            odds = wrong * priors.SLIPS ** (agreeing - 1).clip(0)
            wrong = odds / (odds + 1 - wrong + 1e-300)
        wrong = wrong * self.is_judged * (may_be_zero | (values != 0)) * (not is_clean)
        # What hides in the scatter is no slip, and is not moved back.
        kinds = np.where(mixture.chances[:, 0] < 0.9, mixture.chances[:, 1:].argmax(1) + 1, ZERO + 1)
        expected, posterior = self.plain(ends), np.column_stack([1 - wrong, wrong]).astype(np.float32)
        beliefs = NumberBeliefs(np.column_stack([0 * kinds, kinds]), expected, posterior, expected, ZERO + 3)

        def odd(rows: np.ndarray, is_source: bool) -> Any:
            return oddness(mixture, bent, self.is_judged & (may_be_zero | (values != 0)), self.plain, rows, is_source)

        sliced = self.with_slices(beliefs, [] if is_clean else self.odd_slices(odd))
        rate, margin = float(wrong[self.is_labelled].mean()), 1.645 * mixture.error
        is_informed = is_significant(ranks[:, counted].prod(0))
        low = min(rate, 1 - mixture.chances[self.is_labelled, 0].mean()) - margin  # if nothing hides in the scatter
        return self.inference(sliced, (low, rate + margin), is_informed)

    def _untrusted(self, beliefs: Beliefs) -> np.ndarray:
        """Returns the chance that a learned value is none that was really seen."""
        wrong = np.abs(self.bent(self.learned(beliefs)) - self.bent(self.values)) > 1e-9
        wrong = wrong * beliefs.posterior[:, 1] * (getattr(beliefs, "shift", None) is None)
        wrong[self.annotations.checks.positions] = 0
        return wrong

    def _link(self, scores: np.ndarray, bent: int, inference: Inference) -> NumberLink:
        values, weights = self.learned(inference.beliefs), inference.weights / self.copies
        wrong = self._untrusted(inference.beliefs)
        return link_for(
            scores, bent, self.scale, np.where(wrong > 0, self.values, values), weights * (1 - wrong + 1e-9)
        )

    def link(self, scores: Scores, inference: Inference) -> tuple[NumberLink, np.ndarray]:
        logits = scores.logits[:, 0].double().numpy()
        link = self._link(logits, self._bent_members(logits.shape[1] - 1), inference)
        return link, link.values(link(scores.logits).double()).numpy()

    def own_model(self, own: OwnEstimator, inference: Inference, table: pd.DataFrame, earlier: Model | None) -> Model:
        """It learns the unflagged values and the answers. Its intervals come from its own errors out of fold."""
        checks, values = self.annotations.checks, self.values.copy()
        values[checks.positions] = checks.said.astype(float)
        rows = np.flatnonzero((inference.weights > 0) & ~table["flagged"].to_numpy())
        weights, values = inference.weights[rows], values[rows]
        kept = Kept(own.fitted_on(rows, values, weights))
        if isinstance(earlier, Stack):
            return Stack([kept], [1], earlier.calibration)
        folds, scores = (
            assign_folds(self.strata[rows], rows if own.groups is None else own.groups[rows], 3, own.seed),
            np.ones((len(rows), 2)),
        )
        for fold in range(folds.max() + 1):
            held = folds == fold
            fitted = kept.estimator if held.all() else own.fitted_on(rows[~held], values[~held], weights[~held])
            scores[held, 0] = (np.ravel(fitted.predict(own.inputs(rows[held]))) - self.scale.origin) / self.scale.unit
        return Stack([kept], [1], link_for(scores, 0, self.scale, values, weights, blends=False))

    # Checks

    def wrong(self, beliefs: Beliefs) -> np.ndarray:
        return beliefs.posterior[:, 1:].copy()

    def with_wrong(self, beliefs: Beliefs, wrong: np.ndarray) -> np.ndarray:
        return np.hstack([1 - wrong, wrong]).astype(np.float32)

    def were_wrong(self, beliefs: Beliefs, checks: Checks) -> np.ndarray:
        return (checks.labels > 0)[:, None]

    def signals(self, beliefs: Beliefs, outcomes: Outcomes, directions: np.ndarray | None) -> tuple[np.ndarray, ...]:
        wrong, at = self.wrong(beliefs), outcomes.positions
        carried = carried_over(outcomes.were_wrong - wrong[at], at, self.candidates, directions, beliefs.rivals)
        return (wrong > 0.5).astype(np.int64), beliefs.classes[:, 1:], carried

    def checked(self, beliefs: Beliefs, checks: Checks, directions: np.ndarray | None) -> CheckedPosterior:
        """The answers also say by how much the values are off, which may carry over to similar rows."""
        found, asked = super().checked(beliefs, checks, directions), checks.asked
        if not len(checks):
            return found
        # That a value is somewhat off is no reason to learn the judges' instead.
        wrong = np.minimum(found.posterior[:, 1:], beliefs.posterior[:, 1:])
        bent, shift = self.bent(self.learned(replace(beliefs, posterior=self.with_wrong(beliefs, wrong)))), None
        asked = asked[self.is_labelled[asked.positions]][-1000:]
        if len(asked) >= priors.FEWEST_CHECKS:
            at = asked.positions
            before = self.bent(self.learned(beliefs))[at]
            misses = (self.bent(asked.said.astype(float)) - before).clip(-FENCE, FENCE)
            carried = carried_over(misses[:, None], at, self.candidates, directions, beliefs.rivals)[:, 0]
            if is_significant(carried[at] * misses):
                shift = min(carried[at] @ misses / (carried[at] @ carried[at]), 1.5) * carried.astype(float)
        learned = self.plain(bent if shift is None else bent + shift)
        learned[checks.positions] = checks.said.astype(float)
        found = replace(found, beliefs=replace(found.beliefs, learned=learned, shift=shift))  # type: ignore[call-arg]
        return found if shift is None else replace(found, surprise=1.0, systematic=1.0)

    def expected(self, beliefs: Beliefs) -> np.ndarray:
        """Returns N×3: each row's expected value and its interval."""
        shift = getattr(beliefs, "shift", None)
        return beliefs.predicted if shift is None else self.plain(self.bent(beliefs.prior) + shift[:, None])

    def errors(self, beliefs: Beliefs, checks: Checks) -> tuple[str, np.ndarray]:
        misses = np.abs(self.expected(beliefs)[checks.positions, 0] - checks.said.astype(float))
        figure = f"{{:,.{max(self.decimals - 1, 0)}f}}"
        return f"a mean absolute error of {figure} (95% interval {figure} to {figure})", np.c_[misses, 0 * misses + 1]

    def correction(self, checked: CheckedPosterior, embedding: Embedding, weights: np.ndarray) -> Correction | None:
        if not checked.is_surprising:
            return None
        rows = embedding.sample
        misses = (self.learned(checked.beliefs) - checked.beliefs.predicted[:, 0])[rows] / self.scale.unit
        misses = misses * (weights[rows] * self.is_labelled[rows] > 0)
        slopes, mean, fitted = embedding.regressed(rows, misses[:, None].astype(np.float32), PENALTY)
        share = float(np.clip(fitted[:, 0] @ misses / (np.square(fitted).sum() + 1e-12), 0, 1.2))
        if np.square(misses - share * fitted[:, 0]).sum() > (1 - LEAST_GAIN) * np.square(misses).sum():
            return None
        return Correction(1.0, share * slopes * [1, 0], share * mean * [1, 0], None, {"is_linear": True})

    # The audit

    @cached_property
    def decimals(self) -> int:
        """To which an expected value is worth giving."""
        decimals = 3 - int(np.floor(np.log10(self.scale.unit)))
        return min(decimals, 0) if self.scale.unit >= 10 and not (self.values % 1).any() else decimals

    def issues(self, evidence: Evidence) -> dict[str, Any]:
        return issues.columns(self, evidence)

    def reasons(self, table: pd.DataFrame, evidence: Evidence, earlier: pd.DataFrame) -> np.ndarray:
        return issues.reasons(table, evidence)

    def summary(self, evidence: Evidence) -> dict[str, Any]:
        found = issues.summary(self, evidence)
        if self.annotations.are_votes:
            votes, usual = self.votes, self.scale.origin
            bias, spread = ((self.plain(each) - usual).round(self.decimals) for each in (votes.biases, votes.spreads))
            found["annotators"] = self.annotator_table(evidence.examples, votes.is_near, bias=bias, spread=spread)
        return found


def _scores(members: list[CrossFit]) -> np.ndarray:
    return np.column_stack([member.scores.logits[:, 0, 0].double().numpy() for member in members])
