"""A logistic regression for each tag, seen through missed and spare tags. All are fitted at once.

    f = σ(weights·signals)                          the probability that the tag is true
    P(given) = (1 - missed)·(f + (1 - f)·spare)

Each tag's parameters are drawn around common ones, so a rare tag borrows its calibration and its rates from the others.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from steadfit.label_model import priors

MOST_CELLS, CELLS_A_TAG = 2_000_000, (500, 10_000)
NEVER = -20.0  # as log odds
MOST_STEPS, TOLERANCE = 40, 0.02  # nats


@dataclass(frozen=True)
class Cells:
    """The arrays have a line for each tag: some of the rows whose candidate it is, padded with a weight of 0."""

    signals: np.ndarray  # K×n×S
    outcomes: np.ndarray  # from 0 to 1
    weights: np.ndarray

    @classmethod
    def of(cls, tags: np.ndarray, count: int, signals: np.ndarray, outcomes: np.ndarray, weights: np.ndarray) -> Self:
        """From arrays that have a line for each row."""
        at = np.random.default_rng(0).permutation(np.flatnonzero(weights))
        at = at[np.argsort(tags.ravel()[at], kind="stable")]
        sizes = np.bincount(tags.ravel()[at], minlength=count)
        places = np.arange(max(min(sizes.max(), np.clip(MOST_CELLS // count, *CELLS_A_TAG)), 1))
        is_filled = places < sizes[:, None]
        at = at[((sizes.cumsum() - sizes)[:, None] + places) * is_filled]
        taken = signals.reshape(-1, signals.shape[2])[at], outcomes.ravel()[at], weights.ravel()[at] * is_filled
        return cls(*(each.astype(np.float32) for each in taken))


@dataclass(frozen=True)
class TagRates:
    """For each tag: the chance that it is left out where it is true, and given where it is not."""

    missed: np.ndarray
    spare: np.ndarray

    @classmethod
    def of(cls, log_odds: np.ndarray, shares: np.ndarray) -> Self:
        """From K×2 parameters. A tag is given by mistake in proportion to how often it is given at all."""
        missed, spare = expit(log_odds.T)
        return cls(missed, (1 - missed) * spare * shares)

    def log_ratio(self, tags: np.ndarray, is_given: np.ndarray) -> np.ndarray:
        """Returns by how much a label raises the log odds that a tag is true."""
        given, absent = np.log((1 - self.missed) / self.spare), np.log(self.missed / (1 - self.spare))
        return np.where(is_given, given.astype("f")[tags], absent.astype("f")[tags])


@dataclass(frozen=True)
class TagFit:
    weights: np.ndarray  # K×S
    log_odds: np.ndarray  # K×2, of the rates
    errors: np.ndarray  # the standard errors of the common rates' log odds

    def logits(self, tags: np.ndarray, signals: np.ndarray) -> np.ndarray:
        return np.einsum("nks,nks->nk", signals, self.weights.astype("f")[tags])


def fit_tags(cells: Cells, shares: np.ndarray, rates: int = 0, known: np.ndarray | float = NEVER) -> TagFit:
    """Maximises the posterior by Fisher's scoring.

    It weighs two `rates`, or one for both missed and spare tags, or none, and then their log odds are `known`.
    """
    count, _, width = cells.signals.shape
    mass = cells.weights.sum(1, keepdims=True) + 1e-9
    # Centred within each tag, a signal's weight can differ between the tags without moving their intercepts.
    centres = (cells.weights[:, None] @ cells.signals)[:, 0] / mass
    centres[:, :2] = 0
    signals = cells.signals - centres[:, None]
    deviations = np.sqrt(np.einsum("kn,kns,kns->s", cells.weights, signals, signals) / mass.sum()) + 1e-6
    deviations[:2] = 1
    signals /= deviations

    free = width + rates
    means = np.r_[0, 1, np.zeros(width - 2), priors.TAG_RATES["usual"]][:free]
    common = np.r_[[priors.TAG_WEIGHTS["common"]] * width, priors.TAG_RATES["common"]][:free] ** -2.0
    own = np.r_[priors.TAG_WEIGHTS["bias"], 1e-3, [priors.TAG_WEIGHTS["own"]] * (width - 2), priors.TAG_RATES["own"]]
    own = own[:free] ** -2.0

    def log_odds(parameters: np.ndarray) -> np.ndarray:
        return np.broadcast_to(parameters[:, width:] if rates else known, (count, 2))

    def chances(parameters: np.ndarray) -> tuple[np.ndarray, ...]:
        true = expit((signals @ parameters[:, :width, None].astype("f"))[:, :, 0])
        missed, spare = expit(log_odds(parameters).T.astype("f"))[:, :, None]
        floor = spare * shares[:, None].astype("f")
        return ((1 - missed) * (true + (1 - true) * floor)).clip(1e-7, 1 - 1e-6), true, missed, spare, floor

    def value(centre: np.ndarray, offsets: np.ndarray) -> float:
        given = chances(centre + offsets)[0]
        fit = (cells.weights * (cells.outcomes * np.log(given) + (1 - cells.outcomes) * np.log1p(-given))).sum(
            dtype="d"
        )
        return fit - (common * (centre - means) ** 2).sum() / 2 - (own * offsets**2).sum() / 2

    centre, offsets = means.copy(), np.zeros((count, free))
    best = value(centre, offsets)
    for _ in range(MOST_STEPS):
        given, true, missed, spare, floor = chances(centre + offsets)
        slopes = signals * ((1 - missed) * (1 - floor) * true * (1 - true))[:, :, None]
        if rates:
            of_rates = -missed * given, (1 - missed) * (1 - true) * floor * (1 - spare)
            slopes = np.dstack([slopes, *(of_rates if rates == 2 else [sum(of_rates)])])
        weighted = (slopes * (cells.weights / (given * (1 - given)))[:, :, None]).transpose(0, 2, 1)
        gradient, curvature = (weighted @ (cells.outcomes - given)[:, :, None]).astype("d"), weighted @ slopes
        # The tags are linked through the centre alone, so each one's offsets can be eliminated.
        inverse, pull = np.linalg.inv(curvature + np.diag(own)), gradient - (own * offsets)[:, :, None]
        reduced = np.diag(common) + (curvature @ inverse * own).sum(0)
        force = (gradient - curvature @ inverse @ pull).sum(0)[:, 0] - common * (centre - means)
        step = np.linalg.solve(reduced, force)
        steps = (inverse @ (pull - curvature @ step[:, None]))[:, :, 0]
        size, before = 1 / max(np.abs(step).max() / 2, 1), best
        while (best := value(centre + size * step, offsets + size * steps)) < before and size > 1e-3:
            size /= 2
        centre, offsets = centre + size * step, offsets + size * steps
        if best - before < TOLERANCE + 1e-6 * abs(best):
            break

    weights = (centre + offsets)[:, :width] / deviations
    weights[:, 0] -= (weights * centres).sum(1)
    return TagFit(weights, log_odds(centre + offsets), np.sqrt(np.linalg.inv(reduced).diagonal()[width:]))
