"""What the report shows of the data itself. It is gathered while the data is at hand, and small at any size."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from steadfit.audit.summary import Audit
from steadfit.data.examples import Examples, Skipped
from steadfit.report.row_views import RowView, Size, Viewer, clipped

# These bound the size of the page.
MOST_SUSPECTS, MOST_CONFLICTS, MOST_SKIPPED, MOST_LISTED = 60, 12, 100, 8
CARD = Size(side=192, texts=3, characters=500, cells=4)


@dataclass(frozen=True)
class Conflict:
    """Rows with the same inputs and different labels."""

    look: RowView
    size: int
    rows: list[int]  # the first few
    labels: list[tuple[str, int]]  # the commonest, with their counts


@dataclass(frozen=True)
class Excerpts:
    suspects: list[RowView] = field(default_factory=list)
    conflicts: list[Conflict] = field(default_factory=list)
    conflict_count: int = 0
    conflicting_rows: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    skipped_count: int = 0


def excerpts_of(examples: Examples, audit: Audit, keys: np.ndarray) -> Excerpts:
    table = audit.table
    viewer = Viewer(examples, table)
    flagged = np.flatnonzero(table["flagged"])
    suspects = flagged[np.argsort(-table["p_wrong"].to_numpy()[flagged], kind="stable")[:MOST_SUSPECTS]]

    groups = np.where(viewer.codes >= 0, pd.factorize(keys)[0], -1)
    sizes = _conflict_sizes(groups, viewer.codes)
    conflicts = []
    for group in sizes.nlargest(MOST_CONFLICTS).index:
        members = np.flatnonzero(groups == group)
        labels = Counter(table["given"].iloc[members].tolist()).most_common(MOST_LISTED)
        rows = examples.rows[members[:MOST_LISTED]].tolist()
        conflicts.append(
            Conflict(viewer.look(members[0], CARD), len(members), rows, [(clipped(a), n) for a, n in labels])
        )

    return Excerpts(
        [viewer.look(position, CARD) for position in suspects],
        conflicts,
        len(sizes),
        int(sizes.sum()),
        [Skipped(each.row, clipped(each.id, 200), each.reason) for each in examples.skipped[:MOST_SKIPPED]],
        len(examples.skipped),
    )


def _conflict_sizes(groups: np.ndarray, labels: np.ndarray) -> pd.Series:
    """The number of rows in each group that has several labels."""
    spans = pd.Series(labels[groups >= 0]).groupby(groups[groups >= 0]).agg(["min", "max", "size"])
    return spans["size"][spans["min"] < spans["max"]]
