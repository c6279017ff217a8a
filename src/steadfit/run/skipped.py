"""skipped.csv: the rows that were put aside on the review page."""

from pathlib import Path

import numpy as np

from steadfit.data.identity import Identities
from steadfit.io.answers import references_in
from steadfit.io.table_files import read_table
from steadfit.io.write import write_table
from steadfit.run.manifest import undamaged

SKIPPED = "skipped.csv"


def read_skips(run: Path, identities: Identities) -> np.ndarray:
    """Their positions. A line whose row has changed since counts for nothing."""
    if not (run / SKIPPED).exists():
        return np.zeros(0, np.int64)
    with undamaged(run, SKIPPED) as path:
        lines = references_in(read_table(path, expected=["row"]).frame, path, "row", None, "key")
    positions = identities.positions(identities.find(lines))
    return positions[positions >= 0]


def write_skips(run: Path, identities: Identities, positions: np.ndarray) -> None:
    write_table(identities.references(identities.rows[positions])[["row", "key"]], run / SKIPPED)
