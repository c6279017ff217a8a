"""Rows of a spreadsheet that are no examples: units under the header, totals and notes."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from steadfit.data.cells import PLACEHOLDERS, cell_text, to_texts
from steadfit.io.notation import table_decimal_mark
from steadfit.io.parsing import is_number, to_numbers, without_bound

_SUMMARY = re.compile(
    r"(\S+ )?((grand|sub)[ -]?)?totals?\b.{0,20}"
    r"|(sum|summe|gesamt\w*|somme|totale|totaal|suma|average|mean|median|合计|合計):?",
    re.IGNORECASE,
)
_HEAD_ROWS, _COLUMNS, _LAST_ROWS = 30, 50, 3
_SENTENCE_WORDS = 5


def find_odd_rows(frame: pd.DataFrame, labels: np.ndarray | None) -> dict[int, str]:
    """Return what each such row is, by its position. A row whose label others share is one only if it holds sums."""
    if len(frame) < 5:
        return {}
    frame = frame.iloc[:, :_COLUMNS]
    head = [to_texts(cells.iloc[:_HEAD_ROWS]) for _, cells in frame.items()]
    numeric = [position for position, texts in enumerate(head) if _are_numbers(texts[1:-1])]
    is_classless = np.ones(len(frame), bool)
    if labels is not None:
        is_classless = pd.isna(labels) | ~pd.Series(labels).duplicated(keep=False).to_numpy()
    # Where most rows have no label, lacking one says nothing, and only the end of the table is searched.
    suspects = np.flatnonzero(is_classless)
    suspects = suspects if 2 * len(suspects) < len(frame) else suspects[suspects >= len(frame) - _LAST_ROWS]

    others, found = frame.iloc[np.delete(np.arange(len(frame)), suspects)], {}
    for row, cells in zip(suspects.tolist(), frame.iloc[suspects].to_numpy(object), strict=True):
        texts = {position: text for position, cell in enumerate(cells) if (text := cell_text(cell).strip())}
        words = [(position, text) for position, text in texts.items() if not _is_number_or_empty(text)]
        if list(texts) == [0] and frame.shape[1] > 1 and is_note(texts[0], head[0][: min(_HEAD_ROWS, len(others))]):
            found[row] = "a note"
        elif numeric and len(words) == 1 and _is_summary(words[0][1], others.iloc[:, words[0][0]]):
            found[row] = "a row of totals"
    last = max(
        set(range(len(frame) - _LAST_ROWS - 1, len(frame))) - {row for row in found if found[row] == "a note"},
        default=0,
    )
    if last not in found and _ends_in_sums(frame.iloc[: last + 1, numeric], 1 if is_classless[last] else 2):
        found[last] = "a row of totals"
    units = [head[position][0] for position in numeric if head[position][0].lower() not in PLACEHOLDERS]
    if is_classless[0] and 2 * sum(not _is_number_or_empty(text) for text in units) > len(units):
        found[0] = "a row of units"
    return dict(sorted(found.items()))


def is_note(text: str, first_column: Iterable[str]) -> bool:
    """Whether a row's only cell is a remark such as "Source: a survey", which is wordier than the cells above it.

    In a column of sentences it never is: there it is a long text without a label.
    """
    longest = max((len(cell.split()) for cell in first_column if cell != text), default=1)
    return longest < min(len(text.split()), _SENTENCE_WORDS)


def _is_number_or_empty(text: str) -> bool:
    return text.lower() in PLACEHOLDERS or is_number(without_bound(text))


def _are_numbers(texts: np.ndarray) -> bool:
    return 2 * sum(map(is_number, texts)) > len(texts)


def _is_summary(text: str, examples: pd.Series) -> bool:
    """Whether a cell says "Total" or the like, in a column in which that is neither a category nor a short review."""
    if not _SUMMARY.fullmatch(text):
        return False
    is_prose = any(len(cell.split()) >= _SENTENCE_WORDS for cell in to_texts(examples.iloc[:_HEAD_ROWS]))
    return not (is_prose and " " in text) and text not in to_texts(examples)


def _ends_in_sums(numbers: pd.DataFrame, fewest: int) -> bool:
    """Whether at least half of the last row's numbers, and at least `fewest`, are the sums of those above."""
    mark, filled, sums = table_decimal_mark(numbers), 0, 0
    for _, cells in numbers.items():
        # The first rows rule most columns out, without the rest being parsed.
        sample = to_numbers(pd.concat([cells.iloc[:-1][:_HEAD_ROWS], cells.iloc[-1:]]), mark).values
        filled += bool(np.isfinite(sample[-1]))
        sums += _ends_in_sum(sample, is_whole=False) and _ends_in_sum(to_numbers(cells, mark).values, is_whole=True)
    return sums >= fewest and 2 * sums >= filled


def _ends_in_sum(values: np.ndarray, *, is_whole: bool) -> bool:
    above, last = np.nan_to_num(values[:-1], posinf=0, neginf=0), values[-1]
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(abs(last) > 2 * abs(above).max(initial=0) and (not is_whole or np.isclose(above.sum(), last, 1e-3)))
