"""A number for each row."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from steadfit.data.cells import cell_text, object_array
from steadfit.data.examples import Column
from steadfit.data.label_lists import CONTAINERS, sole_label
from steadfit.errors import InputError, warn
from steadfit.io.parsing import parse_number, to_numbers
from steadfit.io.spellings.spelling import NumberReader, Read, ValueSpelling
from steadfit.wording import counted, listed

LARGEST = 1e100  # so that squares can be summed
NEGLIGIBLE = 1e-5  # of a number, for a rounding of it to be no correction: about six digits are left


@dataclass(frozen=True)
class NumberSpelling(ValueSpelling):
    """`form` is the decimal mark."""

    target, noun, stored_as = "number", ("number", "numbers"), "number"
    asked_for, may_scatter = "true value", True

    @property
    def counted(self) -> str:
        return "one number each"

    def read(self, cells: pd.Series, place: str, in_file: bool = True, numbers: NumberReader | None = None) -> Read:
        if cells.dtype == object:
            cells = cells.map(lambda cell: sole_label(cell) if isinstance(cell, CONTAINERS) else cell)
        try:
            values, unread, mark = numbers(cells) if numbers else to_numbers(cells, self.form or None)
        except InputError as error:
            raise InputError(f"{place}, {error}") from None
        if len(unread) > np.isfinite(values).sum():
            raise InputError(
                f"Unknown label type: {place} should hold numbers, but has {listed(dict.fromkeys(unread), 3)}; "
                "choose another column with --label, or another --target."
            )
        if unread:
            cell = counted(len(unread), "cell")
            warn(f"In {place}, {cell} without a number ({listed(dict.fromkeys(unread), 3)}) counted as no label.")
        if (is_huge := np.abs(values) > LARGEST).any():
            raise InputError(
                f"{place} contains infinity or a value too large, in row {is_huge.argmax()}; "
                "leave the cell empty if the value is unknown."
            )
        return Read(values, replace(self, form=self.form or mark or ""))

    def read_array(self, y: Any, place: str) -> Read:
        y = y if sparse.issparse(y) or isinstance(y, pd.Series) else np.asarray(y)
        if sparse.issparse(y) or y.shape[1:] not in ((), (1,)):
            raise InputError(f"{place} should be a 1d array but has shape {y.shape}; train one model for each number.")
        if y.dtype.kind == "c":
            raise InputError(f"Complex data not supported: {place} should hold real numbers.")
        if y.ndim == 2:
            from sklearn.exceptions import DataConversionWarning

            message = "A column-vector y was passed when a 1d array was expected. Flatten it, for example with ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=5)
        return self.read(y if isinstance(y, pd.Series) else pd.Series(y.ravel()), place, in_file=False)

    def is_copied_by(self, column: Column, name: str, codes: np.ndarray, distinct: np.ndarray) -> bool:
        if column.kind != "number":
            return False
        is_same = (column.values == distinct.astype(float)[codes])[codes >= 0]
        return bool(len(is_same)) and (is_same.mean() >= 0.99 or column.name == "original_label")

    def answer(self, text: str) -> str:
        """Our own files have a point, whatever the data has."""
        readings = {mark: number for mark in ".," if (number := parse_number(text, mark)) is not None}
        number = next(iter(readings.values()), None)
        if len(set(readings.values())) > 1 and "," in text:
            number = readings[self.form or "."]
        if number is None or not abs(number) <= LARGEST or not any(map(str.isdigit, text)):
            raise InputError(f"The answer {listed([text])} is no number; give the right value, or answer (drop).")
        return cell_text(number)

    def unrounded(self, answers: pd.DataFrame, labels: pd.Series) -> pd.DataFrame:
        """An answer that repeats the `given` on its line confirms the label, however few digits were shown."""
        said, given = (answers[name].to_numpy(object, copy=True) for name in ("label", "given"))
        for at, label in enumerate(labels.reindex(answers["row"]).tolist()):
            answer, shown, exact = map(self._number, (said[at], given[at], label))
            tolerance = math.inf if answer == shown else NEGLIGIBLE
            for texts, number in ((said, answer), (given, shown)):
                if number != exact and _is_rounded(number, exact, tolerance):
                    texts[at] = cell_text(label)
        return answers.assign(
            label=pd.Series(said, answers.index, object), given=pd.Series(given, answers.index, object)
        )

    def stands_for(self, shown: Any, exact: Any) -> bool:
        return shown == exact or _is_rounded(self._number(shown), self._number(exact), NEGLIGIBLE)

    def _number(self, cell: Any) -> float:
        """Returns NaN for an empty cell, or one such as (drop)."""
        try:
            return float(self.answer(cell_text(cell)))
        except InputError:
            return math.nan

    def value(self, text: str) -> float:
        return float(text)

    def parts(self, label: str) -> list[str]:
        return []

    def with_added(self, answers: pd.DataFrame) -> np.ndarray:
        return self.classes

    def written(self, labels: Iterable[Any], cells: np.ndarray) -> list[Any]:
        if any(isinstance(cell, str) and cell.strip() for cell in cells):
            return [cell_text(label).replace(".", self.form or ".") for label in labels]
        return [int(label) if float(label).is_integer() and abs(label) < 2**53 else label for label in labels]

    def as_array(self, labels: np.ndarray) -> np.ndarray:
        return object_array(labels.tolist()).astype(np.float64)

    def shown(self, label: Any) -> str:
        return "" if pd.isna(label) else f"{label:.15g}"

    def for_python(self, labels: pd.Series) -> pd.Series:
        return labels.astype(np.float64)


def _is_rounded(shown: float, exact: float, tolerance: float) -> bool:
    """Whether it is the exact number to fewer decimals, with a half rounded either way. Whole numbers lose no digit."""
    decimals = len(np.format_float_positional(shown).partition(".")[2])
    half = 0.5 * 10.0**-decimals + 2 * math.ulp(exact)
    return abs(shown - exact) <= half and math.isclose(shown, exact, rel_tol=tolerance)
