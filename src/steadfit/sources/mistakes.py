"""What checks and a given rate say of tags and numbers, whose labels are each simply right or wrong.

`wrong` is N×k: the probability of a mistake in each part of a row's label. A number has one part, and tags have one for
each candidate. As with classes, the answers are weighed under three accounts: the probabilities are right; they need
recalibrating; the mistakes follow the inputs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np
from scipy import linalg
from scipy.optimize import brentq
from scipy.special import expit, log_expit, logit, softmax

from steadfit.label_model import priors
from steadfit.label_model.beliefs import chunks
from steadfit.label_model.optimise import maximise
from steadfit.label_model.rivals import Rival
from steadfit.sources.rivals import SMALLEST_SOURCE

MOST_KINDS = 48  # of mistakes, that get a weight of their own
ASKED = 4  # rows of a slice, to try it


@dataclass(frozen=True)
class Outcomes:
    """Which parts of the checked labels were wrong."""

    positions: np.ndarray
    were_wrong: np.ndarray  # n×k

    def evidence(self, wrong: np.ndarray, among: np.ndarray | slice = slice(None)) -> float:
        """Returns the log-likelihood of the answers `among` them, whose rows have these probabilities."""
        slips = priors.SLIPS / wrong.shape[1]
        return float(np.log(slips + (1 - 2 * slips) * np.where(self.were_wrong[among], wrong, 1 - wrong)).sum())


def any_wrong(wrong: np.ndarray) -> np.ndarray:
    """Returns the chance that a row has a mistake."""
    return 1 - np.prod(1 - wrong.astype(float), 1)


def with_odds_shifted(wrong: np.ndarray, shift: float) -> np.ndarray:
    return expit(_log_odds(wrong) + np.float32(shift))


def at_rate(wrong: np.ndarray, rate: float) -> np.ndarray:
    """Returns them with all odds changed by one factor, such that this share of the rows has a mistake."""
    some = wrong[:: -(-len(wrong) // 10_000)]
    return with_odds_shifted(wrong, brentq(lambda by: any_wrong(with_odds_shifted(some, by)).mean() - rate, -80, 40))


def with_rivals_weighed(
    wrong: np.ndarray, rivals: Sequence[Rival], outcomes: Outcomes, is_open: np.ndarray
) -> tuple[np.ndarray, tuple[Rival, ...], np.ndarray]:
    """Returns them with each rival that is likelier than not, the rivals as weighed, and the rows to ask about first.

    A rival's `probabilities` are its account of `wrong`. A source has none, and says that half its labels are wrong.
    """
    wrong, weighed, questions = wrong.copy(), [], []
    for rival in rivals:
        own = wrong[rival.rows]
        is_small = rival.kind == "source" and len(own) < SMALLEST_SOURCE * len(wrong)
        if is_small and not np.isin(outcomes.positions, rival.rows).any():  # nothing to weigh or to ask
            weighed.append(replace(rival, chance=0.0, is_open=False))
            continue
        account = rival.probabilities if len(rival.probabilities) else at_rate(own, 0.5 + any_wrong(own).mean() / 2)
        among = np.flatnonzero(np.isin(outcomes.positions, rival.rows))
        at = rival.rows.searchsorted(outcomes.positions[among])
        # Labels may be worse than believed everywhere, which must not count for one slice.
        usual = np.logaddexp(outcomes.evidence(own[at], among), _evidence_at_others_rate(own, at, outcomes, among))
        chance = float(expit(priors.RIVALS[rival.kind][0] + outcomes.evidence(account[at], among) - usual + np.log(2)))
        if chance > 0.5:
            wrong[rival.rows] = own + chance * (account - own)
        is_due = chance >= priors.DECIDED and not is_small
        turns = np.random.default_rng(0).exponential(size=len(own))
        order = rival.rows[np.argsort(-np.abs(account - own).sum(1) / turns, kind="stable")]
        needed = ASKED * (1 + (rival.kind == "question") + (0.1 < chance < priors.CREDIBLE)) - len(at)
        questions.append(order[is_open[order]][: max(needed, 0) * is_due].tolist())
        weighed.append(replace(rival, chance=chance, is_open=bool(questions[-1])))
    in_turns = dict.fromkeys(each for turn in zip_longest(*questions) for each in turn if each is not None)
    return wrong, tuple(weighed), np.array(list(in_turns), np.int64)


def _evidence_at_others_rate(wrong: np.ndarray, at: np.ndarray, outcomes: Outcomes, among: np.ndarray) -> float:
    others = np.delete(outcomes.were_wrong, among, 0).sum(1) > 0
    rate = (others.sum() + any_wrong(wrong).mean()) / (len(others) + 1)
    return outcomes.evidence(at_rate(wrong, np.clip(rate, 1e-4, 0.99))[at], among) if len(at) else 0.0


def recalibrated(
    wrong: np.ndarray, outcomes: Outcomes, sides: np.ndarray, kinds: np.ndarray, carried: np.ndarray
) -> tuple[np.ndarray, float, float]:
    """Returns them as the answers correct them, the belief that they needed it, and that mistakes follow the inputs.

    `sides` (0 or 1) and `kinds` number the parts whose mistakes go together. `carried` is what like rows' answers say.
    """
    at, log_odds = outcomes.positions, _log_odds(wrong).clip(-12, 5)
    weight = np.bincount(kinds[at].ravel(), (outcomes.were_wrong + wrong[at]).ravel(), kinds.max() + 1)
    telling = np.argsort(-weight, kind="stable")[:MOST_KINDS]
    centred = log_odds - np.average(log_odds[at], weights=outcomes.were_wrong + wrong[at] + 1e-9)
    signals = np.dstack([centred[at], carried[at], sides[at, :, None] == [0, 1], kinds[at, :, None] == telling])
    evidence, accounts = [outcomes.evidence(wrong[at])], [wrong]
    for of_carried in (1e-6, priors.CHECKED_MISTAKES["similar rows"]):
        spreads = [priors.CHECKED_MISTAKES["slope"], of_carried, *[priors.CHECKED_MISTAKES["side"]] * 2]
        spreads += [priors.CHECKED_MISTAKES["kind"]] * len(telling)
        found, value = logistic_regression(signals, outcomes.were_wrong, np.array(spreads), log_odds[at])
        of_kinds = np.bincount(telling, found[4:], len(weight))
        change = found[0] * centred + found[1] * carried + found[2:4][sides] + of_kinds[kinds]
        evidence.append(value)
        accounts.append(expit(log_odds + change))
    shares = softmax(priors.MISTAKE_LOG_ODDS + np.array(evidence))
    shares[1:] *= min(len(at) / priors.FEWEST_CHECKS, 1) ** 2
    shares[0] = 1 - shares[1:].sum()
    mixed = sum(share * account for share, account in zip(shares, accounts, strict=True))
    return np.asarray(mixed, np.float32), float(1 - shares[0]), float(shares[2])


def logistic_regression(
    signals: np.ndarray, outcomes: np.ndarray, spreads: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, float]:
    """Returns the likeliest weights under a normal prior around 0, and the log evidence by Laplace's method."""
    signals, outcomes, offsets = signals.reshape(-1, len(spreads)) * spreads, outcomes.ravel(), offsets.ravel()

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        chances = expit(log_odds := offsets + signals @ weights)
        return (
            (log_expit(log_odds) - (1 - outcomes) * log_odds).sum() - weights @ weights / 2,
            (outcomes - chances) @ signals - weights,
            signals.T @ (signals * (chances * (1 - chances))[:, None]) + np.eye(len(weights)),
        )

    value, _, curvature = objective(weights := maximise(objective, np.zeros(len(spreads))))
    return spreads * weights, value - np.linalg.slogdet(curvature)[1] / 2


def carried_over(
    surprises: np.ndarray, at: np.ndarray, columns: np.ndarray, directions: np.ndarray | None, rivals: Sequence[Rival]
) -> np.ndarray:
    """Returns N×k: what the `surprises` of the rows `at` let one expect in these `columns` of each row, but its own.

    It is a Gaussian process, in which rows are alike by their features and by their slices.
    """
    count = len(columns)
    slices = [np.isin(np.arange(count), each.rows) for each in rivals if np.isin(at, each.rows).sum() > 1]
    traits = np.column_stack([np.ones(count), *slices, *([] if directions is None else [directions])]).astype("f")
    inverse = linalg.inv((traits[at] @ traits[at].T).astype(float) + priors.PROCESS["noise"][0] * np.eye(len(at)))
    solved = inverse @ surprises
    slopes = traits[at].T @ solved.astype("f")
    expected = np.concatenate([np.take_along_axis(traits[rows] @ slopes, columns[rows], 1) for rows in chunks(count)])
    expected[at] = np.take_along_axis(surprises - solved / inverse.diagonal()[:, None], columns[at], 1)
    return expected


def _log_odds(chances: np.ndarray) -> np.ndarray:
    return logit(chances.astype(np.float32).clip(1e-12, 1 - 1e-6))
