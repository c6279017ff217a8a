"""Which few of a table's columns to show of a row, and beside what."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from steadfit.audit.reasons import named_columns
from steadfit.audit.typical import Cells, Typical, differ
from steadfit.data.cells import cell_text
from steadfit.wording import listed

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


def whole_row(cells: Cells, position: int) -> list[str]:
    """Returns a text for each cell, in the data's order."""
    row = cells.rows([position])[0].tolist()
    return [_text(row[place], cells.names[place][1]) for place in cells.order]


def side_by_side(rows: Sequence[tuple[Cells, int]], most: int) -> list[list[Cell]]:
    """Returns the same columns of each row, starting with those in which the rows differ."""
    first = rows[0][0]
    if first.sparse:
        return [_largest(cells, position, most) for cells, position in rows]
    values = np.vstack([cells.rows([position]) for cells, position in rows])
    shown = _best(differ(values, values[:1]).any(0).astype(int), most)
    return [_cells(first, shown, row) for row in values]


class ClassCells:
    """A row's cells beside what is typical of the classes."""

    def __init__(self, typical: Typical) -> None:
        self.cells, self.typical = typical.cells, typical

    @cached_property
    def _places(self) -> dict[str, int]:
        return {listed([name]): place for place, (name, _) in enumerate(self.cells.names)}

    def named_in(self, reason: str) -> list[int]:
        return [self._places[name] for name in dict.fromkeys(named_columns(reason)) if name in self._places]

    def for_suggestion(self, position: int, suggested: int, reason: str, most: int, fills: bool) -> list[Cell]:
        """Returns the cells that the reason names and then, if it `fills` up, those that most favour the suggestion."""
        given, named = int(self.typical.labels[position]), self.named_in(reason)
        if fills or not named:
            leads = self.typical.leads([position], None if given in (-1, suggested) else given, suggested)[0]
            named = list(dict.fromkeys(named + _best(leads, most)))
        return self._beside(position, named, (given, suggested), most)

    def unusual(self, position: int, most: int) -> list[Cell]:
        """Returns the cells that are furthest from what is typical of all rows."""
        return self._beside(position, _best(self.typical.oddities([position])[0], most), (None,), most)

    def oddest(self, position: int, most: int) -> list[Cell]:
        """Likewise, but alone, for labels that have no typical row."""
        return self._beside(position, _best(self.typical.oddities([position])[0], most), (), most)

    def _beside(self, position: int, places: list[int], classes: tuple[int | None, ...], most: int) -> list[Cell]:
        rows = self.cells.rows([position])[0], *(self.typical.of(each).row for each in classes)
        return (_cells(self.cells, places, *rows) + _largest(self.cells, position, most))[:most]


def _best(scores: np.ndarray, most: int) -> list[int]:
    return np.argsort(-scores, kind="stable")[:most].tolist()


@lru_cache(2**14)
def _text(value: float | str, kind: str) -> str:
    return clipped(value) if isinstance(value, str) else number_text(value, kind)


def _cells(cells: Cells, places: list[int], *rows: np.ndarray) -> list[Cell]:
    named = ((place, *cells.names[place]) for place in places)
    return [Cell(clipped(name), *(_text(row[place], kind) for row in rows)) for place, name, kind in named]


def _largest(cells: Cells, position: int, most: int) -> list[Cell]:
    """Returns the row's largest entries in each sparse column."""
    rows = [(clipped(column.name), column.values[position]) for column in cells.sparse]
    return [
        Cell(f"{name}[{row.indices[i]}]", number_text(float(row.data[i])))
        for name, row in rows
        for i in np.argsort(-abs(row.data.astype(float)), kind="stable")[:most]
    ]
