"""Deciding whether 1,234 is a fraction, and whether 01/02/2024 has the day first.

The column's own cells decide, then the table's other columns, then the separator and the training data. The last two
are only clues, so the user is warned, and without any clue the table is refused.
"""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np
import pandas as pd

from steadfit.data.cells import PLACEHOLDERS, to_texts
from steadfit.data.examples import Kind, Schema
from steadfit.errors import InputError, warn
from steadfit.io import parsing
from steadfit.io.parsing import Parsed, parse_number, to_numbers

_DAY_FIRST, _MONTH_FIRST = "day first", "month first"
_MONTH_FIRST_WITH_DOTS = "month first, with dots"  # dots otherwise mean that the day is first
_MARK_OF_SEPARATOR = {";": ",", ",": "."}
_HEAD_ROWS, _HEAD_COLUMNS = 50, 200


def table_decimal_mark(frame: pd.DataFrame) -> str | None:
    """Return the mark of those cells that leave no doubt, to settle the others."""
    return parsing.decimal_mark_of(_written_cells(frame, _HEAD_ROWS))


def _written_cells(frame: pd.DataFrame, rows: int) -> list[str]:
    columns = (cells for _, cells in frame.iloc[:rows, :_HEAD_COLUMNS].items() if cells.dtype.kind not in "biuf")
    return [cell for cells in columns for cell in cells.tolist() if isinstance(cell, str)]


class Notation:
    """Reads one table's numbers and dates, and notes in `used` and `last_years` how it did so, for the schema.

    `found` maps the inputs of `trained` to the frame's names. With `is_training_data`, the table is the one that
    `trained` describes.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        trained: Schema,
        found: Mapping[str, str | None],
        separator: str | None,
        is_training_data: bool,
    ) -> None:
        self.frame, self.trained, self.found = frame, trained, found
        self.separator, self.is_training_data = separator, is_training_data
        self.trained_marks = set(trained.notation.values())
        self.used: dict[str, str] = {}
        self.last_years: dict[str, int] = {}

    def numbers(self, cells: pd.Series, name: str) -> Parsed:
        if cells.dtype.kind in "biufm":
            return to_numbers(cells)
        trained, settled = self.trained.notation.get(name), self._table_mark
        # Training data that mixed both marks says more about this column than the other columns do.
        if settled in self.trained_marks or (self.is_training_data and not settled):
            settled = trained or settled or "."
        parsed = to_numbers(cells, settled or trained, reads_bounds=self.trained.strict)
        if not settled and parsed.mark and (doubtful := _doubtful_number(cells)):
            mark = self._guess_mark(doubtful, cells.name, trained)
            parsed = to_numbers(cells, mark, reads_bounds=self.trained.strict)
        if used := parsed.mark or settled or trained:
            self.used[name] = used
        return parsed

    def _guess_mark(self, doubtful: str, column: object, trained: str | None) -> str:
        written, customary = "," if "," in doubtful else ".", self._separator_mark
        mark = written if written == customary else trained or "."
        is_sure = "," not in (trained, customary) if written == "." else mark == trained == customary
        if is_sure:
            return mark
        if self.trained.strict and trained is None and mark != customary:
            raise InputError(
                f"holds {doubtful}, and nothing in the table settles its decimal mark; write thousands without a "
                "separator, or a fraction with one more digit."
            )
        remedy = "write it without a thousands separator" if mark == written else "write one more digit after it"
        warn(
            f"In column {column!r}, {doubtful} was read as {parse_number(doubtful, mark):g}, since nothing in the "
            f"table settles its decimal mark; if that is wrong, {remedy}."
        )
        return mark

    def dates(self, cells: pd.Series, name: str) -> Parsed:
        """Return them as days since 1970."""
        if isinstance(cells.dtype, pd.DatetimeTZDtype) or pd.api.types.is_datetime64_dtype(cells.dtype):
            return Parsed(parsing.to_days(cells), [])
        codes, texts = pd.factorize(to_texts(cells))
        if order := self._date_order(_numeric_dates(texts), cells.name, self.trained.notation.get(name)):
            self.used[name] = order
        days = parsing.parse_dates(texts, order == _DAY_FIRST)
        if self.trained.strict:
            is_short = ~np.isnan(days) & [not re.search(r"\d{4}", text.partition(":")[0]) for text in texts]
            self.last_years[name] = self.trained.last_years.get(name) or parsing.likely_last_year(days[is_short])
            days[is_short] = parsing.in_century_up_to(self.last_years[name], days[is_short])
        is_unread = np.isnan(days) & [text.lower() not in PLACEHOLDERS for text in texts]
        return Parsed(days[codes], list(texts[codes[is_unread[codes]]]))

    def _date_order(self, dates: list[re.Match[str]], column: object, stored: str | None) -> str | None:
        trained = _MONTH_FIRST if stored == _MONTH_FIRST_WITH_DOTS else stored
        if proofs := _proofs(dates):
            order, proof = next(iter(proofs.items()))
            if len(proofs) > 1:
                fault = f"has dates in both orders ({' and '.join(proofs.values())}); write them as YYYY-MM-DD."
                if self.trained.strict:
                    raise InputError(fault)
                warn(f"Column {column!r} {fault} Those that could be either were read with the day first.")
            elif trained not in (None, order):
                warn(f"In column {column!r}, {proof} has the {order}, but in training it was {trained}.")
            return _MONTH_FIRST_WITH_DOTS if order == _MONTH_FIRST and "." in proof else order
        doubtful = next((date[0] for date in dates if int(date[1]) != int(date[2])), None)
        if doubtful is None or (self.is_training_data and stored):
            return stored
        if self._table_order:
            return self._table_order
        if "." in doubtful and trained != _MONTH_FIRST:
            return _DAY_FIRST
        if self.trained.strict and trained is None:
            raise InputError(
                f"holds {doubtful}, which could have the day or the month first; write dates as YYYY-MM-DD."
            )
        order = _DAY_FIRST if "." in doubtful and stored == _MONTH_FIRST else trained or _MONTH_FIRST
        warn(
            f"In column {column!r}, dates such as {doubtful} were read with the {order}"
            f"{', as in training' if order == trained else ''}; if that is wrong, write them as YYYY-MM-DD."
        )
        return order

    def _columns_of(self, kind: Kind) -> pd.DataFrame:
        """Extra columns have no say in how a model's own are read."""
        names = [own for name, own in self.found.items() if own and self.trained.inputs[name] == kind]
        return self.frame[names[:_HEAD_COLUMNS]] if names else self.frame

    @cached_property
    def _table_mark(self) -> str | None:
        return table_decimal_mark(self._columns_of("number"))

    @cached_property
    def _separator_mark(self) -> str | None:
        mark = _MARK_OF_SEPARATOR.get(self.separator or "")
        return mark if mark and table_decimal_mark(self.frame) in (None, mark) else None

    @cached_property
    def _table_order(self) -> str | None:
        orders = list(_proofs(_numeric_dates(set(_written_cells(self._columns_of("date"), 20 * _HEAD_ROWS)))))
        return orders[0] if len(orders) == 1 else None


def _doubtful_number(cells: pd.Series) -> str | None:
    """Return a cell such as 1,234, unless another, such as 1,5, shows the column's decimal mark."""
    doubtful = None
    for text in dict.fromkeys(cell for cell in cells.tolist() if isinstance(cell, str)):
        bare = parsing.without_bound(text.strip())
        if len(readings := {parse_number(bare, mark) for mark in ".,"}) > 1:
            if None in readings:
                return None
            doubtful = doubtful or bare
    return doubtful


def _numeric_dates(texts: Iterable[str]) -> list[re.Match[str]]:
    return [date for text in texts if (date := parsing.NUMERIC_DATE.match(text)) and parsing.looks_like_date(text)]


def _proofs(dates: list[re.Match[str]]) -> dict[str, str]:
    """Return, for each order, a date that can be read in no other."""
    return {
        order: proof
        for order, day in ((_DAY_FIRST, 1), (_MONTH_FIRST, 2))
        if (proof := next((date[0] for date in dates if int(date[day]) > 12), None))
    }
