"""Several opinions of each row, with the labels and the annotators as the user named them."""

import hashlib
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from steadfit.data.cells import object_array
from steadfit.data.labels import label_array, spelling_key
from steadfit.data.tag_sets import majority_tags

PROBABILITIES = "probabilities"  # the annotator of labels that come as such


@dataclass(frozen=True)
class Votes:
    """The arrays have an entry for each vote."""

    rows: np.ndarray  # of the example, in the source
    annotators: np.ndarray  # positions among the `names`
    labels: np.ndarray
    strengths: np.ndarray  # 1, or the probability that was given to the label
    names: tuple[str, ...]
    name_examples: bool = False  # whether they came with ids or keys, and so not by row number or in order
    target: str = "class"

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def are_probabilities(self) -> bool:
        return self.names == (PROBABILITIES,)

    def taken(self, at: np.ndarray) -> Self:
        return replace(
            self, **{name: getattr(self, name)[at] for name in ("rows", "annotators", "labels", "strengths")}
        )

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """Of each vote's example among `rows`, or -1."""
        return pd.Index(rows).get_indexer(self.rows)

    def ordered(self) -> Self:
        """Without abstentions, by row, and with each row's labels in an order that is drawn for that row.

        That order settles ties, which so favour no class, no annotator and no place in the file.
        """
        votes = self.taken(np.flatnonzero(~pd.isna(self.labels) & (self.strengths > 0)))
        lots = pd.util.hash_array(votes.rows * 1_000_003 + votes._classes())
        votes = votes.taken(np.lexsort((votes.annotators, lots, votes.rows)))
        labels = label_array(votes.labels)
        is_whole = labels.dtype.kind == "f" and bool(np.all((abs(labels) < 2**53) & (labels == labels.round())))
        return replace(votes, labels=labels.astype(np.int64) if is_whole else labels)  # abstentions made them floats

    def majority(self, rows: np.ndarray) -> np.ndarray:
        """The commonest label of each of `rows`, or None. Tags go by each one's majority, and numbers by the median."""
        votes = self.taken(np.flatnonzero(self.positions(rows) >= 0))
        if self.target in _CONSENSUS:
            return _CONSENSUS[self.target](votes.positions(rows), votes.labels, len(rows))
        winner = winners(votes.positions(rows), votes._classes(), votes.strengths, len(rows))
        return votes.labels[winner] if (winner >= 0).all() else object_array([*votes.labels.tolist(), None])[winner]

    def digest(self) -> str:
        parts = self.rows, self.annotators, self._classes(), self.strengths
        return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()[:16]

    def _classes(self) -> np.ndarray:
        codes, distinct = pd.factorize(self.labels)
        return pd.factorize(object_array(map(spelling_key, distinct)), sort=True)[0][codes]


def winners(positions: np.ndarray, labels: np.ndarray, strengths: np.ndarray, num_rows: int) -> np.ndarray:
    """For each row, a vote for its commonest label, or -1. A tie goes to the label that was given first."""
    cells = positions * (labels.max(initial=0) + 1) + labels
    _, firsts, inverse = np.unique(cells, return_index=True, return_inverse=True)
    ranked = firsts[np.lexsort((-firsts, np.bincount(inverse, strengths)))]
    winner = np.full(num_rows, -1)
    winner[positions[ranked]] = ranked  # the last write to a row stands
    return winner


def _medians(positions: np.ndarray, numbers: np.ndarray, rows: int) -> np.ndarray:
    return pd.Series(numbers.astype(np.float64)).groupby(positions).median().reindex(range(rows)).to_numpy(copy=True)


_CONSENSUS = {"tags": majority_tags, "number": _medians}
