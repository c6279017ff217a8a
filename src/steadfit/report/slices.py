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


def slice_members(examples: Examples, table: pd.DataFrame | None) -> dict[str, np.ndarray]:
    """Returns, by the tag of each slice that is shown, which rows it holds."""
    if table is None or not len(table):
        return {}
    shown, rows = (
        set(zip(table["column"][:MOST_SHOWN], table["value"][:MOST_SHOWN], strict=True)),
        np.arange(len(examples)),
    )
    slices = (each for partition in partitions_of(examples) for each in partition.slices)
    return {
        slice_tag(each.column, each.value): np.isin(rows, each.rows)
        for each in slices
        if (each.column, each.value) in shown
    }


def slice_tag(column: str, value: str) -> str:
    """Returns the name of a slice in the filter of a list."""
    return f"{clipped(column)}: {clipped(value)}"
