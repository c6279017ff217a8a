"""Which rows repeat each other, and which resemble no others. It is known before training, so the folds can use it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from steadfit.audit.cells import is_table
from steadfit.audit.copies import FEWEST_NEIGHBOURS, Comparison, clumps, connected, neighbour_count
from steadfit.audit.remoteness import remoteness_of
from steadfit.audit.search import nearest
from steadfit.audit.spaces import spaces_of
from steadfit.data.batches import Inputs
from steadfit.data.examples import Examples

MOST_KEPT = 10  # neighbours


@dataclass(frozen=True)
class Likeness:
    originals: np.ndarray  # the position of the first row of each row's group of duplicates, which may be its own
    remoteness: np.ndarray  # from the other rows; 0 at the 95th percentile, or where they are too few to say
    neighbours: np.ndarray  # the positions of each row's nearest distinct rows, the nearest first; -1 for none


def likeness_of(examples: Examples, keys: np.ndarray, labels: np.ndarray, features: Inputs | None) -> Likeness:
    """`labels` are by number, with -1 for none."""
    rows = np.arange(len(examples))
    if not examples.inputs:
        return Likeness(rows, np.zeros(len(rows)), np.zeros((len(rows), 0), np.int32))
    distinct, place = distinct_rows(keys)
    groups, remoteness = np.arange(len(distinct)), np.zeros(len(distinct))
    is_repeated, near = np.bincount(place) > 1, np.zeros((len(distinct), 0), np.int32)
    if (count := neighbour_count(labels[distinct])) < FEWEST_NEIGHBOURS:
        is_repeated &= not is_table(examples)
    else:
        links: list[np.ndarray] = []
        for [space] in spaces_of([examples], None if features is None else [features]):
            points = space.taken(distinct)
            neighbours = nearest(points.coordinates, count)
            comparison = Comparison(examples, distinct, examples, distinct, neighbours, points.are_thumbnails)
            if not links:
                near = np.append(distinct, -1).astype(np.int32)[neighbours.positions[:, :MOST_KEPT]]
                remoteness, repeated = remoteness_of(points, neighbours), np.flatnonzero(is_repeated)
                is_repeated[repeated] = comparison.are_telling(np.stack([repeated, repeated]))
                common = repeated[~is_repeated[repeated]]  # what recurs by chance is no stray
                remoteness[common] = remoteness[common].clip(max=0)
            links += [comparison.near_copies(neighbours), clumps(points.coordinates, neighbours)]
        groups = _groups(np.hstack(links), labels[distinct])
    is_grouped = (is_repeated | (np.bincount(groups)[groups] > 1))[place]
    firsts = np.full(len(distinct), len(rows))
    np.minimum.at(firsts, groups, distinct)
    return Likeness(np.where(is_grouped, firsts[groups][place], rows), remoteness[place], near[place])


def distinct_rows(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first position of each key, and each row's place among those."""
    place = pd.factorize(keys.astype(object))[0]
    return np.unique(place, return_index=True)[1], place


def _groups(pairs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Most of a class is no group of copies, however tight it is: in one fold, it could never be learnt."""
    rows, groups = np.arange(len(labels)), connected(pairs, len(labels))
    linked = rows[(np.bincount(groups)[groups] > 2) & (labels >= 0)]
    _, cell, sizes = np.unique(groups[linked] * len(rows) + labels[linked], return_inverse=True, return_counts=True)
    classes = groups[linked[2 * sizes[cell] > np.bincount(labels + 1)[labels[linked] + 1]]]
    return np.unique(np.where(np.isin(groups, classes), len(rows) + rows, groups), return_inverse=True)[1]
