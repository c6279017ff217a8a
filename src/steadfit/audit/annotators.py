"""How often each annotator is right, and what they confuse: annotators.csv."""

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from steadfit.audit.finding import Evidence
from steadfit.data.labels import class_names

COLUMNS = ("annotator", "votes", "accuracy", "accuracy_low", "accuracy_high", "confuses", "with", "confusions")
RATES = ("missed", "spare", "bias", "spread")  # two further columns, for tags or for numbers
FEWEST_CONFUSIONS = 0.5  # expected
NEAR_CHANCE = 0.25  # of the way from chance to being always right


def are_near_chance(table: pd.DataFrame, num_classes: int) -> pd.Series:
    """Returns for each annotator whether even the top of their interval is."""
    return table["accuracy_high"] < NEAR_CHANCE + (1 - NEAR_CHANCE) / num_classes


def annotator_table(evidence: Evidence) -> pd.DataFrame | None:
    """Those with the most votes first. The counts are expected ones, under the posterior."""
    annotations, votes, posterior = evidence.annotations, evidence.examples.votes, evidence.inference.posterior
    if annotations.strengths is None or votes is None:
        return None
    who, strengths, classes = annotations.annotators, annotations.strengths, annotations.num_classes
    candidates, chances = posterior.classes.numpy(), posterior.probabilities.numpy()
    right, confusions = np.zeros(len(who)), []
    for column in range(candidates.shape[1]):
        true, chance = candidates[annotations.positions, column], chances[annotations.positions, column]
        right += chance * (true == annotations.labels)
        at = (true != annotations.labels) & (chance > 0.01)
        cells = (who[at] * classes + true[at]) * classes + annotations.labels[at]
        confusions.append(pd.Series((chance * strengths)[at], cells))

    def summed(values: np.ndarray | float) -> np.ndarray:
        return np.bincount(who, values * strengths, len(votes.names))

    counts, hits = summed(1.0), summed(right)
    # A vote on a row whose class is open says less, in the share of its variance that the posterior leaves.
    accuracy = (hits + 0.5) / (counts + 1)
    known = counts * (1 - summed(right * (1 - right)) / (counts + 1) / (accuracy * (1 - accuracy))).clip(0.01)
    low, high = (betaincinv(accuracy * known + 0.5, (1 - accuracy) * known + 0.5, tail) for tail in (0.025, 0.975))
    # The top of the noise range is of mistakes that may have been taken for the truth.
    is_voted, is_majority = annotations.given >= 0, candidates == annotations.given[:, None]
    unseen = evidence.inference.noise_range[1] - 1 + (chances * is_majority).sum(1)[is_voted].mean()
    low, high = (low - max(unseen, 0) / 2).clip(0), np.where(counts - hits < 1, 1, high)

    sums = pd.concat(confusions).groupby(level=0).sum().sort_values(kind="stable")
    sums = sums[sums >= FEWEST_CONFUSIONS]
    cell, times = np.full(len(counts), -1), np.zeros(len(counts))
    cell[sums.index // classes**2], times[sums.index // classes**2] = sums.index % classes**2, sums  # the last stands
    true, voted = (class_names(evidence.classes, np.where(cell < 0, -1, each)) for each in divmod(cell, classes))
    figures = (each.round(4) for each in (accuracy, np.minimum(low, accuracy), np.maximum(high, accuracy)))
    values = votes.names, counts.round().astype(np.int64), *figures, true, voted, times.round(1)
    table = pd.DataFrame(dict(zip(COLUMNS, values, strict=True)))
    return table[counts > 0].sort_values("votes", ascending=False, kind="stable", ignore_index=True)
