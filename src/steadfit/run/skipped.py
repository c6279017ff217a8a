"""skipped.csv: the rows that were put aside on the review page."""

from pathlib import Path

import numpy as np
import pandas as pd

from steadfit.io.write import write_table
from steadfit.run.manifest import undamaged

SKIPPED = "skipped.csv"


class SkippedFile:
    """Works with positions. A line whose row has changed since counts for nothing."""

    def __init__(self, run: Path, rows: np.ndarray, keys: np.ndarray) -> None:
        self.run, self.rows, self.keys = run, pd.Index(rows), keys

    def positions(self) -> np.ndarray:
        if not (self.run / SKIPPED).exists():
            return np.zeros(0, np.int64)
        with undamaged(self.run, SKIPPED) as path:
            lines = pd.read_csv(path, dtype={"key": str})
            positions = self.rows.get_indexer(lines["row"])
            return positions[(positions >= 0) & (self.keys[positions] == lines["key"].to_numpy())]

    def write(self, positions: np.ndarray) -> None:
        write_table(pd.DataFrame({"row": self.rows[positions], "key": self.keys[positions]}), self.run / SKIPPED)
