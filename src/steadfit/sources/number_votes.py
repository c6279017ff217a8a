"""Annotators of numbers, each with a bias and a spread of their own."""

from typing import NamedTuple

import numpy as np

from steadfit.label_model import priors

ROUNDS, DEGREES = 10, 4  # of Student's t, so that a slip hardly counts


class Consensus(NamedTuple):
    values: np.ndarray  # of the rows
    is_near: np.ndarray  # whether each vote is within what the crowd's spread explains
    biases: np.ndarray  # of the annotators
    spreads: np.ndarray


def consensus_of(votes: np.ndarray, rows: np.ndarray, annotators: np.ndarray, medians: np.ndarray) -> Consensus:
    """Each vote is held against the other votes on its row, and counts by its annotator's precision."""
    values, biases, variances = np.nan_to_num(medians), np.zeros(annotators.max() + 1), np.ones(annotators.max() + 1)
    is_shared = np.bincount(rows)[rows] > 1
    crowd = 2 * np.abs(votes - values[rows])[is_shared].clip(max=1).mean() ** 2 + 1e-6 if is_shared.any() else 1.0
    variances *= crowd

    def mean_of_each(each: np.ndarray, weights: np.ndarray, usual: float) -> np.ndarray:
        sums, counts = (np.bincount(annotators, part * is_shared) for part in (each * weights, weights))
        return (sums + priors.PRIOR_ROWS * usual) / (counts + priors.PRIOR_ROWS)

    def trust(misses: np.ndarray) -> np.ndarray:
        return (DEGREES + 1) / (DEGREES + misses**2 / variances[annotators])

    for _ in range(ROUNDS):
        said = votes - biases[annotators]
        weights = trust(said - values[rows]) / variances[annotators]
        sums, totals = (np.bincount(rows, each, len(values)) for each in (weights * said, weights))
        values = sums / totals.clip(1e-300)
        others = (sums[rows] - weights * said) / (totals[rows] - weights).clip(1e-9 * totals[rows])
        misses = np.where(is_shared, said - others, 0)
        counted = trust(misses)
        biases += mean_of_each(misses, counted, 0.0) / 2  # the others move towards it as well
        biases -= np.median(biases[annotators])
        crowd = (counted * misses**2)[is_shared].mean() + 1e-6 if is_shared.any() else crowd
        variances = mean_of_each(counted * misses**2, np.ones(len(votes)), crowd)
    is_near = np.abs(votes - values[rows]) <= 2 * np.sqrt(crowd)
    return Consensus(np.where(np.isnan(medians), np.nan, values), is_near, biases, np.sqrt(variances))
