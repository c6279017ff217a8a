"""How a row looks to a person: its picture, its texts, and the columns that tell most about its class."""

import math
import warnings
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse

from steadfit.data.cells import cell_text
from steadfit.data.examples import Column, Examples
from steadfit.report.pictures import data_url, is_picture, picture_of

PEERS = 200  # rows that stand for a class
MOST_ENTRIES = 4096  # of a vector, that are compared
NAME_LENGTH = 80


@dataclass(frozen=True)
class Size:
    side: int  # of the picture
    texts: int
    characters: int  # of each text
    cells: int


@dataclass(frozen=True)
class Cell:
    name: str
    value: str
    given: str = ""  # what is typical of the given class
    suggested: str = ""


@dataclass(frozen=True)
class RowView:
    row: int
    id: str  # empty where it only repeats the row
    given: str
    suggested: str
    p_wrong: float
    picture: str | None  # a data URL
    texts: list[tuple[str, str]]
    cells: list[Cell]


def clipped(value: object, length: int = NAME_LENGTH) -> str:
    text = cell_text(value)
    return (text if len(text) <= length else text[: length - 1] + "…").encode(errors="replace").decode()


def number_text(value: float, kind: str = "number") -> str:
    if math.isnan(value):
        return ""
    if kind == "date":
        return str(np.datetime64(round(value * 86_400), "s")).replace("T", " ").removesuffix(" 00:00:00")
    return f"{value:.15g}" if float(value).is_integer() or round(value, 2) == value else f"{value:.4g}"


class Viewer:
    """Looks at rows by their position among the examples. `table` is the audit's."""

    def __init__(self, examples: Examples, table: pd.DataFrame) -> None:
        self.examples, self.table = examples, table
        self.picture = next(filter(is_picture, examples.inputs), None)
        arrays = [column for column in examples.of_kind("vectors", "tensor") if not is_picture(column)]
        self.sparse = [column for column in arrays if sparse.issparse(column.values)]
        self.numeric = examples.of_kind("number", "date") + [c for c in arrays if not sparse.issparse(c.values)]
        self.entries = [(name, column.kind) for column in self.numeric for name in _entry_names(column)]
        self.codes, names = pd.factorize(table["given"])
        self.code_of = {cell_text(name): code for code, name in enumerate(names)}
        self.is_trusted = table["p_wrong"].to_numpy() < 0.5
        self.peers, self.typical = cache(self._peers), cache(self._typical)

    def look(self, position: int, size: Size) -> RowView:
        line = self.table.iloc[position]
        row, given, suggested = int(line["row"]), cell_text(line["given"]), cell_text(line["suggested"])
        image = self.picture and picture_of(self.picture, position, size.side)
        texts = [
            (clipped(column.name), clipped(_text(column, position), size.characters))
            for column in self.examples.of_kind("text", "tokens")[: size.texts]
        ]
        return RowView(
            row,
            "" if cell_text(line["id"]) == str(row) else clipped(line["id"], 2 * NAME_LENGTH),
            clipped(given),
            clipped(suggested),
            float(line["p_wrong"]),
            data_url(image) if image else None,
            texts,
            self._cells(position, given, suggested, size.cells),
        )

    def numbers(self, positions: np.ndarray) -> np.ndarray:
        """A column for each of `entries`."""
        blocks = [column.values[positions].reshape(len(positions), -1)[:, :MOST_ENTRIES] for column in self.numeric]
        return np.hstack(blocks, dtype=np.float64) if blocks else np.zeros((len(positions), 0))

    def _cells(self, position: int, given: str, suggested: str, most: int) -> list[Cell]:
        """First those that speak most for the suggested class: against the given one or, if they agree, against all."""
        rival = None if given in ("", suggested) else given
        scored = self._category_cells(position, given, suggested, rival)
        if self.numeric:
            values, spread = self.numbers(np.array([position]))[0], self.typical(None)[1]
            usual, as_given, as_suggested = (self.typical(name)[0] for name in (rival, given, suggested))
            with np.errstate(all="ignore"):
                scores = np.nan_to_num((abs(values - usual) - abs(values - as_suggested)) / spread, posinf=0, neginf=0)
            for i in np.argsort(-scores, kind="stable")[:most]:
                name, kind = self.entries[i]
                texts = (number_text(numbers[i], kind) for numbers in (values, as_given, as_suggested))
                scored.append((scores[i], Cell(clipped(name), *texts)))
        for column in self.sparse:
            row = column.values[position]
            for i in np.argsort(-abs(row.data.astype(float)), kind="stable")[:most]:
                scored.append((0, Cell(f"{clipped(column.name)}[{row.indices[i]}]", number_text(float(row.data[i])))))
        return [cell for _, cell in sorted(scored, key=lambda pair: -pair[0])[:most]]

    def _category_cells(self, position: int, given: str, suggested: str, rival: str | None) -> list[tuple[float, Cell]]:
        scored = []
        for column in self.examples.of_kind("category"):
            value = column.values[position]
            usual, as_given, as_suggested = (column.values[self.peers(name)] for name in (rival, given, suggested))
            lead = _share(as_suggested == value) - _share(usual == value)
            cell = Cell(*map(clipped, (column.name, value, _commonest(as_given), _commonest(as_suggested))))
            scored.append((2 * lead, cell))  # a yes-or-no column has a deviation of at most a half
        return scored

    def _peers(self, name: str | None) -> np.ndarray:
        """Rows from all over a class whose labels are probably right; for None, from all over the data."""
        if name is None:
            members = np.arange(len(self.codes))
        else:
            members = np.flatnonzero((self.codes == self.code_of.get(name, -2)) & self.is_trusted)
        return members[np.linspace(0, len(members) - 1, min(PEERS, len(members)), dtype=int)]

    def _typical(self, name: str | None) -> np.ndarray:
        """The median and the deviation of each entry."""
        if not len(peers := self.peers(name)):
            return np.full((2, len(self.entries)), np.nan)
        numbers = self.numbers(peers)
        numbers[np.isinf(numbers)] = np.nan
        # The lower median is a value that occurs, where the mean of two might be half a person.
        middle = np.maximum((~np.isnan(numbers)).sum(0) - 1, 0) // 2
        with warnings.catch_warnings(action="ignore"):  # of columns that are empty
            return np.stack([np.sort(numbers, 0)[middle, np.arange(len(middle))], np.nanstd(numbers, 0)])


def _entry_names(column: Column) -> list[str]:
    if column.values.ndim == 1:
        return [column.name]
    return [f"{column.name}[{i}]" for i in range(min(column.values[0].size, MOST_ENTRIES))]


def _text(column: Column, position: int) -> str:
    value = column.values[position]
    return value if column.kind == "text" else "Tokens " + " ".join(map(str, value[value >= 0]))


def _share(matches: np.ndarray) -> float:
    return matches.sum() / max(1, len(matches))


def _commonest(values: np.ndarray) -> str:
    codes, distinct = pd.factorize(values)
    return distinct[np.bincount(codes).argmax()] if len(values) else ""
