"""True labels, for scoring."""

from pathlib import Path

import numpy as np

from steadfit.data.examples import Examples
from steadfit.errors import InputError
from steadfit.io.answers import read_answers


def read_truth(path: Path, examples: Examples, encoding: str | None = None) -> np.ndarray:
    """Each example's true label, or None where the file gives none."""
    if not path.is_file():
        raise InputError(f"{path} does not exist; true labels are a table with the columns row and label.")
    answers, rows = read_answers(path, encoding), len(examples) + len(examples.skipped)
    if (answers["row"] >= rows).any():
        raise InputError(
            f"{path} names row {answers['row'].max():,}, but the data has {rows:,} rows, counted from 0; "
            "give the true labels of this data."
        )
    truth = np.full(rows, None)
    truth[answers["row"].to_numpy()] = answers["label"].to_numpy()
    return truth[examples.rows]
