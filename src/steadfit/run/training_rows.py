"""A RUN's training rows, to compare other data with. The RUN does not hold them, so they are read again."""

import warnings
from pathlib import Path

from steadfit.data.examples import Examples
from steadfit.errors import DataWarning, InputError
from steadfit.run.folder import load_findings
from steadfit.run.source import source_of

NOT_AT_HAND = (
    "Rows that repeat training rows were not looked for: the training data has moved, changed, or was no file."
)


def training_rows(run: Path) -> Examples | None:
    try:
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # the fit gave them
            return source_of(load_findings(run), None)[0]
    except InputError:
        return None
