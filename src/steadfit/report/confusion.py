"""Which classes are mistaken for which, counted among the flagged rows. The cost does not grow with the classes."""

from collections import Counter
from dataclasses import dataclass

import pandas as pd

from steadfit.report.looks import clipped

MOST_PAIRS, MOST_CLASSES = 10, 12


@dataclass(frozen=True)
class Line:
    """The rows that were given one label."""

    name: str
    rows: int
    flagged: int
    counts: list[int]  # of flagged rows, by the suggested class


@dataclass(frozen=True)
class Confusion:
    pairs: list[tuple[str, str, int]]  # given, suggested, rows
    grid: list[Line]  # the classes of the commonest pairs


def confusion_of(table: pd.DataFrame) -> Confusion:
    flagged = table[table["flagged"]]
    counts = Counter(zip(flagged["given"].tolist(), flagged["suggested"].tolist(), strict=True))
    rows, flags = table["given"].value_counts().to_dict(), flagged["given"].value_counts().to_dict()
    ranked = counts.most_common()
    involved = list(dict.fromkeys(name for pair, _ in ranked for name in pair))[:MOST_CLASSES]
    involved.sort(key=lambda name: (len(str(name)) if str(name).isdigit() else 0, str(name)))
    return Confusion(
        [(clipped(given), clipped(suggested), count) for (given, suggested), count in ranked[:MOST_PAIRS]],
        [
            Line(clipped(name), rows.get(name, 0), flags.get(name, 0), [counts[name, other] for other in involved])
            for name in involved
        ],
    )
