"""Numbers, categories, dates and vectors as one matrix of features."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from steadfit.data.examples import Column, Kind
from steadfit.errors import InputError
from steadfit.features.categories import Categories

_CHUNK_VALUES = 1_000_000
_SAMPLE_VALUES = 4_000_000
LINEAR_UP_TO = 3.0  # standard deviations; beyond that a value grows as its logarithm
_DAYS_IN_CYCLE = (365.2425, 7.0, 1.0)

Arrays = dict[str, np.ndarray]


@dataclass
class Numbers:
    """All columns of numbers, or one of dates or vectors. A RUN stores the fields under these names.

    The features are the standardised values, a flag for the empty cells of each column that had some, and a wave for
    each cycle of a date.
    """

    kind: Kind
    columns: list[str]
    width: int  # of the values
    kept: np.ndarray  # the positions of the values that have features; the other arrays have an entry for each
    scale: np.ndarray
    centre: np.ndarray | None = None  # None for sparse vectors, which are only scaled
    has_gaps: np.ndarray | None = None
    cycles: Sequence[float] = ()
    rounded: bool = False

    @classmethod
    def fit(cls, kind: Kind, columns: list[str], values: Any, prunes: bool) -> Self:
        width = values.shape[1]
        kept = np.flatnonzero(_varies(values)) if prunes else np.arange(width)
        if sparse.issparse(values):
            largest = abs(_finite_sparse(values)).max(axis=0).toarray().ravel()[kept]
            return cls(kind, columns, width, kept, np.where(largest > 0, largest, 1).astype(np.float32))
        centre, scale, has_gaps = _measure(values, kept)
        if kind == "date":
            return cls(kind, columns, width, kept, scale, centre, has_gaps, _cycles_covered(values))
        centre = _rounded(centre, _fits_float32(centre, scale))  # so that the median itself still becomes 0
        return cls(kind, columns, width, kept, scale, centre, has_gaps, rounded=True)

    @property
    def flagged(self) -> np.ndarray:
        """The positions, among the kept values, of those that have a flag for empty cells."""
        return np.flatnonzero([] if self.has_gaps is None else self.has_gaps)

    @property
    def fits_float32(self) -> np.ndarray:
        """Which kept values fit a float32. If `rounded`, they become one first, as they do in an ONNX file.

        Otherwise the same value could fall on different branches of a tree here and there.
        """
        return np.ones(len(self.kept), bool) if self.centre is None else _fits_float32(self.centre, self.scale)

    @property
    def feature_count(self) -> int:
        return len(self.kept) + len(self.flagged) + 2 * len(self.cycles)

    def features(self, values: Any) -> Any:
        if values.shape[1] != self.width:
            raise InputError(
                f"X has {values.shape[1]} features, but steadfit is expecting {self.width} features as input; "
                "pass the same features as in training."
            )
        if self.centre is None:
            return _finite_sparse(values)[:, self.kept] @ sparse.diags((1 / self.scale).astype(np.float32))
        kept, flagged, rounded = len(self.kept), self.flagged, self.fits_float32 & self.rounded
        features = np.empty((values.shape[0], kept + len(flagged)), dtype=np.float32)
        for rows, chunk in _chunks(values, self.kept):
            with np.errstate(over="ignore"):
                scores = (_rounded(chunk, rounded) - self.centre) / self.scale
            gaps = ~np.isfinite(scores)
            scores[gaps] = 0
            far = np.abs(scores) > LINEAR_UP_TO
            outliers = scores[far]
            scores[far] = np.sign(outliers) * (LINEAR_UP_TO + np.log1p(np.abs(outliers) - LINEAR_UP_TO))
            features[rows, :kept], features[rows, kept:] = scores, gaps[:, flagged]
        waves = [np.nan_to_num(wave(2 * np.pi * values / days)) for days in self.cycles for wave in (np.sin, np.cos)]
        return np.hstack([features, *waves], dtype=np.float32) if waves else features


@dataclass
class TableFeatures:
    """The features of each part, side by side. The columns of numbers come first, as one part."""

    parts: list[Numbers | Categories]

    @classmethod
    def fit(cls, columns: list[Column], prunes: bool = True) -> Self:
        """With `prunes`, constant columns and rare categories get no feature."""
        numbers = [column for column in columns if column.kind == "number"]
        parts: list[Numbers | Categories] = []
        for group in filter(None, [numbers, *([column] for column in columns if column.kind != "number")]):
            kind, names, values = group[0].kind, [column.name for column in group], _joined(group)
            parts.append((Categories if kind == "category" else Numbers).fit(kind, names, values, prunes))
        return cls(parts)

    def transform(self, columns: list[Column]) -> np.ndarray | sparse.csr_matrix:
        """Returns a float32 matrix, which is sparse if the vectors were at `fit`."""
        by_name = {column.name: column for column in columns}
        return side_by_side([part.features(_joined([by_name[name] for name in part.columns])) for part in self.parts])

    @property
    def width(self) -> int:
        return sum(part.feature_count for part in self.parts)

    def _categories_of(self, columns: Sequence[Column]) -> list[tuple[Column, Categories]]:
        by_name = {column.name: column for column in columns}
        return [(by_name[part.columns[0]], part) for part in self.parts if isinstance(part, Categories)]

    def unseen(self, columns: list[Column]) -> dict[str, np.ndarray]:
        """Returns, for each column of categories, its filled cells that match nothing in training."""
        pairs = self._categories_of(columns)
        return {column.name: part.unseen(column.values) for column, part in pairs if part.feature_count}

    def with_rare_categories(self, training: Sequence[Column]) -> list[str]:
        """Returns the columns of which it names a category that a fit with `prunes` would not."""
        return [
            column.name
            for column, part in self._categories_of(training)
            if set(part.categories) - set(Categories.fit(part.kind, part.columns, column.values, True).categories)
        ]

    def had_gaps(self) -> set[str]:
        """Returns the columns that had empty cells in training, and the constant ones, whose cells do not matter."""
        names = {name for part in self.parts for name in part.columns}
        for part in self.parts:
            if part.kind != "vectors":
                flagged = part.flagged if isinstance(part, Numbers) else [0] * part.has_seen("")
                names -= {part.columns[i] for place, i in enumerate(part.kept) if place not in flagged}
        return names

    def state(self) -> tuple[dict[str, Any], Arrays]:
        parts, arrays = [], Arrays()
        for position, fields in enumerate(map(asdict, self.parts)):
            parts.append({name: value for name, value in fields.items() if not isinstance(value, np.ndarray)})
            arrays |= {f"{position}.{name}": value for name, value in fields.items() if name not in parts[-1]}
        return {"parts": parts}, arrays

    @classmethod
    def from_state(cls, config: dict[str, Any], arrays: Arrays) -> Self:
        parts = []
        for position, fields in enumerate(config["parts"]):
            fields = {"kept": np.arange(fields.get("width", 1))} | fields | arrays_at(position, arrays)
            parts.append((Categories if fields["kind"] == "category" else Numbers)(**fields))
        return cls(parts)


def arrays_at(position: int, arrays: Arrays) -> Arrays:
    """Returns the arrays whose names begin with this position, under the rest of their names."""
    return {name.split(".", 1)[1]: array for name, array in arrays.items() if name.startswith(f"{position}.")}


def side_by_side(matrices: list[Any]) -> Any:
    if any(map(sparse.issparse, matrices)):
        return sparse.hstack(list(map(sparse.csr_matrix, matrices)), format="csr", dtype=np.float32)
    return matrices[0] if len(matrices) == 1 else np.hstack(matrices)


def _joined(columns: list[Column]) -> Any:
    values = [column.values for column in columns]
    return np.column_stack(values) if columns[0].kind in ("number", "date") else values[0]


def _chunks(values: Any, columns: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    step = max(1, _CHUNK_VALUES // values.shape[1])
    for start in range(0, values.shape[0], step):
        rows = slice(start, start + step)
        chunk = values[rows].toarray() if sparse.issparse(values) else np.asarray(values[rows])
        yield rows, chunk if len(columns) == chunk.shape[1] else chunk.take(columns, axis=1)


def _varies(values: Any) -> np.ndarray:
    """For each column, whether two of its cells differ. Empty and infinite cells are all alike."""
    if sparse.issparse(values):
        matrix = _finite_sparse(values)
        return (matrix.max(axis=0) != matrix.min(axis=0)).toarray().ravel()
    first, varies = values[0], np.zeros(values.shape[1], bool)
    for _, chunk in _chunks(values, np.arange(len(varies))):
        varies |= ((chunk != first) & (np.isfinite(chunk) | np.isfinite(first))).any(axis=0)
        if varies.all():
            break
    return varies


def _measure(values: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each column's centre, its scale, and whether it has gaps.

    The first two are the mean and standard deviation, or the median and a range of quantiles if outliers dominate.
    """
    chosen = np.random.default_rng(0).permutation(len(values))[: max(256, _SAMPLE_VALUES // max(len(kept), 1))]
    sample = np.array(values[np.ix_(np.sort(chosen), kept)], dtype=np.float64)
    sample[np.isinf(sample)] = np.nan
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # columns may be wholly empty
        mean, deviation = np.nanmean(sample, axis=0), np.nanstd(sample, axis=0)
        lowest, low, median, high, highest = _quantiles(sample, [0.01, 0.1, 0.5, 0.9, 0.99])
    # Either range, over its divisor, is the standard deviation of a normal distribution.
    spread = np.where(high > low, (high - low) / 2.563, (highest - lowest) / 4.653)
    heavy_tailed = (spread > 0) & ~(deviation <= 2 * spread)
    centre, scale = np.where(heavy_tailed, median, mean), np.where(heavy_tailed, spread, deviation)
    varies = np.isfinite(scale) & (scale > 1e-12 * np.abs(centre))

    has_gaps = np.zeros(len(kept), dtype=bool)
    for _, chunk in _chunks(values, kept):
        has_gaps |= ~np.isfinite(chunk).all(axis=0)
    return np.nan_to_num(centre), np.where(varies, scale, 1), has_gaps.astype(np.uint8)


def _quantiles(sample: np.ndarray, shares: list[float]) -> np.ndarray:
    """As numpy.nanquantile, which would loop over the columns: those with equally many gaps go together."""
    ordered, filled = np.sort(sample, axis=0), (~np.isnan(sample)).sum(0)
    quantiles = np.full((len(shares), sample.shape[1]), np.nan)
    for count in np.unique(filled[filled > 0]):
        quantiles[:, filled == count] = np.quantile(ordered[:count, filled == count], shares, axis=0)
    return quantiles


def _fits_float32(centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """For each column, whether rounding moves a usual value by under a thousandth of the spread."""
    return (np.abs(centre) < 2**14 * scale) & (np.abs(np.log10(scale)) < 25)


def _rounded(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    if np.can_cast(values.dtype, np.float32):
        return values
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    return np.where(columns & np.isfinite(single), single, values)


def _finite_sparse(values: Any) -> sparse.csr_matrix:
    matrix = sparse.csr_matrix(values, dtype=np.float32, copy=True)
    matrix.data[~np.isfinite(matrix.data)] = 0
    return matrix


def _cycles_covered(days: np.ndarray) -> list[float]:
    """Returns the lengths of the year, the week and the day, as far as the dates go round them."""
    days = days[np.isfinite(days)]
    span = np.ptp(days) if len(days) else 0
    return [length for length in _DAYS_IN_CYCLE if span >= length / 2 and np.ptp(days % length) > 0]
