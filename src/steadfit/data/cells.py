"""Cells and column names as a person would type them."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import datetime, time
from typing import Any

import numpy as np
import pandas as pd

FEW_CELLS = 256  # for which a loop is quicker than a call to pandas or Arrow
# These stand for "no value" among numbers and dates only. Among labels and categories they are words like any other.
PLACEHOLDERS = {"", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "nil", "missing", "?", ".", "-", "--", "–", "—"}
PLACEHOLDERS |= {"\\n", "<na>", "#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}


def is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (pd.api.types.is_scalar(value) and bool(pd.isna(value)))


def cell_text(value: Any) -> str:
    """Return a cell as a person would type it: 3 for 3.0, and nothing for a missing value."""
    if isinstance(value, str):
        return str(value)
    if is_missing(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating) and float(value).is_integer() and abs(float(value)) < 1e16:
        return str(int(value))
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(value)


def object_array(items: Iterable[Any]) -> np.ndarray:
    """Return a one-dimensional array, even where the items are sequences themselves."""
    return np.fromiter(items, dtype=object)


def to_texts(cells: pd.Series) -> np.ndarray:
    dtype = cells.dtype
    # Not for objects, among which 1, 1.0 and True would count as one value.
    if len(cells) > FEW_CELLS and (isinstance(dtype, pd.StringDtype | pd.CategoricalDtype) or dtype == np.int64):
        codes, distinct = cells.array.factorize()
        return _stripped([*distinct.tolist(), ""])[codes]
    if isinstance(dtype, pd.StringDtype):
        return _stripped(np.asarray(cells.array, dtype=object).tolist())
    return _stripped(cells.tolist())


def _stripped(values: list[Any]) -> np.ndarray:
    return object_array([(value if type(value) is str else cell_text(value)).strip() for value in values])


def row_names(count: int) -> np.ndarray:
    """Return the ids of rows that have no others."""
    return np.fromiter(map(str, range(count)), dtype=object, count=count)


def name_key(name: object) -> str:
    """Return a column's name without the differences of case and spacing that people do not mean."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", str(name)).casefold()).strip()
