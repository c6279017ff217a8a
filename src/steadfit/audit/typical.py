"""A table's cells, and what is typical of each class."""

import warnings
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from steadfit.data.examples import Column, Examples

PEERS = 200  # rows that stand for a class
MOST_ENTRIES = 4096  # of a vector, that are compared

Positions = Sequence[int] | np.ndarray


def is_picture(column: Column) -> bool:
    if column.kind == "tensor":
        shape = column.values.shape[1:]
        return len(shape) == 3 and bool({shape[0], shape[2]} & {1, 3}) and sorted(shape)[1] >= 8
    return column.kind in ("image", "pixels")


class Cells:
    """The categories and numbers of some examples. `names` has each one's name and kind, the categories first."""

    def __init__(self, examples: Examples) -> None:
        arrays = [column for column in examples.of_kind("vectors", "tensor") if not is_picture(column)]
        self.categories = examples.of_kind("category")
        self.sparse = [column for column in arrays if sparse.issparse(column.values)]
        self.numeric = examples.of_kind("number", "date") + [c for c in arrays if not sparse.issparse(c.values)]
        self.entries = [(name, column.kind) for column in self.numeric for name in _entry_names(column)]
        self.names = [*((column.name, column.kind) for column in self.categories), *self.entries]
        places = {column.name: place for place, column in enumerate(examples.inputs)}
        owners = [places[column.name] for column in self.categories + self.numeric for _ in _entry_names(column)]
        self.order = np.argsort(owners, kind="stable").tolist()  # of the names, as the data has them

    def numbers(self, positions: Positions) -> np.ndarray:
        """Returns these rows' numbers, with a column for each of `entries`."""
        blocks = [column.values[positions].reshape(len(positions), -1)[:, :MOST_ENTRIES] for column in self.numeric]
        return np.hstack(blocks, dtype=np.float64) if blocks else np.zeros((len(positions), 0))

    def rows(self, positions: Positions) -> np.ndarray:
        """Returns these rows as objects, with a column for each of `names`."""
        rows = np.empty((len(positions), len(self.names)), object)
        for place, column in enumerate(self.categories):
            rows[:, place] = column.values[positions]
        rows[:, len(self.categories) :] = self.numbers(positions)
        return rows

    def put(self, rows: np.ndarray) -> None:
        """Overwrites all the examples' cells with `rows`, which are as that method returns them."""
        start = 0
        for column in self.categories + self.numeric:
            cells = column.values.reshape(len(rows), -1)[:, :MOST_ENTRIES]
            cells[:] = rows[:, start : (start := start + cells.shape[1])]


class Profile(NamedTuple):
    """Of the rows of one class."""

    row: np.ndarray  # the commonest categories and the median numbers, as in `Cells.rows`
    shares: list[dict[str, float]]  # of each value of each category
    medians: np.ndarray
    deviations: np.ndarray


class Typical:
    """Classes go by their number in `labels`, and None stands for all rows. Only trusted rows count for a class."""

    def __init__(self, cells: Cells, labels: np.ndarray, is_trusted: np.ndarray) -> None:
        self.cells, self.labels, self.is_trusted, self.of = cells, labels, is_trusted, cache(self._profile)

    def leads(self, positions: Positions, label: int | None, other: int | None) -> np.ndarray:
        """Returns by how many deviations each cell is nearer to the `other` class than to that of the label."""
        numbers = self.cells.numbers(positions)
        # A yes-or-no column has a deviation of at most a half.
        of_categories = 2 * (self._shares(positions, other) - self._shares(positions, label))
        with np.errstate(all="ignore"):
            gaps = abs(numbers - self.of(label).medians) - abs(numbers - self.of(other).medians)
        return np.hstack([of_categories, self._standardised(gaps)])

    def oddities(self, positions: Positions) -> np.ndarray:
        """Returns by how many deviations each cell is off what is typical of all rows."""
        rarities = np.sqrt(-2 * np.log(self._shares(positions, None).clip(1 / PEERS)))  # as a normal deviate
        with np.errstate(all="ignore"):
            gaps = abs(self.cells.numbers(positions) - self.of(None).medians)
        return np.hstack([rarities, self._standardised(gaps)])

    def _standardised(self, gaps: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.nan_to_num(gaps / self.of(None).deviations, posinf=0, neginf=0)

    def _shares(self, positions: Positions, label: int | None) -> np.ndarray:
        both = zip(self.cells.categories, self.of(label).shares, strict=True)
        found = [[shares.get(value, 0) for value in column.values[positions]] for column, shares in both]
        return np.array(found, float).reshape(-1, len(positions)).T

    def _profile(self, label: int | None) -> Profile:
        members = np.flatnonzero(
            np.ones_like(self.is_trusted) if label is None else self.is_trusted & (self.labels == label)
        )
        peers = members[np.linspace(0, len(members) - 1, min(PEERS, len(members)), dtype=int)]
        counts = (Counter(column.values[peers]) for column in self.cells.categories)
        shares = [{value: count / len(peers) for value, count in each.most_common()} for each in counts]
        numbers = self.cells.numbers(peers) if len(peers) else np.full((1, len(self.cells.entries)), np.nan)
        numbers[np.isinf(numbers)] = np.nan
        # The lower median is a value that occurs, where the mean of two might be half a person.
        middle = np.maximum((~np.isnan(numbers)).sum(0) - 1, 0) // 2
        medians = np.sort(numbers, 0)[middle, np.arange(len(middle))]
        row = np.array([*(next(iter(each), "") for each in shares), *medians.tolist()], object)
        with warnings.catch_warnings(action="ignore"):  # of columns that are empty
            return Profile(row, shares, medians, np.nanstd(numbers, 0))


def differ(cells: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Returns where they do. Two empty cells are alike."""
    return (cells != others) & ((cells == cells) | (others == others))


def _entry_names(column: Column) -> list[str]:
    if column.values.ndim == 1:
        return [column.name]
    return [f"{column.name}[{i}]" for i in range(min(column.values[0].size, MOST_ENTRIES))]
