"""The slices of a data set: the rows of one category, one period or one source."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from steadfit.data.examples import Examples
from steadfit.data.labels import spelling_key
from steadfit.features.categories import FEWEST_ROWS as FEWEST_NAMED

FEWEST_ROWS = 30
MOST_PERIODS = 120
# pandas' code for each length of a period, and the name of one.
PERIODS = {"Y": "%Y", "Q": "%Y-Q%q", "M": "%Y-%m", "W": "week to %Y-%m-%d", "D": "%Y-%m-%d"}
EMPTY, OTHERS = "(empty)", "(rare values)"


@dataclass(frozen=True, eq=False)
class Slice:
    column: str
    value: str
    rows: np.ndarray  # positions, in order


@dataclass(frozen=True, eq=False)
class Partition:
    """The rows by their value of a column. A column of dates has one for each length of a period."""

    column: str
    slices: list[Slice]
    is_source: bool
    is_dates: bool = False

    @classmethod
    def of(cls, column: str, codes: np.ndarray, names: list[str], is_source: bool) -> Self:
        parts = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
        return cls(column, [Slice(column, *each) for each in zip(names, parts, strict=True)], is_source)


def partitions_of(examples: Examples) -> list[Partition]:
    """Returns those of the sources, and of the inputs in which some slice and the rest are both large enough."""
    inputs = {column.name: column.values for column in examples.of_kind("category", "date")}
    found = []
    for name, values in (inputs | examples.sources).items():
        is_source = name in examples.sources
        for each in (
            _periods(name, values, is_source) if values.dtype.kind == "f" else [_named(name, values, is_source)]
        ):
            sizes = np.array([len(part.rows) for part in each.slices])
            if is_source or (np.minimum(sizes, len(values) - sizes) >= FEWEST_ROWS).any():
                found.append(each)
    return found


def one_for_each_column(partitions: list[Partition]) -> list[Partition]:
    """Of a column's periods, those that come nearest to a dozen."""
    ranked = sorted(partitions, key=lambda each: -abs(np.log(len(each.slices) / 12)))
    return list({each.column: each for each in ranked}.values())


def _named(column: str, values: np.ndarray, is_source: bool) -> Partition:
    """West and west are one site, under its first spelling. Rare values, which could name a person, are pooled."""
    codes, spellings = pd.factorize(values)
    merged, _ = pd.factorize(np.array([spelling_key(each) for each in spellings], object))
    names = [spellings[at].strip() or EMPTY for at in np.unique(merged, return_index=True)[1]]
    shown = np.where(np.bincount(merged[codes]) < FEWEST_NAMED, OTHERS, np.array(names, object))
    pooled, names = pd.factorize(shown)
    return Partition.of(column, pooled[merged[codes]], list(names), is_source)


def _periods(column: str, days: np.ndarray, is_source: bool) -> list[Partition]:
    """Years, and shorter periods down to days, as long as those part the rows further and are not too many."""
    dates = pd.DatetimeIndex(np.floor(days).astype("datetime64[D]").astype("datetime64[s]"))
    found: dict[int, Partition] = {}  # of two that part the rows alike, the finer has the better names
    for length, pattern in PERIODS.items():
        codes, periods = pd.factorize(dates.to_period(length), sort=True, use_na_sentinel=False)
        if found and len(periods) > MOST_PERIODS:
            break
        names = [EMPTY if pd.isna(period) else period.strftime(pattern) for period in periods]
        found[len(periods)] = Partition.of(column, codes, names, is_source)
    return [replace(each, is_dates=True) for each in found.values()]
