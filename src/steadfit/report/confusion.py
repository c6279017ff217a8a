"""Which classes are mistaken for which, among the wrong labels. The cost does not grow with the classes."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd

from steadfit.report.row_views import clipped

MOST_LISTED, WIDEST_GRID = 10, 12


@dataclass(frozen=True)
class Line:
    """The rows that were given one label."""

    name: str
    rows: int
    wrong: int
    counts: list[int]  # in a grid: of those, by the suggested class


@dataclass(frozen=True)
class Confusion:
    pairs: list[tuple[str, str, int]]  # given, suggested, rows
    lines: list[Line]  # all the classes involved if they fit in a grid, or else those with the most wrong labels
    is_grid: bool


def confusion_of(table: pd.DataFrame, confirmed: Collection[int] = ()) -> Confusion:
    """Counts the flagged rows, and the rows whose label a check has `confirmed` to be wrong."""
    wrong = table[table["flagged"] | table["row"].isin(confirmed)]
    counts = Counter(zip(wrong["given"].tolist(), wrong["suggested"].tolist(), strict=True))
    rows, totals = table["given"].value_counts().to_dict(), Counter(wrong["given"].tolist())
    involved = {name for pair in counts for name in pair}
    if is_grid := len(involved) <= WIDEST_GRID:
        listed = across = sorted(involved, key=lambda name: (len(str(name)) if str(name).isdigit() else 0, str(name)))
    else:
        listed, across = [name for name, _ in totals.most_common(MOST_LISTED)], []
    return Confusion(
        [(clipped(given), clipped(suggested), count) for (given, suggested), count in counts.most_common(MOST_LISTED)],
        [Line(clipped(name), rows.get(name, 0), totals[name], [counts[name, to] for to in across]) for name in listed],
        is_grid,
    )
