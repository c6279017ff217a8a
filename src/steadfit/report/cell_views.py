"""Which few of a table's columns to show of a row, and beside what."""

import math
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from steadfit.data.cells import cell_text
from steadfit.data.examples import Column, Examples
from steadfit.report.pictures import is_picture

PEERS = 200  # rows that stand for a class
MOST_ENTRIES = 4096  # of a vector, that are compared
NAME_LENGTH = 80


@dataclass(frozen=True)
class Cell:
    name: str
    value: str
    given: str = ""  # what is typical of the given class
    suggested: str = ""


def clipped(value: object, length: int = NAME_LENGTH) -> str:
    text = cell_text(value)
    return (text if len(text) <= length else text[: length - 1] + "…").encode(errors="replace").decode()


def number_text(value: float, kind: str = "number") -> str:
    if math.isnan(value):
        return ""
    if kind == "date":
        return str(np.datetime64(round(value * 86_400), "s")).replace("T", " ").removesuffix(" 00:00:00")
    return f"{value:.15g}" if float(value).is_integer() or round(value, 2) == value else f"{value:.4g}"


class Cells:
    """The numbers and categories of some examples."""

    def __init__(self, examples: Examples) -> None:
        arrays = [column for column in examples.of_kind("vectors", "tensor") if not is_picture(column)]
        self.categories = examples.of_kind("category")
        self.sparse = [column for column in arrays if sparse.issparse(column.values)]
        self.numeric = examples.of_kind("number", "date") + [c for c in arrays if not sparse.issparse(c.values)]
        self.entries = [(clipped(name), column.kind) for column in self.numeric for name in _entry_names(column)]
        self.names = [*((clipped(column.name), "category") for column in self.categories), *self.entries]

    def numbers(self, positions: Sequence[int] | np.ndarray) -> np.ndarray:
        """Returns these rows' numbers, with a column for each of `entries`."""
        blocks = [column.values[positions].reshape(len(positions), -1)[:, :MOST_ENTRIES] for column in self.numeric]
        return np.hstack(blocks, dtype=np.float64) if blocks else np.zeros((len(positions), 0))

    def row(self, position: int) -> list[Any]:
        """Returns one row's value for each of `names`."""
        values = [column.values[position] for column in self.categories]
        for column in self.numeric:
            own = column.values[position]
            values += own.ravel()[:MOST_ENTRIES].tolist() if own.ndim else [float(own)]
        return values

    def largest(self, position: int, most: int) -> list[Cell]:
        """Returns the row's largest entries in each sparse column."""
        rows = [(clipped(column.name), column.values[position]) for column in self.sparse]
        return [
            Cell(f"{name}[{row.indices[i]}]", number_text(float(row.data[i])))
            for name, row in rows
            for i in np.argsort(-abs(row.data.astype(float)), kind="stable")[:most]
        ]


def side_by_side(rows: Sequence[tuple[Cells, int]], most: int) -> list[list[Cell]]:
    """Returns the same columns of each row, starting with those in which the rows differ."""
    first = rows[0][0]
    if first.sparse:
        return [cells.largest(position, most) for cells, position in rows]
    values = [cells.row(position) for cells, position in rows]
    are_same = [len({value for value in column if value == value}) < 2 for column in zip(*values, strict=True)]
    shown = [(i, *first.names[i]) for i in np.argsort(are_same, kind="stable")[:most].tolist()]
    return [
        [Cell(name, clipped(row[i]) if kind == "category" else number_text(row[i], kind)) for i, name, kind in shown]
        for row in values
    ]


class ClassCells:
    """A row's cells beside what is typical of the classes. A class is named by its text; None stands for all rows."""

    def __init__(self, cells: Cells, codes: np.ndarray, code_of: dict[str, int], is_trusted: np.ndarray) -> None:
        self.cells, self.codes, self.code_of, self.is_trusted = cells, codes, code_of, is_trusted
        self.peers, self.typical, self.shares = cache(self._peers), cache(self._typical), cache(self._shares)

    def for_suggestion(self, position: int, values: np.ndarray, given: str, suggested: str, most: int) -> list[Cell]:
        """Returns the cells that most favour the suggested class over the given one or, if they agree, over all."""
        rival = None if given in ("", suggested) else given
        with np.errstate(all="ignore"):
            scores = abs(values - self.typical(rival)[0]) - abs(values - self.typical(suggested)[0])
        # A yes-or-no column has a deviation of at most a half.
        leads = 2 * (self._shares_at(position, suggested) - self._shares_at(position, rival))
        return self._best(position, values, leads, scores, (given, suggested), most)

    def unusual(self, position: int, values: np.ndarray, most: int) -> list[Cell]:
        """Returns the cells that are furthest from what is typical of all rows."""
        with np.errstate(all="ignore"):
            scores = abs(values - self.typical(None)[0])
        rarities = np.sqrt(-2 * np.log(self._shares_at(position, None).clip(1 / PEERS)))  # as a normal deviate
        return self._best(position, values, rarities, scores, (None,), most)

    def _best(
        self,
        position: int,
        values: np.ndarray,
        of_categories: np.ndarray,
        of_numbers: np.ndarray,
        classes: tuple[str | None, ...],
        most: int,
    ) -> list[Cell]:
        with np.errstate(all="ignore"):
            of_numbers = of_numbers / self.typical(None)[1]
        largest = self.cells.largest(position, most)
        scores = np.concatenate([of_categories, np.where(np.isfinite(of_numbers), of_numbers, 0), [0] * len(largest)])

        def cell(i: int) -> Cell:
            if i < len(of_categories):
                column, commonest = self.cells.categories[i], (next(iter(self.shares(c)[i]), "") for c in classes)
                return Cell(*map(clipped, (column.name, column.values[position], *commonest)))
            if (i := i - len(of_categories)) >= len(values):
                return largest[i - len(values)]
            name, kind = self.cells.entries[i]
            numbers = values[i], *(self.typical(each)[0, i] for each in classes)
            return Cell(name, *(number_text(float(number), kind) for number in numbers))

        return list(map(cell, np.argsort(-scores, kind="stable")[:most].tolist()))

    def _shares_at(self, position: int, name: str | None) -> np.ndarray:
        both = zip(self.cells.categories, self.shares(name), strict=True)
        return np.array([shares.get(column.values[position], 0) for column, shares in both], float)

    def _peers(self, name: str | None) -> np.ndarray:
        """Returns an even sample of the class's rows whose labels are probably right."""
        if name is None:
            members = np.arange(len(self.codes))
        else:
            members = np.flatnonzero((self.codes == self.code_of.get(name, -2)) & self.is_trusted)
        return members[np.linspace(0, len(members) - 1, min(PEERS, len(members)), dtype=int)]

    def _shares(self, name: str | None) -> list[dict[str, float]]:
        """Returns, for each column of categories, the share of each value in the class, the commonest first."""
        counts = (Counter(column.values[self.peers(name)]) for column in self.cells.categories)
        return [{value: count / len(self.peers(name)) for value, count in each.most_common()} for each in counts]

    def _typical(self, name: str | None) -> np.ndarray:
        """Returns the class's median and standard deviation of each entry."""
        if not self.cells.entries or not len(peers := self.peers(name)):
            return np.full((2, len(self.cells.entries)), np.nan)
        numbers = self.cells.numbers(peers)
        numbers[np.isinf(numbers)] = np.nan
        # The lower median is a value that occurs, where the mean of two might be half a person.
        middle = np.maximum((~np.isnan(numbers)).sum(0) - 1, 0) // 2
        with warnings.catch_warnings(action="ignore"):  # of columns that are empty
            return np.stack([np.sort(numbers, 0)[middle, np.arange(len(middle))], np.nanstd(numbers, 0)])


def _entry_names(column: Column) -> list[str]:
    if column.values.ndim == 1:
        return [column.name]
    return [f"{column.name}[{i}]" for i in range(min(column.values[0].size, MOST_ENTRIES))]
