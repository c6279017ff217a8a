"""What the report says of where the mistakes come from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from steadfit.data.examples import Examples
from steadfit.report.row_views import clipped
from steadfit.slices.candidates import partitions_of

MOST_SHOWN = 60


@dataclass(frozen=True)
class Slices:
    """Each entry is a line of slices.csv."""

    noisy: list[dict[str, Any]]
    questions: list[dict[str, Any]]
    lines: list[dict[str, Any]]  # the worst
    total: int
    not_compared: int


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
    return Slices(noisy, questions, lines, len(table), int((table["status"] == "not compared").sum()))


def slice_members(examples: Examples, table: pd.DataFrame | None) -> dict[str, np.ndarray]:
    """Returns, by the tag of each slice that is shown, which rows it holds."""
    if table is None or not len(table):
        return {}
    lines, rows = table[:MOST_SHOWN], np.arange(len(examples))
    status = dict(zip(zip(lines["column"], lines["value"], strict=True), lines["status"], strict=True))
    slices = ((each.column, each.value, each.rows) for whole in partitions_of(examples) for each in whole.slices)
    members = {(column, value): np.isin(rows, own) for column, value, own in slices if (column, value) in status}
    # A question is about those of its rows that no noisy slice accounts for.
    is_noisy = np.any([each for name, each in members.items() if status[name] == "noisy"], 0)
    return {
        slice_tag(*name): each & ~is_noisy if status[name] in ("question", "answered") else each
        for name, each in members.items()
    }


def slice_tag(column: str, value: str) -> str:
    """Returns the name of a slice in the filter of a list."""
    return f"{clipped(column)}: {clipped(value)}"
