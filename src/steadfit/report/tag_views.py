"""Which tags are missed or spare, among the wrong labels."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from steadfit.audit.summary import Audit
from steadfit.data.cells import cell_text
from steadfit.data.tag_sets import matrix_of, split
from steadfit.report.row_views import clipped

MOST_LISTED = 40


@dataclass(frozen=True)
class TagLine:
    name: str
    rows: int
    missing: int
    spare: int
    missed_rate: float  # by estimate, of the rows where it is true


def mistakes_in(line: Any) -> list[str]:
    """Names those of a line of the audit, as the list's filter does."""
    given, suggested = set(split(line.given)), set(split(line.suggested))
    changes = {"missing": suggested - given, "spare": given - suggested}
    return [f"{clipped(tag)}: {kind}" for kind, tags in changes.items() for tag in sorted(tags)]


def tag_lines(audit: Audit, tags: np.ndarray) -> list[TagLine]:
    """Returns those with the most mistakes, flagged or confirmed."""
    table = audit.table
    wrong = table[table["flagged"] | table["row"].isin(audit.confirmed)]
    counts = Counter(mistake for line in wrong.itertuples() for mistake in mistakes_in(line))
    rows, names = np.ravel(matrix_of(table["given"].to_numpy(object), tags).sum(0)), map(clipped, map(cell_text, tags))
    lines = [
        TagLine(name, int(count), counts[f"{name}: missing"], counts[f"{name}: spare"], float(rates[1, 0]))
        for name, count, rates in zip(names, rows, audit.transition, strict=True)
    ]
    return sorted(lines, key=lambda line: (-line.missing - line.spare, -line.rows))[:MOST_LISTED]
