"""What tags and numbers share: each part of a label is right or wrong, and there are no classes to confuse."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from steadfit.audit.annotators import COLUMNS
from steadfit.audit.sampled import FEWEST_DRAWN, fairly_sampled, wilson
from steadfit.audit.summary import Audit
from steadfit.data.annotations import Checks, Values
from steadfit.data.examples import Examples
from steadfit.data.scores import Scores
from steadfit.features.embedding import Embedding
from steadfit.label_model import priors
from steadfit.label_model.beliefs import Beliefs
from steadfit.label_model.inference import Inference
from steadfit.label_model.rivals import Rival
from steadfit.slices.candidates import FEWEST_ROWS, Partition, Slice, one_for_each_column
from steadfit.slices.search import LARGEST_SHARE, MOST_QUESTIONS, MOST_SCREENED
from steadfit.sources.checks import MOST_CHECKS, CheckedPosterior
from steadfit.sources.mistakes import Outcomes, any_wrong, at_rate, recalibrated, with_rivals_weighed
from steadfit.targets.target import Target

RESAMPLES = 400


class Oddness(NamedTuple):
    """Of a slice, in nats: the evidence of mistakes of its own, and of a real difference."""

    mistakes: float
    difference: float
    wrong: np.ndarray  # of its rows, if it is mistakes
    odd: str


class ValueTarget(Target):
    annotations: Values

    @abstractmethod
    def scores_of(self, outputs: np.ndarray) -> Scores:
        """Returns the scores of a model that was not trained on these rows, from what it gives for them."""

    @abstractmethod
    def wrong(self, beliefs: Beliefs) -> np.ndarray:
        """Returns N×k: the probability of a mistake in each part of a label."""

    @abstractmethod
    def with_wrong(self, beliefs: Beliefs, wrong: np.ndarray) -> np.ndarray:
        """Returns the posterior under which the mistakes have these probabilities."""

    @abstractmethod
    def were_wrong(self, beliefs: Beliefs, checks: Checks) -> np.ndarray:
        """Returns n×k: which parts the answers have changed."""

    @abstractmethod
    def signals(self, beliefs: Beliefs, outcomes: Outcomes, directions: np.ndarray | None) -> tuple[np.ndarray, ...]:
        """Returns the sides, the kinds and what is carried over, as `recalibrated` takes them."""

    @abstractmethod
    def errors(self, beliefs: Beliefs, checks: Checks) -> tuple[str, np.ndarray]:
        """Returns a sentence with a place for a figure, and n×2: the rows' parts of its numerator and denominator."""

    @property
    def weights(self) -> np.ndarray:
        """Of the labelled rows, with copies counted once and a mean of 1 apart from that."""
        weights = self.annotations.weights * (self.annotations.given >= 0)
        return weights / weights[weights > 0].mean() / self.copies

    @property
    def is_labelled(self) -> np.ndarray:
        return self.annotations.given >= 0

    def at_given_rate(self, inference: Inference, rate: float) -> Inference:
        beliefs, wrong = inference.beliefs, self.wrong(inference.beliefs)
        wrong[self.is_labelled] = at_rate(wrong[self.is_labelled], rate)
        beliefs = replace(beliefs, posterior=self.with_wrong(beliefs, wrong))
        return replace(inference, beliefs=beliefs, noise_range=(rate, rate))

    def checked(self, beliefs: Beliefs, checks: Checks, directions: np.ndarray | None) -> CheckedPosterior:
        teaching = checks.asked[self.is_labelled[checks.asked.positions]][-MOST_CHECKS:]
        outcomes, is_open = Outcomes(teaching.positions, self.were_wrong(beliefs, teaching)), self.is_labelled.copy()
        is_open[checks.positions] = is_open[checks.dropped] = False
        wrong, rivals, questions = with_rivals_weighed(self.wrong(beliefs), beliefs.rivals, outcomes, is_open)
        surprise = systematic = 0.0
        if len(teaching):
            found, surprise, systematic = recalibrated(wrong, outcomes, *self.signals(beliefs, outcomes, directions))
            wrong = np.where(self.is_labelled[:, None], found, wrong)
        wrong[checks.positions] = self.were_wrong(beliefs, checks)
        surprise = max([surprise, *(each.chance for each in rivals)])
        posterior = self.with_wrong(beliefs, wrong)
        return CheckedPosterior(replace(beliefs, rivals=rivals), posterior, None, surprise, systematic, questions)

    def most_instructive(
        self, checked: CheckedPosterior, checks: Checks, is_open: np.ndarray, count: int
    ) -> np.ndarray:
        """A sample in proportion to the doubt, which depends on nothing but the number of answers."""
        wrong = self.wrong(replace(checked.beliefs, posterior=checked.posterior))
        doubt = np.where(self.is_labelled, (wrong * (1 - wrong)).sum(1), 0.1).astype(float) ** 2 + 1e-12
        turns = np.random.default_rng(len(checks)).exponential(size=len(doubt))
        return np.argsort(-doubt * is_open / turns)[: is_open.sum()]

    def measured(
        self, audit: Audit, checked: CheckedPosterior, embedding: Embedding | None, weights: np.ndarray, is_final: bool
    ) -> Audit:
        checks = fairly_sampled(self.annotations.checks, audit.table).asked
        drawn = checks[checks.sampled & self.is_labelled[checks.positions]]
        if len(drawn) < FEWEST_DRAWN:
            return audit
        sentence, parts = self.errors(checked.beliefs, drawn)
        sums = parts[np.random.default_rng(0).integers(len(parts), size=(RESAMPLES, len(parts)))].sum(1)
        low, high = np.quantile(sums[:, 0] / sums[:, 1].clip(1e-12), [0.025, 0.975])
        value = parts[:, 0].sum() / max(parts[:, 1].sum(), 1e-12)
        return replace(audit, measured=sentence.format(value, low, high), is_accuracy_of_judges=not is_final)

    # Slices

    def odd_slices(self, oddness: Any) -> list[tuple[Slice, Oddness, bool]]:
        """Returns the noisy slices and then those that raise a question, by `oddness(rows, is_source)`."""
        candidates, found = self._candidates(), []
        hurdle = np.log(max(len(candidates), 1)) + priors.SLICE_EVIDENCE
        odd = [(each, oddness(each.rows, is_source)) for each, is_source in candidates]
        is_taken, questions = np.zeros(len(self.weights), bool), 0
        for each, own in sorted(odd, key=lambda pair: -max(pair[1][:2])):
            is_noisy = own.mistakes - max(own.difference, 0) > hurdle and not self.annotations.are_votes
            is_due = is_noisy or (max(own[:2]) > hurdle and questions < MOST_QUESTIONS)
            if is_due and not is_taken[each.rows].any():  # a month and its quarter are one finding
                found.append((each, own, is_noisy))
                is_taken[each.rows], questions = True, questions + (not is_noisy)
        return found

    def with_slices(self, beliefs: Beliefs, found: list[tuple[Slice, Oddness, bool]]) -> Beliefs:
        """A noisy slice's mistakes are taken in, and its rival account is that it is like the rest."""
        wrong, rivals = self.wrong(beliefs), []
        for each, own, is_noisy in found:
            usual, chances = wrong[each.rows], any_wrong(own.wrong)
            wrong[each.rows], account = (own.wrong, usual) if is_noisy else (usual, own.wrong)
            rates = wilson(np.arange(len(chances)) < round(chances.sum()))[1:]
            arrays = each.rows, beliefs.classes[each.rows], account
            rival = Rival("noisy" if is_noisy else "question", *arrays, column=each.column, value=each.value)
            rivals.append(replace(rival, odd=own.odd, rate_range=rates))
        named = {(each.column, each.value) for each in rivals}
        noisy = {(each.column, each.value) for each in rivals if each.kind == "noisy"}
        with_noisy = [p for p in self.partitions if any((each.column, each.value) in noisy for each in p.slices)]
        for partition in {p.column: p for p in [*one_for_each_column(list(self.partitions)), *with_noisy]}.values():
            if partition.is_source or partition in with_noisy:
                plain = (each for each in self._labelled(partition) if (each.column, each.value) not in named)
                rivals += [
                    Rival(
                        "source", each.rows, column=each.column, value=each.value, is_compared=self._can_compare(each)
                    )
                    for each in plain
                ]
        return replace(beliefs, posterior=self.with_wrong(beliefs, wrong), rivals=tuple(rivals))

    def _labelled(self, partition: Partition) -> Iterator[Slice]:
        own = (replace(each, rows=each.rows[self.is_labelled[each.rows]]) for each in partition.slices)
        return (each for each in own if len(each.rows))

    @cached_property
    def _sizes(self) -> tuple[np.ndarray, float]:
        return (weights := self.weights), float(weights.sum())

    def _can_compare(self, each: Slice) -> bool:
        weights, total = self._sizes
        return bool(FEWEST_ROWS <= weights[each.rows].sum() <= LARGEST_SHARE * total)

    def _candidates(self) -> list[tuple[Slice, bool]]:
        every = [(each, partition.is_source) for partition in self.partitions for each in self._labelled(partition)]
        every = [pair for pair in every if self._can_compare(pair[0])]
        return sorted(every, key=lambda pair: (not pair[1], -len(pair[0].rows)))[:MOST_SCREENED]

    def inference(self, beliefs: Beliefs, rates: tuple[float, float], better_than_chance: bool) -> Inference:
        rate = float(any_wrong(self.wrong(beliefs)[self.is_labelled]).mean())
        low, high = np.clip([min(rates[0], rate) - priors.MARGIN, max(rates[1], rate) + priors.MARGIN], 0, 1).tolist()
        span = (0.0, 0.0) if self.assumed.is_clean else (low, high) if better_than_chance else (0.0, 1.0)
        return Inference(beliefs, self.annotations.weights * self.is_labelled, span, better_than_chance)

    def annotator_table(self, examples: Examples, right: np.ndarray, **figures: np.ndarray) -> pd.DataFrame:
        """`right` is the chance of each vote, and `figures` have an entry for each annotator."""
        assert examples.votes is not None
        who, names = self.annotations.annotators, examples.votes.names
        counts, hits = np.bincount(who, minlength=len(names)), np.bincount(who, right, len(names))
        low, high = (betaincinv(hits + 0.5, counts - hits + 0.5, tail) for tail in (0.025, 0.975))
        shares = (each.round(4) for each in ((hits + 0.5) / (counts + 1), low, high))
        table = pd.DataFrame(dict(zip(COLUMNS, (names, counts, *shares, None, None, 0.0), strict=True)))
        table = table.assign(**{name: np.resize(each, len(names)) for name, each in figures.items()})
        return table[counts > 0].sort_values("votes", ascending=False, kind="stable", ignore_index=True)


def is_significant(values: np.ndarray) -> bool:
    """Whether their mean is clearly above zero."""
    return bool(len(values) > 2 and values.mean() * np.sqrt(len(values)) > priors.SIGNIFICANT * values.std() + 1e-12)
