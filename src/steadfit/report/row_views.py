"""How a row looks to a person: its picture, its texts, and the columns that tell most about its class."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from steadfit.audit.typical import Cells, Typical, is_picture
from steadfit.data.cells import cell_text
from steadfit.data.examples import Column, Examples
from steadfit.data.votes import Votes
from steadfit.io.spellings import spelling_of
from steadfit.report.cell_views import NAME_LENGTH, Cell, ClassCells, clipped, number_text
from steadfit.report.pictures import data_url, picture_of
from steadfit.wording import counted

__all__ = ["Cell", "Content", "RowView", "Size", "Viewer", "clipped", "content_of", "id_text", "number_text"]

CHUNK = 256  # rows
MOST_VOTED, MOST_VOTERS = 6, 5


@dataclass(frozen=True)
class Size:
    side: int  # of the picture
    texts: int
    characters: int  # of each text
    cells: int
    fills: bool = True  # whether further cells follow those that a reason names


@dataclass(frozen=True)
class Content:
    picture: str | None  # a data URL
    texts: list[tuple[str, str]]
    cells: list[Cell]
    votes: list[tuple[str, str]]  # each label and who gave it, the commonest first


@dataclass(frozen=True)
class RowView(Content):
    row: int
    id: str
    given: str
    suggested: str
    p_wrong: float
    reason: str


def content_of(examples: Examples, position: int, size: Size, cells: list[Cell]) -> Content:
    column = next(filter(is_picture, examples.inputs), None)
    image = column and picture_of(column, position, size.side)
    texts = [
        (clipped(column.name), clipped(_text(column, position), size.characters))
        for column in examples.of_kind("text", "tokens")[: size.texts]
    ]
    votes = _votes(examples.votes, examples.rows[position]) if examples.votes else []
    return Content(data_url(image) if image else None, texts, cells, votes)


def id_text(id_: object, row: int) -> str:
    """Returns the id to show, which is empty if it only repeats the row number."""
    return "" if cell_text(id_) == str(row) else clipped(id_, 2 * NAME_LENGTH)


class Viewer:
    """Makes the views of rows, which are named by their position among the examples. `table` is the audit's."""

    def __init__(self, examples: Examples, table: pd.DataFrame) -> None:
        self.examples, self.table, self.cells = examples, table, Cells(examples)
        self.picture, self.spelling = next(filter(is_picture, examples.inputs), None), spelling_of(examples.schema)
        self.entries = [(clipped(name), kind) for name, kind in self.cells.entries]
        codes, names = pd.factorize(table["given"])
        self._codes = {cell_text(name): code for code, name in enumerate(names)}
        self.by_class = ClassCells(Typical(self.cells, codes, (table["p_wrong"].to_numpy() < 0.5) & (codes >= 0)))

    def look(self, position: int, size: Size) -> RowView:
        return next(self.looks(np.array([position]), size))

    def looks(self, positions: np.ndarray, size: Size) -> Iterator[RowView]:
        for start in range(0, len(positions), CHUNK):
            chunk = positions[start : start + CHUNK]
            for position, line in zip(chunk.tolist(), self.table.iloc[chunk].itertuples(index=False), strict=True):
                row, suggested = int(line.row), self._codes.get(cell_text(line.suggested), -1)
                cells = (
                    self.by_class.for_suggestion(position, suggested, line.reason, size.cells, size.fills)
                    if self.examples.schema.has_classes
                    else self.by_class.oddest(position, size.cells)
                )
                yield RowView(
                    **vars(content_of(self.examples, position, size, cells)),
                    row=row,
                    id=id_text(line.id, row),
                    given=clipped(self.spelling.shown(line.given)),
                    suggested=clipped(self.spelling.shown(line.suggested)),
                    p_wrong=float(line.p_wrong),
                    reason=line.reason,
                )


def _text(column: Column, position: int) -> str:
    value = column.values[position]
    return value if column.kind == "text" else "Tokens " + " ".join(map(str, value[value >= 0]))


def _votes(votes: Votes, row: int) -> list[tuple[str, str]]:
    by_label: dict[str, list[int]] = {}
    for vote in range(*np.searchsorted(votes.rows, [row, row + 1])):
        by_label.setdefault(clipped(votes.labels[vote]), []).append(vote)

    def who(own: list[int]) -> str:
        if votes.are_probabilities:
            return f"{votes.strengths[own].sum():.0%}"
        names = [clipped(votes.names[annotator], 24) for annotator in votes.annotators[own[:MOST_VOTERS]]]
        voters = ", ".join(names + ["…"] * (len(own) > MOST_VOTERS))
        return f"{counted(len(own), 'vote')} ({'annotator' if len(own) == 1 else 'annotators'} {voters})"

    ranked = sorted(by_label.items(), key=lambda pair: -votes.strengths[pair[1]].sum())
    return [(label, who(own)) for label, own in ranked[:MOST_VOTED]]
