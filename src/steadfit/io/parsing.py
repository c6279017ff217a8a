"""Reading a column's cells as numbers or dates."""

import itertools
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from steadfit.data.cells import to_texts
from steadfit.errors import warn

DecimalMark = Literal[".", ","]
DAY_FIRST, MONTH_FIRST = "day first", "month first"

# These stand for "no value" among numbers and dates only. Among labels and categories they are words like any other.
PLACEHOLDERS = ["", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "nil", "missing", "?", ".", "-", "--", "–", "—"]
PLACEHOLDERS += ["\\n", "<na>", "#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"]

_NAMED_NUMBERS = {"true": 1.0, "false": 0.0, "inf": np.inf, "infinity": np.inf, "∞": np.inf}
_CURRENCY = re.compile(r"[$€£¥₹₩₽]|^(?:usd|eur|gbp|chf)|(?:usd|eur|gbp|chf)$")
_NUMBER = {
    ".": re.compile(r"(?:[1-9]\d{0,2}(?:,\d\d)*(?:[, '’]\d{3})+|\d+|(?=\.\d))(?:\.\d*)?(?:e[+-]?\d+)?"),
    ",": re.compile(r"(?:[1-9]\d{0,2}(?:[. '’]\d{3})+|\d+|(?=,\d))(?:,\d*)?(?:e[+-]?\d+)?"),
}
_NUMERIC_DATE = re.compile(r"(\d{1,2})[./-](\d{1,2})[./-](?:\d{4}|\d\d)(?!\d)")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(?:[a-z]{{3,9}},? )?(?:\d{{4}}[./-]\d\d?[./-]\d\d?|{_NUMERIC_DATE.pattern}"
    rf"|\d\d?(?:st|nd|rd|th|\.)?[ -]{_MONTH},?[ -]\d{{2,4}}|{_MONTH} \d\d?(?:st|nd|rd|th)?,? \d{{4}})"
    r"(?:,?[ t]\d\d?:\d\d[\d:.]*(?: ?[ap]m)?(?: ?(?:z|utc|gmt|[+-]\d\d:?\d*))?)?",
    re.IGNORECASE,
)
_SAMPLE = 200


class Reading(NamedTuple):
    values: np.ndarray  # float64, with NaN for the cells that are empty or unread
    unread: list[str]
    notation: str | None = None  # the decimal mark or the order of day and month, where the cells are text


def sample_of(cells: pd.Series) -> list[str]:
    """Some filled cells from all over the column: enough to rule a kind out without reading the rest."""
    order = np.random.default_rng(0).permutation(len(cells))
    blocks = (to_texts(cells.iloc[order[start : start + _SAMPLE]]) for start in range(0, len(cells), _SAMPLE))
    texts = itertools.chain.from_iterable(blocks)
    return list(itertools.islice((text for text in texts if text.lower() not in PLACEHOLDERS), _SAMPLE))


def parse_number(text: str, mark: DecimalMark = ".") -> float | None:
    """Read one number, with any thousands separators, currency sign, per cent sign or accountant's brackets."""
    if len(text) > 60:
        return None
    text = _CURRENCY.sub("", unicodedata.normalize("NFKC", text).lower().strip()).replace("−", "-").strip()
    factor = 1.0
    if text.startswith("(") and text.endswith(")"):
        text, factor = text[1:-1].strip(), -1.0
    if text.endswith("-"):
        text, factor = text[:-1].strip(), -1.0
    if text.endswith("%"):
        text, factor = text[:-1].strip(), factor / 100
    if text.startswith(("-", "+")):
        text, factor = text[1:].strip(), -factor if text[0] == "-" else factor
    if text in _NAMED_NUMBERS:
        return factor * _NAMED_NUMBERS[text]
    if not _NUMBER[mark].fullmatch(text):
        return None
    return factor * float(re.sub(rf"[^\de+\-{mark}]", "", text).replace(",", "."))


def decimal_mark_of(texts: Iterable[str]) -> DecimalMark | None:
    """The mark that reads more of these cells, or None where both read as many: 1,234 could be either."""
    marked = [text for text in texts if "," in text or "." in text]
    lead = sum((parse_number(text, ",") is not None) - (parse_number(text, ".") is not None) for text in marked)
    return None if lead == 0 else "," if lead > 0 else "."


def to_numbers(cells: pd.Series, usual_mark: str | None = None) -> Reading:
    """`usual_mark` settles a column whose own cells can be read with either."""
    if cells.dtype.kind == "m":
        cells = cells.dt.total_seconds()
    if pd.api.types.is_numeric_dtype(cells.dtype) or pd.api.types.is_bool_dtype(cells.dtype):
        return Reading(cells.to_numpy(dtype=np.float64, na_value=np.nan), [])
    if cells.dtype != object:
        return _written_numbers(cells, usual_mark)
    # A workbook or JSON holds numbers as such, and their points are no thousands separators.
    is_typed = np.array([isinstance(cell, float | np.floating | Decimal) for cell in cells], dtype=bool)
    reading = _written_numbers(cells.mask(is_typed, ""), usual_mark)
    return reading._replace(values=np.where(is_typed, cells.where(is_typed, 0).to_numpy(np.float64), reading.values))


def _written_numbers(cells: pd.Series, usual_mark: str | None) -> Reading:
    texts = pa.array(cells if isinstance(cells.dtype, pd.StringDtype) else to_texts(cells), pa.large_string())
    texts = pc.utf8_trim_whitespace(texts)
    texts = pc.if_else(pc.is_in(pc.utf8_lower(texts), pa.array(PLACEHOLDERS)), None, texts)
    plain = r"^-?\d+$" if usual_mark == "," else r"^-?\d+(\.\d+)?([eE][+-]?\d+)?$"
    if pc.all(pc.match_substring_regex(texts, plain), min_count=0).as_py():
        has_points = pc.any(pc.match_substring(texts, ".")).as_py()
        return Reading(
            pc.cast(texts, pa.float64()).to_numpy(zero_copy_only=False), [], "." if has_points else usual_mark
        )

    codes, distinct = pd.factorize(texts.to_numpy(zero_copy_only=False))
    settled = decimal_mark_of(distinct) or usual_mark
    mark: DecimalMark = "," if settled == "," else "."
    if not settled and (doubtful := next((text for text in distinct if "," in text and parse_number(text)), None)):
        warn(
            f"In column {cells.name!r}, {doubtful} was read as {parse_number(doubtful):g}; "
            "if its comma is a decimal mark, write it as a point."
        )
    parsed = [parse_number(text, mark) for text in distinct]
    unread = np.array([number is None for number in parsed] + [False])[codes]
    return Reading(np.array([*parsed, None], dtype=np.float64)[codes], list(distinct[codes[unread]]), mark)


def looks_like_date(text: str) -> bool:
    return _DATE.fullmatch(text) is not None


def to_days(cells: pd.Series, trained_order: str | None = None) -> Reading:
    """As days since 1970. `trained_order` settles a column whose own cells can be read in either."""
    if isinstance(cells.dtype, pd.DatetimeTZDtype) or pd.api.types.is_datetime64_dtype(cells.dtype):
        return Reading(_days(pd.to_datetime(cells, utc=True)), [])
    texts = to_texts(cells)
    codes, distinct = pd.factorize(texts)
    dates = pd.Series([text if looks_like_date(text) else None for text in distinct], dtype=object)
    # pandas would apply `dayfirst` to 2024-01-02 as well.
    year_first = np.array([text[:4].isdigit() for text in distinct], dtype=bool)
    days, order = np.full(len(distinct), np.nan), _date_order(dates.dropna(), cells.name, trained_order)
    for part, day_first in ((year_first, False), (~year_first, order == DAY_FIRST)):
        days[part] = _days(pd.to_datetime(dates[part], format="mixed", dayfirst=day_first, utc=True, errors="coerce"))
    unread = np.isnan(days) & np.array([text.lower() not in PLACEHOLDERS for text in distinct], dtype=bool)
    return Reading(days[codes], list(texts[unread[codes]]), order)


def _days(moments: pd.Series) -> np.ndarray:
    since_1970 = moments.dt.tz_localize(None).to_numpy(dtype="datetime64[ms]") - np.datetime64(0, "ms")
    return since_1970 / np.timedelta64(1, "D")


def _date_order(texts: Iterable[str], column: object, trained_order: str | None) -> str | None:
    matches = [match for text in texts if (match := _NUMERIC_DATE.match(text))]
    for order, day in ((DAY_FIRST, 1), (MONTH_FIRST, 2)):
        if proof := next((match[0] for match in matches if int(match[day]) > 12), None):
            if trained_order not in (None, order):
                warn(f"In column {column!r}, {proof} has the {order}, but in training it was {trained_order}.")
            return order
    if trained_order or not matches:
        return trained_order
    example = matches[0][0]
    if "." in example:
        return DAY_FIRST
    warn(
        f"In column {column!r}, dates such as {example} were read with the month first; "
        "if the day comes first, write them as YYYY-MM-DD."
    )
    return MONTH_FIRST
