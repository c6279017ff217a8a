"""Reading cells as numbers or dates. `notation` decides between the two readings of 1,234 or 01/02/2024."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from steadfit.data.cells import PLACEHOLDERS, to_texts

_PLACEHOLDER_ARRAY = pa.array(PLACEHOLDERS)

_NAMED_NUMBERS = {"true": 1.0, "false": 0.0, "inf": np.inf, "infinity": np.inf, "∞": np.inf}
_CURRENCY = re.compile(r"[$€£¥₹₩₽]|^(?:usd|eur|gbp|chf)|(?:usd|eur|gbp|chf)$")
_NUMBER = {
    ".": re.compile(r"(?:[1-9]\d{0,2}(?:,\d\d)*(?:[, '’]\d{3})+|\d+|(?=\.\d))(?:\.\d*)?(?:e[+-]?\d+)?"),
    ",": re.compile(r"(?:[1-9]\d{0,2}(?:[. '’]\d{3})+|\d+|(?=,\d))(?:,\d*)?(?:e[+-]?\d+)?"),
}
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,20}(?:[.,][0-9]{1,20})?(?:[eE][+-]?[0-9]{1,3})?")
NUMERIC_DATE = re.compile(r"(\d{1,2})[./-](\d{1,2})[./-](?:\d{4}|\d\d)(?!\d)")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(?:[a-z]{{3,9}},? )?(?:\d{{4}}[./-]\d\d?[./-]\d\d?|{NUMERIC_DATE.pattern}"
    rf"|\d\d?(?:st|nd|rd|th|\.)?[ -]{_MONTH},?[ -]\d{{2,4}}|{_MONTH} \d\d?(?:st|nd|rd|th)?,? \d{{4}})"
    r"(?:,?[ t]\d\d?:\d\d[\d:.]*(?: ?[ap]m)?(?: ?(?:z|utc|gmt|[+-]\d\d:?\d*))?)?",
    re.IGNORECASE,
)


class Parsed(NamedTuple):
    values: np.ndarray  # float64, with NaN for the cells that are empty or unread
    unread: list[str]
    mark: str | None = None  # the decimal mark that was used, unless none was needed


def parse_number(text: str, mark: str = ".") -> float | None:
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


def is_number(text: str) -> bool:
    return bool(_PLAIN_NUMBER.fullmatch(text)) or any(parse_number(text, mark) is not None for mark in ".,")


def without_bound(text: str) -> str:
    """Turn a measurement beyond an instrument's range, such as <0.5, into the end of that range."""
    return re.sub("^[<>≤≥]=?", "", text)


def decimal_mark_of(texts: Iterable[str]) -> str | None:
    """Return the mark that reads more of these cells, or None where both read as many: 1,234 could be either."""
    marked = Counter(text for text in texts if "," in text or "." in text)
    lead = sum(
        count * ((parse_number(text, ",") is not None) - (parse_number(text, ".") is not None))
        for text, count in marked.items()
    )
    return None if lead == 0 else "," if lead > 0 else "."


def to_numbers(cells: pd.Series, mark: str | None = None, *, reads_bounds: bool = False) -> Parsed:
    """Read a column as numbers. `mark` is used where its own cells can be read with either decimal mark."""
    if cells.dtype.kind == "m":
        cells = cells.dt.total_seconds()
    if pd.api.types.is_numeric_dtype(cells.dtype) or pd.api.types.is_bool_dtype(cells.dtype):
        return Parsed(cells.to_numpy(dtype=np.float64, na_value=np.nan), [])
    if cells.dtype != object:
        return _written_numbers(cells, mark or ".", reads_bounds)
    # A workbook or JSON holds numbers as such, and their points are no thousands separators.
    is_typed = np.array([isinstance(cell, float | np.floating | Decimal) for cell in cells], dtype=bool)
    parsed = _written_numbers(cells.mask(is_typed, ""), mark or ".", reads_bounds)
    return parsed._replace(values=np.where(is_typed, cells.where(is_typed, 0).to_numpy(np.float64), parsed.values))


def _written_numbers(cells: pd.Series, mark: str, reads_bounds: bool) -> Parsed:
    texts = pa.array(cells.array if isinstance(cells.dtype, pd.StringDtype) else to_texts(cells), pa.large_string())
    texts = pc.utf8_trim_whitespace(texts)
    texts = pc.if_else(pc.is_in(pc.utf8_lower(texts), _PLACEHOLDER_ARRAY), pa.scalar(None, texts.type), texts)
    # Most columns hold plain numbers with the expected mark, which Arrow reads many times faster.
    if mark == "." or not _any_holds(texts, "."):
        with suppress(pa.ArrowInvalid):
            values = pc.cast(texts if mark == "." else pc.replace_substring(texts, ",", "."), pa.float64())
            return Parsed(values.to_numpy(zero_copy_only=False), [], mark if _any_holds(texts, mark) else None)

    codes, distinct = pd.factorize(texts.to_numpy(zero_copy_only=False))
    bare = list(map(without_bound, distinct)) if reads_bounds else distinct
    mark = decimal_mark_of(bare) or mark
    numbers = [parse_number(text, mark) for text in bare]
    is_unread = np.array([number is None for number in numbers] + [False])[codes]
    return Parsed(np.array([*numbers, None], dtype=np.float64)[codes], list(distinct[codes[is_unread]]), mark)


def _any_holds(texts: pa.Array, character: str) -> bool:
    return bool(pc.any(pc.match_substring(texts, character)).as_py())


def looks_like_date(text: str) -> bool:
    return _DATE.fullmatch(text) is not None


def parse_dates(texts: np.ndarray, day_first: bool) -> np.ndarray:
    """Return the days since 1970, with NaN for a text that is no date."""
    dates = pd.Series([text if looks_like_date(text) else None for text in texts], dtype=object)
    # pandas would apply `dayfirst` to 2024-01-02 as well.
    is_year_first, days = np.array([text[:4].isdigit() for text in texts], dtype=bool), np.full(len(texts), np.nan)
    for part, first in ((is_year_first, False), (~is_year_first, day_first)):
        days[part] = to_days(pd.to_datetime(dates[part], format="mixed", dayfirst=first, utc=True, errors="coerce"))
    return days


def to_days(moments: pd.Series) -> np.ndarray:
    naive = pd.to_datetime(moments, utc=True).dt.tz_localize(None).to_numpy(dtype="datetime64[ms]")
    return (naive - np.datetime64(0, "ms")) / np.timedelta64(1, "D")


def likely_last_year(days: np.ndarray) -> int:
    """Years of two digits may lie up to ten years ahead, but not in a column that reaches far back, as births do."""
    this_year = date.today().year
    is_historic = (_years(in_century_up_to(this_year + 10, days)) < this_year - 60).any()
    return this_year if is_historic else this_year + 10


def in_century_up_to(last_year: int, days: np.ndarray) -> np.ndarray:
    """Move dates by whole centuries into the hundred years that end with `last_year`."""
    months = np.floor(days).astype("datetime64[D]").astype("datetime64[M]")
    moved = months + (1200 * ((last_year - _years(days)) // 100)).astype("timedelta64[M]")
    return days + (moved.astype("datetime64[D]") - months.astype("datetime64[D]")).astype(np.float64)


def _years(days: np.ndarray) -> np.ndarray:
    return np.floor(days).astype("datetime64[D]").astype("datetime64[Y]").astype(np.int64) + 1970
