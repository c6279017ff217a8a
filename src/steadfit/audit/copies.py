"""Telling a copy from a row that is merely similar.

A copy is much nearer than neighbours usually are, and nearer than chance would bring any row. A text's copy also
has most of its wording, and a table row's has cells that the rows around it do not share.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from steadfit.audit.cells import evidence_of_copying, is_table, state_other_facts
from steadfit.audit.search import Neighbours
from steadfit.audit.spaces import is_image, is_perceptual
from steadfit.data.examples import Examples

MOST_NEIGHBOURS, FEWEST_NEIGHBOURS = 24, 4
# Shares of the usual distance to the farthest neighbour.
NEAR = 0.48
NEAR_IN_IMAGE = 0.42  # stricter, since thumbnails find some of the rest
NEAR_IN_THUMBNAIL = 0.5  # of the row's own distance, since plain pictures are all much alike
NEAR_IN_TABLE = 0.1  # its numbers are only ever rounded or jittered
NEAR_IN_TEXT = 0.8  # for the candidates
CHANCE, CHANCE_OF_CELLS = 0.001, 0.003  # that a row has a neighbour so close, though it has no copy
GAP = 0.3  # the distance of a row's copies, over that of its next neighbour
DENSEST = 0.05  # the share of the rows whose neighbours may all be copies of them
SHINGLE, SHARED_SHINGLES, COMPARED_CHARACTERS = 4, 0.65, 5000
FEWEST_COINCIDENCES = 10
THINNED_ROWS = 300


def neighbour_count(labels: np.ndarray) -> int:
    """So few that the farthest is of a row's own class, or a small class would pass for copies of one row."""
    sizes = np.bincount(labels + 1)[labels + 1]
    return min(MOST_NEIGHBOURS, int(np.median(sizes)) * 2 // 3)


@dataclass(frozen=True)
class Comparison:
    """Of some rows of `asked` with their neighbours among some rows of `known`. Both are given by position."""

    asked: Examples
    rows: np.ndarray
    known: Examples
    candidates: np.ndarray
    neighbours: Neighbours  # of the `rows`, among the `candidates`
    by_thumbnails: bool = False

    def near_copies(self, usual: Neighbours) -> np.ndarray:
        """2×pairs: places among the rows and among the candidates, each row's nearest first."""
        is_near = self._are_near(usual)
        own, rank = np.nonzero(is_near)
        pairs = np.stack([own, self.neighbours.positions[own, rank]])
        if self._is_plain_table:
            # Copies stand apart from the other neighbours. Rows that only grow denser show what is common there.
            distances = self.neighbours.distances
            inner, outer = np.where(is_near, distances, 0).max(1), np.where(is_near, np.inf, distances).min(1)
            is_other = ~is_near[own] | (inner > GAP * outer)[own, None]
            is_other[np.arange(len(own)), rank] = False
            is_crowded = is_other.sum(1) < min(FEWEST_NEIGHBOURS, is_near.shape[1] // 2)
            pairs = pairs[:, is_crowded | self._are_no_coincidence(pairs, is_other)]
            return pairs[:, ~state_other_facts(self.asked, self.rows[pairs[0]], self.known, self.candidates[pairs[1]])]
        texts = {column.name: column.values for column in self.known.of_kind("text")}
        shingles = lru_cache(1024)(_shingles)
        for column in self.asked.of_kind("text"):
            both = zip(column.values[self.rows[pairs[0]]], texts[column.name][self.candidates[pairs[1]]], strict=True)
            pairs = pairs[:, np.array([_mostly_shared(shingles(a), shingles(b)) for a, b in both], bool)]
        return pairs

    def are_telling(self, repeats: np.ndarray) -> np.ndarray:
        """Of pairs of identical rows, as above, those that do not just come of a table's few possible values."""
        if not self._is_plain_table:
            return np.ones(repeats.shape[1], bool)
        is_other = self.neighbours.positions[repeats[0]] != repeats[1][:, None]
        is_telling = self._are_no_coincidence(repeats, is_other)
        # Where coincidences abound, the rest are probably the rarer ones among them.
        return is_telling & ((~is_telling).sum() < max(FEWEST_COINCIDENCES, is_telling.sum() / 2))

    @property
    def _is_plain_table(self) -> bool:
        return is_table(self.known) and not is_perceptual(self.known)

    def _are_near(self, usual: Neighbours) -> np.ndarray:
        distances, count = self.neighbours.distances, usual.distances.shape[1]
        middle, reach = usual.distances[:, count // 2 - 1], usual.distances[:, -1]
        if not (is_usable := np.isfinite(reach) & (middle > 0)).any():
            return np.zeros(distances.shape, bool)
        least, typical = np.quantile(reach[is_usable], [DENSEST, 0.5])
        if len(self.known.of_kind("text")) == len(self.known.inputs):
            return distances < NEAR_IN_TEXT * np.minimum(typical, distances[:, -1:].clip(least))
        # In D dimensions, the number of rows within a distance r grows as r^D.
        inverse_dimension = np.median(np.log(reach[is_usable] / middle[is_usable])) / np.log(count / (count // 2))
        by_chance = (CHANCE / count) ** inverse_dimension * distances[:, -1:].clip(least)
        if self.by_thumbnails:
            near = NEAR_IN_THUMBNAIL * distances[:, -1:].clip(least / 2, typical)
        elif is_image(self.known):
            near = NEAR_IN_IMAGE * typical
        else:
            near = (NEAR_IN_TABLE if self._is_plain_table else NEAR) * typical
        return distances < np.minimum(near, by_chance)

    def _are_no_coincidence(self, pairs: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """`counts` says which of each pair's neighbours show what is common there."""
        around = np.where(counts, self.candidates[self.neighbours.positions[pairs[0]]], -1)
        rows, twins = self.rows[pairs[0]], self.candidates[pairs[1]]
        evidence = evidence_of_copying(self.asked, rows, self.known, twins, around)
        return evidence > np.log(around.shape[1] / CHANCE_OF_CELLS)


def clumps(coordinates: np.ndarray, neighbours: Neighbours) -> np.ndarray:
    """Returns 2×pairs that link many copies of one row, which fill its neighbours and so hide what is usual.

    A clump is tight on the scale of a thinned sample, and no other row is near it.
    """
    rows, (positions, distances) = np.arange(len(coordinates)), (neighbours.positions, neighbours.distances)
    sample = coordinates[np.random.default_rng(0).permutation(rows)[:THINNED_ROWS]]
    tight = NEAR_IN_TABLE * np.median(np.quantile(cdist(sample, sample), 2 * DENSEST, axis=1))
    own, rank = np.nonzero(distances < tight)
    pairs = np.stack([own, positions[own, rank]])
    groups = connected(pairs, len(rows))
    from_first = np.linalg.norm(coordinates - coordinates[np.unique(groups, return_index=True)[1][groups]], axis=1)
    is_loose = (from_first > 2 * tight) | ((groups[positions] != groups[:, None]) & (distances < tight / GAP)).any(1)
    is_clump = (np.bincount(groups) > distances.shape[1] // 3) & (np.bincount(groups, is_loose) == 0)
    return pairs[:, is_clump[groups[own]]]


def connected(pairs: np.ndarray, count: int) -> np.ndarray:
    """Returns for each of `count` rows the number of its group, in which 2×pairs link them."""
    graph = sparse.coo_matrix((np.ones(pairs.shape[1], bool), tuple(pairs)), (count, count))
    return connected_components(graph, directed=False)[1]


def _shingles(text: str) -> set[str]:
    plain = " ".join(text[:COMPARED_CHARACTERS].casefold().split())
    return {plain[start : start + SHINGLE] for start in range(max(1, len(plain) - SHINGLE + 1))}


def _mostly_shared(own: set[str], other: set[str]) -> bool:
    shared = len(own & other)
    return shared >= SHARED_SHINGLES * (len(own) + len(other) - shared)
