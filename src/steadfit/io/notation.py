"""Working out a table's decimal mark and its order of day and month."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import pandas as pd

from steadfit.data.examples import Kind, Schema
from steadfit.io.parsing import Clues, DecimalMark, date_order_of, decimal_mark_of, looks_like_date

_CUSTOMARY_MARKS = {";": ",", ",": "."}
_HEAD_ROWS, _HEAD_COLUMNS = 50, 200


def table_decimal_mark(frame: pd.DataFrame) -> DecimalMark | None:
    """The mark of those columns that leave no doubt, to settle the others."""
    return decimal_mark_of(_written_cells(frame.iloc[:_HEAD_ROWS, :_HEAD_COLUMNS]))


def _written_cells(frame: pd.DataFrame) -> list[str]:
    written = [cells for _, cells in frame.items() if not pd.api.types.is_numeric_dtype(cells.dtype)]
    return [cell for cells in written for cell in cells.tolist() if isinstance(cell, str)]


class Notation:
    """A table's own conventions come first, and the training data's only fill in for them.

    `origins` maps the inputs of `trained` to the frame's names. With `is_training_data`, the table is the one that
    `trained` describes.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        trained: Schema | None,
        origins: Mapping[str, str | None],
        separator: str | None,
        is_training_data: bool,
        strict: bool,
    ) -> None:
        self.frame, self.origins, self.separator, self.is_training_data = frame, origins, separator, is_training_data
        self.inputs, self.trained = (trained.inputs, trained.notation) if trained else ({}, {})
        self.strict, self.last_years = strict, trained.last_years if trained else {}

    def clues(self, name: str, kind: Kind) -> Clues:
        return replace(self._notation_of(name, kind), strict=self.strict, last_year=self.last_years.get(name))

    def _notation_of(self, name: str, kind: Kind) -> Clues:
        trained = self.trained.get(name)
        if kind == "date":
            return Clues(trained if self.is_training_data and trained else self._order, trained)
        # Training data that mixed both marks says more of this column than the other columns do.
        is_foreign = self._mark not in self._trained_marks
        if self._mark or self.is_training_data:
            return Clues(self._mark if self._mark and is_foreign else trained or self._mark or ".", trained)
        return Clues(None, trained, self._customary_mark)

    def _columns_of(self, kind: Kind) -> pd.DataFrame:
        """Extra columns have no say in how a model's own are read."""
        names = [origin for name, origin in self.origins.items() if origin and self.inputs[name] == kind]
        return self.frame[names[:_HEAD_COLUMNS]] if names else self.frame

    @cached_property
    def _trained_marks(self) -> set[str]:
        return set(self.trained.values())

    @cached_property
    def _mark(self) -> str | None:
        return table_decimal_mark(self._columns_of("number"))

    @cached_property
    def _customary_mark(self) -> str | None:
        mark = _CUSTOMARY_MARKS.get(self.separator or "")
        return mark if mark and table_decimal_mark(self.frame) in (None, mark) else None

    @cached_property
    def _order(self) -> str | None:
        cells = _written_cells(self._columns_of("date").iloc[: 20 * _HEAD_ROWS, :_HEAD_COLUMNS])
        return date_order_of(filter(looks_like_date, set(cells)))
