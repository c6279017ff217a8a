"""Which classes are mistaken for which, counted among the flagged rows. The cost does not grow with the classes."""

from collections import Counter
from dataclasses import dataclass

import pandas as pd

from steadfit.report.row_views import clipped

MOST_LISTED, WIDEST_GRID = 10, 12


@dataclass(frozen=True)
class Line:
    """The rows that were given one label."""

    name: str
    rows: int
    flagged: int
    counts: list[int]  # in a grid: of flagged rows, by the suggested class


@dataclass(frozen=True)
class Confusion:
    pairs: list[tuple[str, str, int]]  # given, suggested, rows
    lines: list[Line]  # all the classes involved if they fit in a grid, or else those with the most flagged rows
    is_grid: bool


def confusion_of(table: pd.DataFrame) -> Confusion:
    flagged = table[table["flagged"]]
    counts = Counter(zip(flagged["given"].tolist(), flagged["suggested"].tolist(), strict=True))
    rows, flags = table["given"].value_counts().to_dict(), Counter(flagged["given"].tolist())
    involved = {name for pair in counts for name in pair}
    if is_grid := len(involved) <= WIDEST_GRID:
        listed = across = sorted(involved, key=lambda name: (len(str(name)) if str(name).isdigit() else 0, str(name)))
    else:
        listed, across = [name for name, _ in flags.most_common(MOST_LISTED)], []
    return Confusion(
        [(clipped(given), clipped(suggested), count) for (given, suggested), count in counts.most_common(MOST_LISTED)],
        [Line(clipped(name), rows.get(name, 0), flags[name], [counts[name, to] for to in across]) for name in listed],
        is_grid,
    )
