"""How unlikely it is that two rows of a table are alike by chance, as they are where it has few possible values."""

import warnings

import numpy as np
from scipy import sparse

from steadfit.data.examples import Column, Examples

WIDEST = 512  # entries of a vector that stands for a table's columns
SURVEYED = 1000  # rows
BLOCK = 2**21  # numbers
MOST_ROUNDED = 0.02  # of a column's standard deviation


def is_table(examples: Examples) -> bool:
    narrow = [column for column in examples.of_kind("vectors") if column.values.shape[1] <= WIDEST]
    return len(examples.of_kind("number", "date", "category") + narrow) == len(examples.inputs)


def evidence_of_copying(
    asked: Examples, rows: np.ndarray, known: Examples, twins: np.ndarray, around: np.ndarray
) -> np.ndarray:
    """Minus the log of the chance that one of the rows `around` a row (-1 for none) is as like it as its twin is.

    In each column, a share of them come as close as the twin does. The shares multiply.
    """
    evidence, own_columns = np.zeros(len(rows)), {column.name: column for column in asked.inputs}
    for column in known.inputs if len(rows) else ():
        step = _least_step(column) if column.kind != "category" else None
        size = max(1, BLOCK // (around.shape[1] * (column.values.shape[1] if column.kind == "vectors" else 1)))
        for part in (slice(start, start + size) for start in range(0, len(rows), size)):
            values, counts = _taken(own_columns[column.name], rows[part, None]), around[part, :, None] >= 0
            gaps, twin_gaps = (_gaps(values, _taken(column, at)) for at in (around[part], twins[part, None]))
            as_close = ((gaps <= twin_gaps) & counts).sum(1)
            shares = (as_close + 1) / (counts.sum(1) + 1)
            if step is not None:  # where none comes as close, the more digits agree, the rarer that is
                width, spread = np.maximum(2 * twin_gaps[:, 0], step), 2 * np.where(np.isfinite(gaps), gaps, 0).mean(1)
                shares = np.where(as_close == 0, np.fmin(shares, _ratio(width, spread)), shares)
            evidence[part] -= np.log(shares).sum(1)
    return evidence


def state_other_facts(asked: Examples, rows: np.ndarray, known: Examples, twins: np.ndarray) -> np.ndarray:
    """Returns for each pair whether two whole numbers, such as ages, differ by more than rounding explains."""
    differ, own_columns = np.zeros(len(rows), bool), {column.name: column for column in asked.inputs}
    for column in known.of_kind("number", "vectors") if len(rows) else ():
        with warnings.catch_warnings(action="ignore"):  # of columns that are empty
            limit = MOST_ROUNDED * np.nanstd(_surveyed(column), 0)
        size = BLOCK // len(limit)
        for part in (slice(start, start + size) for start in range(0, len(rows), size)):
            ours, theirs = _taken(own_columns[column.name], rows[part]), _taken(column, twins[part])
            differ[part] |= ((ours % 1 == 0) & (theirs % 1 == 0) & (_gaps(ours, theirs) > limit)).any(1)
    return differ


def _surveyed(column: Column) -> np.ndarray:
    return _taken(column, np.unique(np.linspace(0, column.values.shape[0] - 1, SURVEYED, dtype=int)))


def steps_between_values(column: Column) -> np.ndarray:
    """In a sample of the rows: for each entry, the gaps between its sorted values."""
    return np.diff(np.sort(_surveyed(column), axis=0), axis=0)


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return (part / whole).clip(1e-12)


def _least_step(column: Column) -> np.ndarray:
    steps = steps_between_values(column)
    least = np.where(steps > 0, steps, np.inf).min(0, initial=np.inf)
    return np.where(np.isfinite(least), least, 1)


def _taken(column: Column, positions: np.ndarray) -> np.ndarray:
    """With one more axis, for the column's entries."""
    values = column.values[positions.ravel()]
    values = (values.toarray() if sparse.issparse(values) else values).reshape(*positions.shape, -1)
    return values if column.kind == "category" else np.where(np.isfinite(values), values, np.nan).astype(float)


def _gaps(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    if values.dtype == object:
        return values != others
    with np.errstate(over="ignore"):
        gaps = np.nan_to_num(abs(values - others), nan=np.inf, posinf=np.inf)
    return np.where(np.isnan(values) & np.isnan(others), 0, gaps)
