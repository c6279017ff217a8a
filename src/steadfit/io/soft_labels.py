"""A row's class probabilities as its label."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from steadfit.data.cells import is_missing, object_array
from steadfit.data.label_lists import parsed_container
from steadfit.data.votes import PROBABILITIES, Votes
from steadfit.errors import InputError
from steadfit.io.parsing import parse_number, to_numbers
from steadfit.wording import listed

ROUNDING = 0.03  # by which a row's sum may miss 1
FEWEST_TO_TELL = 20  # rows, to tell counts of classes from votes that are numbers


def soft_labels(labels: Any, place: str) -> Votes | None:
    """From an N×K array, or from cells that each hold a list or a record of probabilities. None for other labels."""
    if getattr(labels, "ndim", 1) == 2:
        values = np.asarray(labels)
        return _votes(values, range(values.shape[1]), place) if values.dtype.kind == "f" else None
    if labels.dtype.kind in "biuf":
        return None
    first = _container(next((cell for cell in labels if not is_missing(cell)), None))
    if first is None or len(first) < 2:
        return None
    cells = [{} if is_missing(cell) else _container(cell) for cell in labels]
    if any(cell is None for cell in cells):
        return None
    frame = pd.DataFrame(cells, index=range(len(cells)))
    is_numeric = all(dtype.kind in "iuf" for dtype in frame.dtypes)
    return _votes(frame.to_numpy(float), frame.columns.tolist(), place) if is_numeric else None


def probability_columns(frame: pd.DataFrame, place: str) -> Votes | None:
    """From a column for each class, of probabilities, percentages or counts. None if they hold labels instead."""
    for cell in frame.head(200).to_numpy(object).flat:
        if isinstance(cell, str) and cell.strip() and parse_number(cell) is None and parse_number(cell, ",") is None:
            return None
    values = np.column_stack([to_numbers(cells).values for _, cells in frame.items()])
    is_blank = np.isnan(values)
    sums = np.nansum(values, 1)
    # Zeros beside empty cells are votes for the class 0, not a row that was left out.
    sums = sums[~is_blank.all(1) & ((sums > 0) | is_blank.any(1))]
    if len(sums) < FEWEST_TO_TELL or 2 * len(sums) < len(values) or (values < 0).any() or not np.median(sums):
        return _votes(values, frame.columns.tolist(), place)
    # Annotators tend to agree, so their numbers rise and fall together. Those of classes add up to a total.
    total, complete = np.median(sums), values[~is_blank.any(1)]
    if np.mean(abs(sums / total - 1) <= ROUNDING) > 0.95 and np.nan_to_num(values).var(0).any():
        return _votes(values / total, frame.columns.tolist(), place, is_certain=True)
    votes = _votes(values, frame.columns.tolist(), place)
    if votes is None and len(complete) >= FEWEST_TO_TELL and complete.sum(1).var() < 0.6 * complete.var(0).sum():
        raise InputError(
            f"The columns {listed(frame.columns)} of {place} look like counts of each class, not like annotators; "
            "divide each row by its total or, if they are annotators, give each vote a line and use --annotator."
        )
    return votes


def _container(cell: Any) -> Mapping[Any, Any] | None:
    cell = parsed_container(cell) if isinstance(cell, str) else cell
    if isinstance(cell, list | tuple | np.ndarray):
        return dict(enumerate(cell))
    return cell if isinstance(cell, Mapping) else None


def _votes(values: np.ndarray, classes: Sequence[Any], place: str, is_certain: bool = False) -> Votes | None:
    values = np.nan_to_num(values)
    sums, is_fraction = values.sum(1), (values > 0) & (values < 1)
    is_filled = values.any(1)
    is_off = is_filled & ((abs(sums - 1) > ROUNDING) | (values < 0).any(1))
    if len(classes) < 2 or not (is_fraction.any() or is_certain) or is_off[is_filled].mean() > 0.5:
        return None
    if is_off.any():
        row = int(is_off.argmax())
        raise InputError(
            f"{place} holds class probabilities, but those of row {row} add up to {sums[row]:.3g} of the whole; "
            "make each row's add up to the same, or leave them all empty."
        )
    rows, columns = np.nonzero(values)
    strengths = (values[rows, columns] / sums[rows]).astype(np.float64)
    return Votes(rows, np.zeros_like(rows), object_array(classes)[columns], strengths, (PROBABILITIES,))
