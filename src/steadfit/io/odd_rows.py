"""Rows of a spreadsheet that are no examples: units under the header, totals and footnotes."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from steadfit.data.cells import cell_text, to_texts
from steadfit.data.examples import Column
from steadfit.errors import warn
from steadfit.io.parsing import PLACEHOLDERS, parse_number
from steadfit.wording import listed

_SUMMARY = re.compile(
    r"((grand|sub)[ -]?)?totals?\b.{0,20}"
    r"|(sum|summe|gesamt\w*|somme|totale|totaal|suma|average|mean|median|合计|合計):?",
    re.IGNORECASE,
)
_ROWS, _COLUMNS, _LAST_ROWS = 30, 50, 3


def warn_of_odd_rows(place: str, frame: pd.DataFrame, inputs: Sequence[Column], labels: np.ndarray | None) -> None:
    if len(frame) < 5:
        return
    frame, remedy = frame.iloc[:, :_COLUMNS], "is read as an example; if it is none, delete it."
    if units := _units(frame.iloc[:_ROWS]):
        warn(f"{place}: row 0, under the header, looks like a row of units ({listed(units, 3)}) but {remedy}")
    if rows := sorted({*_named_totals(frame, labels), *_sums(inputs)}):
        others = f" (and {len(rows) - 1:,} more above it)" if len(rows) > 1 else ""
        warn(f"{place}: row {rows[-1]}{others} looks like a row of totals but {remedy}")
    elif frame.shape[1] > 2 and not any(map(cell_text, (last := frame.iloc[-1].tolist())[1:])):
        warn(f"{place}: row {len(frame) - 1}, the last, looks like a footnote ({listed(last[:1])}) but {remedy}")


def _is_number(text: str) -> bool:
    return parse_number(text) is not None or parse_number(text, ",") is not None


def _units(head: pd.DataFrame) -> list[str]:
    """The first row's words, if they stand over numbers, and no number does."""
    words = []
    for _, cells in head.items():
        first, *rest = to_texts(cells)
        rest = [text for text in rest if text.lower() not in PLACEHOLDERS]
        if first.lower() not in PLACEHOLDERS and len(rest) > 3 and all(map(_is_number, rest)):
            words.append(first)
    units = [text for text in words if not _is_number(text)]
    return units if 2 * len(units) > len(words) else []


def _named_totals(frame: pd.DataFrame, labels: np.ndarray | None) -> list[int]:
    """Among the last rows, those with such a word that their column has nowhere else. Among unlabelled rows, any."""
    rows = []
    for row in range(len(frame) - _LAST_ROWS, len(frame)):
        for position, cell in enumerate(frame.iloc[row].tolist()):
            if isinstance(cell, str) and _SUMMARY.fullmatch(cell.strip()):
                is_alone = (to_texts(frame.iloc[:, position]) == cell.strip()).sum() == 1
                has_gaps = position == 0 or any(not cell_text(other).strip() for other in frame.iloc[row].tolist())
                rows += [row] * bool(is_alone and (has_gaps or len(cell.split()) == 1))
    if labels is not None and 2 * len(unlabelled := np.flatnonzero(pd.isna(labels))) < len(labels):
        openings = to_texts(frame.iloc[unlabelled, 0])
        rows += [int(row) for row, text in zip(unlabelled, openings, strict=True) if _SUMMARY.fullmatch(text)]
    return rows


def _sums(inputs: Sequence[Column]) -> list[int]:
    """The last row, if most of its numbers are the sums of those above."""
    numbers = [column.values for column in inputs if column.kind == "number"][:_COLUMNS]
    filled = [np.nan_to_num(values, posinf=0, neginf=0) for values in numbers if np.isfinite(values[-1])]
    with np.errstate(over="ignore", invalid="ignore"):
        sums = sum(
            abs(values[-1]) > 2 * abs(values[:-1]).max() and np.isclose(values[:-1].sum(), values[-1], rtol=1e-3)
            for values in filled
        )
    return [len(filled[0]) - 1] if filled and 2 * sums >= len(filled) else []
