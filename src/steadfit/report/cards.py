"""What a card in the report holds of a row."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from steadfit.audit.reasons import without_opening
from steadfit.audit.typical import Cells
from steadfit.data.examples import Examples
from steadfit.report.cell_views import clipped, whole_row
from steadfit.report.listing import Member, Shown
from steadfit.report.row_views import Content, RowView, Size, Viewer, id_text

CARD = Size(side=160, texts=10, characters=2000, cells=4, fills=False)
MOST_COLUMNS, WIDEST_VECTOR = 2000, 256  # of a whole row; the entries of a wider vector mean nothing to a person


def columns_of(cells: Cells) -> list[str]:
    """Returns the names of the cells that a card holds as its whole row."""
    return [clipped(cells.names[place][0]) for place in cells.order[:MOST_COLUMNS]] if _is_readable(cells) else []


def shown(content: Content, cells: Cells, position: int, why: str = "") -> Shown:
    return Shown(content, whole_row(cells, position)[:MOST_COLUMNS] if _is_readable(cells) else [], why)


def judged_rows(viewer: Viewer, positions: np.ndarray) -> Iterator[list[Shown]]:
    """Yields the contents of a card for each row, with what speaks for its suggestion."""
    for position, look in zip(positions.tolist(), telling_looks(viewer, positions), strict=True):
        yield [shown(look, viewer.cells, position, without_opening(look.reason, look.given, look.suggested))]


def telling_looks(viewer: Viewer, positions: np.ndarray) -> Iterator[RowView]:
    """Yields views without the cells that are just as is typical of the label, which say nothing against it."""
    for look in viewer.looks(positions, CARD):
        yield replace(look, cells=[cell for cell in look.cells if cell.value != cell.given] or look.cells)


def member_of(examples: Examples, position: int, label: object, note: str = "") -> Member:
    row = int(examples.rows[position])
    return Member(row, id_text(examples.ids[position], row), clipped(label), note=note)


def _is_readable(cells: Cells) -> bool:
    return len(cells.entries) - len(cells.numeric) < WIDEST_VECTOR
