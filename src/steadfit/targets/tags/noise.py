"""From out-of-fold scores and the given tags to the chance of each true tag. docs/formulas.md has the model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy.special import expit, logit, logsumexp

from steadfit.label_model import priors
from steadfit.label_model.tag_context import context_signals
from steadfit.label_model.tag_regression import Cells, TagFit, TagRates, fit_tags
from steadfit.models.links import tag_signals
from steadfit.targets.values import Oddness, is_significant
from steadfit.wording import listed

SHARES = np.linspace(0.02, 0.98, 25)  # of a slice's tags that are missed, or spare
SHIFTS = np.linspace(-4, 4, 33)
MOST_COMPARED = 2000  # rows of a slice


@dataclass(frozen=True)
class Scored:
    """The arrays are N×k, for each row's candidates."""

    tags: np.ndarray
    scores: torch.Tensor  # N×k×M
    said: np.ndarray
    stands_for: np.ndarray  # how many cells each is a sample of
    weights: np.ndarray  # of the rows
    count: int

    def without(self, rows: np.ndarray) -> Self:
        return replace(self, weights=self.weights * ~np.isin(np.arange(len(self.weights)), rows))

    def shares_of(self, values: np.ndarray) -> np.ndarray:
        sums = np.bincount(self.tags.ravel(), (values * self.weights[:, None]).ravel(), self.count)
        return (sums + 0.5) / (self.weights.sum() + 1)

    @cached_property
    def shares(self) -> np.ndarray:
        return self.shares_of(self.said)

    @cached_property
    def signals(self) -> np.ndarray:
        return tag_signals(self.scores, torch.tensor(self.shares).float()[self.tags]).numpy()

    def fitted(self, outcomes: np.ndarray, rates: int = 0, signals: np.ndarray | None = None) -> TagFit:
        weights = self.stands_for * self.weights[:, None].astype("f")
        cells = Cells.of(self.tags, self.count, self.signals if signals is None else signals, outcomes, weights)
        return fit_tags(cells, self.shares_of(outcomes), rates)

    @property
    def is_better_than_chance(self) -> bool:
        usual, rows = self.shares.astype("f")[self.tags], self.weights > 0
        lifts = (self.said - usual) * (self.scores[:, :, 0].numpy() - usual) * self.stands_for
        return is_significant(lifts[rows].sum(1))


@dataclass(frozen=True)
class Judged:
    prior: np.ndarray  # from the inputs alone
    posterior: np.ndarray
    error: float  # of the rates' log odds


def judged(scored: Scored, is_clean: bool) -> Judged:
    """A tag passes two steps on its way to the file.

    The labeller may take one tag for another. The row's other tags then agree with the mistake, so only the inputs can
    show it. After that, each tag may be missed or added on its own, which the other tags show far better.
    """
    tags, said = scored.tags, scored.said
    if is_clean:
        return Judged(expit(scored.fitted(said).logits(tags, scored.signals)), said, 0.0)
    expected = scored.scores[:, :, 0].clamp(0, 1).numpy()
    signals = np.dstack([scored.signals, context_signals(tags, said, expected, scored.weights)])
    slips = scored.fitted(said, 2, signals)
    meant = expit(slips.logits(tags, signals) + TagRates.of(slips.log_odds, scored.shares).log_ratio(tags, said > 0))
    del signals

    swaps = scored.fitted(meant, 1)
    rate, log_odds = expit(swaps.log_odds), swaps.logits(tags, scored.signals)
    rates = TagRates.of(logit(rate * rate / (rate + priors.TAG_MISFIT)), scored.shares_of(meant))
    if_meant, if_not = (expit(log_odds + rates.log_ratio(tags, np.array(each))) for each in (True, False))
    # For each swap that shows, one more is taken to hide on a hard row, where the label is a guess.
    guessing, prior = np.float32(rates.missed.mean()), expit(log_odds)
    posterior = (1 - guessing) * (meant * if_meant + (1 - meant) * if_not) + guessing * prior
    return Judged(prior, posterior, float(min(slips.errors.min(), swaps.errors[0])))


def oddness(scored: Scored, expected: np.ndarray, names: np.ndarray, rows: np.ndarray) -> Oddness:
    """Weighs two accounts of a slice's tags against those `expected`: some are missed or spare, or all odds shift."""
    some = rows[:: -(-len(rows) // MOST_COMPARED)]
    said, chances = scored.said[some] > 0, expected[some].clip(1e-6, 1 - 1e-4)
    weights, shares = scored.stands_for[some] * (scored.weights[some, None] > 0), scored.shares.astype("f")

    def likelihood(given: np.ndarray) -> float:
        return float((weights * np.log(np.where(said, given, 1 - given))).sum())

    usual, log_odds = likelihood(chances), logit(chances)
    missed = np.array([likelihood((1 - share) * chances) for share in SHARES]) - usual
    spare = np.array([likelihood(chances + (1 - chances) * share * shares[scored.tags[some]]) for share in SHARES])
    shifted = np.array([likelihood(expit(log_odds + shift).clip(1e-9, 1 - 1e-6)) for shift in SHIFTS]) - usual
    is_missing, gains = (True, missed) if missed.max() > spare.max() - usual else (False, spare - usual)

    share, said, chances = SHARES[gains.argmax()], scored.said[rows] > 0, expected[rows]
    if is_missing:
        wrong = ~said * chances * share / (1 - chances + chances * share)
    else:
        by_mistake = (1 - chances) * share * shares[scored.tags[rows]]
        wrong = said * by_mistake / (chances + by_mistake + 1e-12)
    excess = np.bincount(scored.tags[rows].ravel(), (said - chances).ravel(), scored.count)
    most = listed([names[excess.argmin() if is_missing else excess.argmax()]])
    odd = (
        f"Its rows have {said.sum(1).mean():.2f} tags on average, where similar rows have {chances.sum(1).mean():.2f}; "
        f"{most} is {'missing' if is_missing else 'added'} most often."
    )
    mistakes, difference = (float(logsumexp(each) - np.log(len(each))) for each in (gains, shifted))
    return Oddness(mistakes, difference, wrong.astype(np.float32), odd)


def best_threshold(chances: np.ndarray, truths: np.ndarray) -> float:
    """Returns the cut through `chances` with the highest expected micro F1. `truths` are the cells' probabilities."""
    bins = (chances.ravel() * 200).astype(int).clip(0, 199)
    taken, hits = (np.bincount(bins, each, 200)[::-1].cumsum() for each in (None, truths.ravel()))
    return float(np.clip((199 - (2 * hits / (taken + hits[-1] + 1e-9)).argmax()) / 200, 0.05, 0.5))
