"""What the report says of where the mistakes come from."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from steadfit.report.row_views import clipped

MOST_SHOWN = 60


@dataclass(frozen=True)
class Slices:
    """Each entry is a line of slices.csv."""

    noisy: list[dict[str, Any]]
    questions: list[dict[str, Any]]
    lines: list[dict[str, Any]]  # the worst
    total: int
    untried: int


def slices_shown(table: pd.DataFrame | None) -> Slices | None:
    if table is None:
        return None
    lines = [
        line
        | {
            "column": clipped(line["column"]),
            "value": clipped(line["value"]),
            "tag": slice_tag(line["column"], line["value"]),
        }
        for line in table[:MOST_SHOWN].to_dict("records")
    ]
    noisy, questions = ([line for line in lines if line["status"] == status] for status in ("noisy", "question"))
    return Slices(noisy, questions, lines, len(table), int((table["status"] == "untried").sum()))


def slice_tag(column: str, value: str) -> str:
    """Returns the name of a slice in the filter of a list."""
    return f"{clipped(column)}: {clipped(value)}"
