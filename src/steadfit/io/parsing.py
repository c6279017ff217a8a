"""Reading a column's cells as numbers or dates."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from steadfit.data.cells import FEW_CELLS, to_texts
from steadfit.errors import InputError, warn

DecimalMark = Literal[".", ","]
DAY_FIRST, MONTH_FIRST = "day first", "month first"
MONTH_FIRST_WITH_DOTS = "month first, with dots"  # dots otherwise mean that the day is first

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
_PLAIN_LINES = {mark: re.compile(rf"(?:-?[0-9]{{1,20}}(?:[{mark}][0-9]{{1,20}})?\n)+") for mark in ".,"}
_SURE_FRACTION = re.compile(r"[.,](?:[0-9]{1,2}|[0-9]{4,})$|^-?0[.,]", re.MULTILINE)
_EITHER_MARK = r"^-?([1-9]\d{0,2}\.\d{3}|\d+)$"
_PLACEHOLDER_SET, _PLACEHOLDER_ARRAY = frozenset(PLACEHOLDERS), pa.array(PLACEHOLDERS)
_BOUND = re.compile(r"^[<>≤≥]=?")
_SAMPLE = 200


@dataclass(frozen=True)
class Clues:
    """What is known of a column's notation, apart from its own cells."""

    settled: str | None = None  # beyond doubt, as by the table's other columns
    trained: str | None = None  # the training data's
    customary: str | None = None  # the decimal mark that goes with the file's separator
    strict: bool = False  # as in Schema
    last_year: int | None = None  # the latest that two digits stand for


class Reading(NamedTuple):
    values: np.ndarray  # float64, with NaN for the cells that are empty or unread
    unread: list[str]
    notation: str | None = None  # the decimal mark or the order of day and month, where the cells are text
    last_year: int | None = None


def sample_of(cells: pd.Series) -> list[str]:
    """Some filled cells from all over the column: enough to rule a kind out without reading the rest."""
    if len(cells) <= _SAMPLE:
        texts: Iterable[str] = to_texts(cells)
    else:
        order = _shuffled(len(cells))
        blocks = (to_texts(cells.take(order[start : start + _SAMPLE])) for start in range(0, len(cells), _SAMPLE))
        texts = itertools.chain.from_iterable(blocks)
    return list(itertools.islice((text for text in texts if text.lower() not in _PLACEHOLDER_SET), _SAMPLE))


@lru_cache(maxsize=1)
def _shuffled(count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(count)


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


def is_number(text: str) -> bool:
    return parse_number(text) is not None or parse_number(text, ",") is not None


def without_bound(text: str) -> str:
    """A measurement beyond an instrument's range, such as <0.5, as the end of that range."""
    return _BOUND.sub("", text)


def decimal_mark_of(texts: Iterable[str]) -> DecimalMark | None:
    """The mark that reads more of these cells, or None where both read as many: 1,234 could be either."""
    marked = Counter(text for text in texts if "," in text or "." in text)
    lead = sum(
        count * ((parse_number(text, ",") is not None) - (parse_number(text, ".") is not None))
        for text, count in marked.items()
    )
    return None if lead == 0 else "," if lead > 0 else "."


def to_numbers(cells: pd.Series, clues: Clues = Clues()) -> Reading:
    """The `clues` settle a column whose own cells can be read with either."""
    if cells.dtype.kind == "m":
        cells = cells.dt.total_seconds()
    if pd.api.types.is_numeric_dtype(cells.dtype) or pd.api.types.is_bool_dtype(cells.dtype):
        return Reading(cells.to_numpy(dtype=np.float64, na_value=np.nan), [])
    if cells.dtype != object:
        return _written_numbers(cells, clues)
    # A workbook or JSON holds numbers as such, and their points are no thousands separators.
    is_typed = np.array([isinstance(cell, float | np.floating | Decimal) for cell in cells], dtype=bool)
    reading = _written_numbers(cells.mask(is_typed, ""), clues)
    return reading._replace(values=np.where(is_typed, cells.where(is_typed, 0).to_numpy(np.float64), reading.values))


def _written_numbers(cells: pd.Series, clues: Clues) -> Reading:
    usual_mark = clues.settled or clues.trained
    if len(cells) <= FEW_CELLS and (quick := _few_plain_numbers(to_texts(cells).tolist(), usual_mark)):
        return quick
    texts = pa.array(cells.array if isinstance(cells.dtype, pd.StringDtype) else to_texts(cells), pa.large_string())
    texts = pc.utf8_trim_whitespace(texts)
    texts = pc.if_else(pc.is_in(pc.utf8_lower(texts), _PLACEHOLDER_ARRAY), None, texts)
    if _all_match(texts, r"^-?\d+(\.\d+)?([eE][+-]?\d+)?$"):
        has_points = pc.any(pc.match_substring(texts, ".")).as_py()
        suspects_commas = "," in (usual_mark, not clues.settled and clues.customary)
        if not (has_points and suspects_commas and (usual_mark == "," or _all_match(texts, _EITHER_MARK))):
            values = pc.cast(texts, pa.float64()).to_numpy(zero_copy_only=False)
            return Reading(values, [], "." if has_points else usual_mark)

    codes, distinct = pd.factorize(texts.to_numpy(zero_copy_only=False))
    bare = list(map(without_bound, distinct)) if clues.strict else distinct
    mark: DecimalMark = "," if (decimal_mark_of(bare) or _likeliest_mark(bare, cells.name, clues)) == "," else "."
    parsed = [parse_number(text, mark) for text in bare]
    unread = np.array([number is None for number in parsed] + [False])[codes]
    return Reading(np.array([*parsed, None], dtype=np.float64)[codes], list(distinct[codes[unread]]), mark)


def _few_plain_numbers(texts: list[str], mark: str | None) -> Reading | None:
    """The quick way for the short columns of a wide table, where a cell such as 0.5 or 12.25 leaves no doubt."""
    filled = [text for text in texts if text]
    joined = "\n".join(filled) + "\n"
    written = "," if "," in joined else "."
    if joined.count("\n") != len(filled) or not _PLAIN_LINES[written].fullmatch(joined):
        return None
    if written in joined and not _SURE_FRACTION.search(joined):
        return None
    values = np.array([float(text.replace(",", ".")) if text else np.nan for text in texts])
    return Reading(values, [], written if written in joined else mark)


def _all_match(texts: pa.Array, pattern: str) -> bool:
    return pc.all(pc.match_substring_regex(texts, pattern), min_count=0).as_py()


def _likeliest_mark(texts: Iterable[str], column: object, clues: Clues) -> str | None:
    """For cells that leave it open. The training data or the separator must speak for the mark, and both to be sure."""
    if clues.settled:
        return clues.settled
    doubtful = next((text for text in texts if parse_number(text, ".") != parse_number(text, ",")), None)
    if doubtful is None:
        return clues.trained
    written = "," if "," in doubtful else "."
    mark: DecimalMark = "," if (written if written == clues.customary else clues.trained) == "," else "."
    if written == ".":
        is_sure = "," not in (clues.trained, clues.customary)
    else:
        is_sure = mark == clues.trained == clues.customary
    if not is_sure and (number := parse_number(doubtful, mark)) is not None:
        if clues.strict and clues.trained is None and mark != clues.customary:
            raise InputError(
                f"holds {doubtful}, and nothing in the table settles its decimal mark; write thousands without a "
                "separator, or a fraction with one more digit."
            )
        remedy = "write it without a thousands separator" if mark == written else "write one more digit after it"
        warn(
            f"In column {column!r}, {doubtful} was read as {number:g}, since nothing in the table settles its "
            f"decimal mark; if that is wrong, {remedy}."
        )
    return mark


def looks_like_date(text: str) -> bool:
    return _DATE.fullmatch(text) is not None


def to_days(cells: pd.Series, clues: Clues = Clues()) -> Reading:
    """As days since 1970. The `clues` settle a column whose own cells can be read in either."""
    if isinstance(cells.dtype, pd.DatetimeTZDtype) or pd.api.types.is_datetime64_dtype(cells.dtype):
        return Reading(_days(pd.to_datetime(cells, utc=True)), [])
    texts = to_texts(cells)
    codes, distinct = pd.factorize(texts)
    dates = pd.Series([text if looks_like_date(text) else None for text in distinct], dtype=object)
    # pandas would apply `dayfirst` to 2024-01-02 as well.
    year_first = np.array([text[:4].isdigit() for text in distinct], dtype=bool)
    days, order = np.full(len(distinct), np.nan), _date_order(dates.dropna(), cells.name, clues)
    for part, day_first in ((year_first, False), (~year_first, order == DAY_FIRST)):
        days[part] = _days(pd.to_datetime(dates[part], format="mixed", dayfirst=day_first, utc=True, errors="coerce"))
    unread = np.isnan(days) & np.array([text.lower() not in _PLACEHOLDER_SET for text in distinct], dtype=bool)
    last_year = clues.last_year
    if clues.strict:
        is_short = np.array([not re.search(r"\d{4}", text.partition(":")[0]) for text in distinct], dtype=bool)
        is_short &= ~np.isnan(days)
        last_year = last_year or _last_year(days[is_short])
        days[is_short] = _in_century_up_to(last_year, days[is_short])
    return Reading(days[codes], list(texts[unread[codes]]), order, last_year)


def _last_year(days: np.ndarray) -> int:
    """Years of two digits may lie up to ten years ahead, but not in a column that reaches far back, as births do."""
    this_year = date.today().year
    is_historic = (_years(_in_century_up_to(this_year + 10, days)) < this_year - 60).any()
    return this_year if is_historic else this_year + 10


def _in_century_up_to(last_year: int, days: np.ndarray) -> np.ndarray:
    months = np.floor(days).astype("datetime64[D]").astype("datetime64[M]")
    moved = months + (1200 * ((last_year - _years(days)) // 100)).astype("timedelta64[M]")
    return days + (moved.astype("datetime64[D]") - months.astype("datetime64[D]")).astype(np.float64)


def _years(days: np.ndarray) -> np.ndarray:
    return np.floor(days).astype("datetime64[D]").astype("datetime64[Y]").astype(np.int64) + 1970


def _days(moments: pd.Series) -> np.ndarray:
    since_1970 = moments.dt.tz_localize(None).to_numpy(dtype="datetime64[ms]") - np.datetime64(0, "ms")
    return since_1970 / np.timedelta64(1, "D")


def _proofs(texts: Iterable[str]) -> dict[str, str]:
    """For each order, a date that can be read in no other."""
    matches = [match for text in texts if (match := _NUMERIC_DATE.match(text))]
    return {
        order: proof
        for order, day in ((DAY_FIRST, 1), (MONTH_FIRST, 2))
        if (proof := next((match[0] for match in matches if int(match[day]) > 12), None))
    }


def date_order_of(texts: Iterable[str]) -> str | None:
    orders = list(_proofs(texts))
    return orders[0] if len(orders) == 1 else None


def _date_order(texts: pd.Series, column: object, clues: Clues) -> str | None:
    trained = MONTH_FIRST if clues.trained == MONTH_FIRST_WITH_DOTS else clues.trained
    if proofs := _proofs(texts):
        order, proof = next(iter(proofs.items()))
        if len(proofs) > 1:
            fault = f"has dates in both orders ({' and '.join(proofs.values())}); write them as YYYY-MM-DD."
            if clues.strict:
                raise InputError(fault)
            warn(f"Column {column!r} {fault} Those that could be either were read with the day first.")
        elif trained not in (None, order):
            warn(f"In column {column!r}, {proof} has the {order}, but in training it was {trained}.")
        return MONTH_FIRST_WITH_DOTS if order == MONTH_FIRST and "." in proof else order
    matches = (match for text in texts if (match := _NUMERIC_DATE.match(text)))
    example = next((match[0] for match in matches if int(match[1]) != int(match[2])), None)
    if example is None:
        return clues.trained
    if clues.settled:
        return clues.settled
    if "." in example and trained != MONTH_FIRST:
        return DAY_FIRST
    if clues.strict and trained is None:
        raise InputError(f"holds {example}, which could have the day or the month first; write dates as YYYY-MM-DD.")
    order = DAY_FIRST if "." in example and clues.trained == MONTH_FIRST else trained or MONTH_FIRST
    warn(
        f"In column {column!r}, dates such as {example} were read with the {order}"
        f"{', as in training' if order == trained else ''}; if that is wrong, write them as YYYY-MM-DD."
    )
    return order
