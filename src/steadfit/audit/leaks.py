"""Rows of a test set that repeat training rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from steadfit.audit.cells import is_table
from steadfit.audit.copies import FEWEST_NEIGHBOURS, Comparison, neighbour_count
from steadfit.audit.finding import Evidence, Finding, row_numbers
from steadfit.audit.likeness import distinct_rows
from steadfit.audit.search import Neighbours, nearest
from steadfit.audit.spaces import spaces_of
from steadfit.data.batches import Inputs
from steadfit.data.examples import Examples
from steadfit.data.keys import row_keys

YARDSTICK_ROWS = 1000
FAR_MORE_OFTEN, FEWEST_REPEATS = 4, 10


def leaks_of(
    examples: Examples, training: Examples, labels: np.ndarray, features: Sequence[Inputs] | None
) -> np.ndarray:
    """For each example, the `row` of the training row that it repeats, or -1.

    `labels` are the training rows', by number. `features` are the frozen ones of both, the training rows' first.
    """
    keys, rows = row_keys(training), np.arange(len(examples))
    distinct, place = distinct_rows(keys)
    same = pd.Index(keys[distinct]).get_indexer(row_keys(examples))
    # A table with few possible values repeats its own rows about as often as a fair test set repeats them.
    by_chance = np.mean(np.bincount(place)[place] > 1) * len(examples)
    is_telling = not is_table(training) or (same >= 0).sum() >= FAR_MORE_OFTEN * by_chance + FEWEST_REPEATS
    found = same.copy() if is_telling else np.full(len(examples), -1)

    if (count := neighbour_count(labels[distinct])) >= FEWEST_NEIGHBOURS:
        for training_points, points in spaces_of([training, examples], features):
            known, asked = training_points.taken(distinct).coordinates, points.coordinates
            neighbours = nearest(known, count, asked)
            comparison = Comparison(examples, rows, training, distinct, neighbours, points.are_thumbnails)
            repeats = np.stack([rows, same])[:, (same >= 0) & (found < 0)]
            near = comparison.near_copies(_yardstick(known, count))
            pairs = np.hstack([repeats[:, comparison.are_telling(repeats)], near[:, same[near[0]] < 0]])
            own, twins = pairs[:, np.unique(pairs[0], return_index=True)[1]]
            found[own] = np.where(found[own] < 0, twins, found[own])
    return np.where(found >= 0, training.rows[distinct[found]], -1)


def _yardstick(points: np.ndarray, count: int) -> Neighbours:
    """The neighbours of some training rows, so that whether a row leaks does not depend on those tested with it."""
    sample = np.random.default_rng(0).permutation(len(points))[:YARDSTICK_ROWS]
    return Neighbours(*(part[:, 1:] for part in nearest(points, count + 1, points[sample])))


def find(evidence: Evidence) -> dict[str, pd.arrays.IntegerArray]:
    return {} if evidence.leaks is None else {"leak_of": row_numbers(evidence.leaks)}


LEAKS = Finding({"leak_of": "row"}, find)
