"""Numbers, categories, dates and vectors as one matrix of features."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from steadfit.data.examples import Column
from steadfit.errors import InputError
from steadfit.features.categories import Categories

_CHUNK_VALUES = 1_000_000
_SAMPLE_VALUES = 4_000_000
LINEAR_UP_TO = 3.0  # standard deviations; beyond that a value grows as its logarithm
_DAYS_IN_CYCLE = (365.2425, 7.0, 1.0)

Arrays = dict[str, np.ndarray]


@dataclass
class TableFeatures:
    """Standardised numbers with a flag for each empty cell, one-hot categories, and dates as a trend and cycles.

    `parts` describes each block of features, and `arrays` holds what was measured for its `kept` columns.
    """

    parts: list[dict[str, Any]]
    arrays: Arrays

    @classmethod
    def fit(cls, columns: list[Column], prunes: bool = True) -> Self:
        """With `prunes`, constant columns and rare categories get no feature."""
        parts: list[dict[str, Any]] = []
        if numbers := [column.name for column in columns if column.kind == "number"]:
            parts.append({"kind": "number", "columns": numbers})
        parts += [{"kind": column.kind, "columns": [column.name]} for column in columns if column.kind != "number"]
        by_name = {column.name: column.values for column in columns}
        arrays: Arrays = {}
        for position, part in enumerate(parts):
            values = _gather(part, by_name)
            if part["kind"] == "category":
                categories = Categories.fit(values, prunes)
                part["categories"], part["spellings"] = categories.common, categories.spellings
                arrays |= {f"{position}.rare": categories.rare} if len(categories.rare) else {}
                if prunes and len(categories.common) + bool(len(categories.rare)) < 2:
                    arrays[f"{position}.kept"] = np.zeros(0, np.int64)
                continue
            part["width"], part["rounded"] = values.shape[1], part["kind"] != "date"
            if part["kind"] == "date":
                part["cycles"] = _cycles_covered(values[np.isfinite(values)])
            kept = np.flatnonzero(_varies(values)) if prunes else np.arange(part["width"])
            measured = _fit_sparse(values, kept) if sparse.issparse(values) else _fit_dense(values, kept)
            measured |= {"kept": kept} if len(kept) < part["width"] else {}
            if part["rounded"] and "centre" in measured:  # so that the median itself still becomes 0
                measured["centre"] = _rounded(measured["centre"], fits_float32(measured["centre"], measured["scale"]))
            arrays |= {f"{position}.{name}": array for name, array in measured.items()}
        return cls(parts, arrays)

    def transform(self, columns: list[Column]) -> np.ndarray | sparse.csr_matrix:
        """A float32 matrix, which is sparse if the vectors were at `fit`."""
        by_name = {column.name: column.values for column in columns}
        blocks = [
            block
            for position, part in enumerate(self.parts)
            for block in self._blocks(position, _gather(part, by_name))
        ]
        if any(map(sparse.issparse, blocks)):
            return sparse.hstack([sparse.csr_matrix(block) for block in blocks], format="csr", dtype=np.float32)
        return blocks[0] if len(blocks) == 1 else np.hstack(blocks)

    def categories(self, position: int) -> Categories:
        part, rare = self.parts[position], self.arrays.get(f"{position}.rare", np.zeros(0, int))
        return Categories(part["categories"], rare, part.get("spellings", []))

    def kept(self, position: int) -> np.ndarray:
        """The positions of a part's columns that have features."""
        return self.arrays.get(f"{position}.kept", np.arange(self.parts[position].get("width", 1)))

    def rounded(self, position: int) -> np.ndarray:
        """Which numbers become float32 first, as in an ONNX file. Else one could fall on a tree's other branch."""
        fits = fits_float32(self.arrays[f"{position}.centre"], self.arrays[f"{position}.scale"])
        return fits & self.parts[position].get("rounded", False)

    @property
    def width(self) -> int:
        return sum(map(self.width_of, range(len(self.parts))))

    def width_of(self, position: int) -> int:
        part, columns = self.parts[position], len(self.kept(position))
        if part["kind"] == "category":
            return columns * (len(part["categories"]) + 1)
        return columns + int(np.sum(self.arrays.get(f"{position}.has_gaps", 0))) + 2 * len(part.get("cycles", ()))

    def unseen(self, columns: list[Column]) -> dict[str, np.ndarray]:
        """For each column of categories, its filled cells that match nothing in training."""
        by_name = {column.name: column.values for column in columns}
        return {
            part["columns"][0]: self.categories(position).unseen(_gather(part, by_name))
            for position, part in enumerate(self.parts)
            if part["kind"] == "category" and self.width_of(position)
        }

    def with_rare_categories(self, training: Sequence[Column]) -> list[str]:
        """The columns of which it names a category that a fit with `prunes` would not."""
        by_name = {column.name: column.values for column in training}
        return [
            part["columns"][0]
            for part in self.parts
            if part["kind"] == "category"
            and set(part["categories"]) - set(Categories.fit(_gather(part, by_name)).common)
        ]

    def had_gaps(self) -> set[str]:
        """The columns that had empty cells in training, and the constant ones, whose cells do not matter."""
        names = {name for part in self.parts for name in part["columns"]}
        for position, part in enumerate(self.parts):
            if part["kind"] != "vectors":
                is_category = part["kind"] == "category"
                gaps = [self.categories(position).has_seen("")] if is_category else self.arrays[f"{position}.has_gaps"]
                names -= {part["columns"][i] for i, had in zip(self.kept(position), gaps, strict=False) if not had}
        return names

    def state(self) -> tuple[dict[str, Any], Arrays]:
        return {"parts": self.parts}, self.arrays

    @classmethod
    def from_state(cls, config: dict[str, Any], arrays: Arrays) -> Self:
        return cls(config["parts"], dict(arrays))

    def _blocks(self, position: int, values: Any) -> Iterator[Any]:
        part = self.parts[position]
        if part["kind"] == "category":
            yield self.categories(position).one_hot(values)[:, : self.width_of(position)]
            return
        if values.shape[1] != part["width"]:
            raise InputError(
                f"X has {values.shape[1]} features, but Classifier is expecting {part['width']} features as input; "
                "pass the same features as in training."
            )
        kept, scale = self.kept(position), self.arrays[f"{position}.scale"]
        if (centre := self.arrays.get(f"{position}.centre")) is None:
            yield _finite_sparse(values)[:, kept] @ sparse.diags((1 / scale).astype(np.float32))
            return
        flagged = np.flatnonzero(self.arrays[f"{position}.has_gaps"])
        yield _standardise(values, kept, centre, scale, flagged, self.rounded(position))
        for days in part.get("cycles", ()):
            angle = 2 * np.pi * values / days
            yield np.nan_to_num(np.hstack([np.sin(angle), np.cos(angle)])).astype(np.float32)


def _gather(part: dict[str, Any], by_name: dict[str, Any]) -> Any:
    values = [by_name[name] for name in part["columns"]]
    return np.column_stack(values) if part["kind"] in ("number", "date") else values[0]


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


def _fit_dense(values: np.ndarray, kept: np.ndarray) -> Arrays:
    """Mean and standard deviation, or the median and a range of quantiles where outliers dominate those."""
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
    return {"centre": np.nan_to_num(centre), "scale": np.where(varies, scale, 1), "has_gaps": has_gaps.astype(np.uint8)}


def _quantiles(sample: np.ndarray, shares: list[float]) -> np.ndarray:
    """As numpy.nanquantile, which would loop over the columns: those with equally many gaps go together."""
    ordered, filled = np.sort(sample, axis=0), (~np.isnan(sample)).sum(0)
    quantiles = np.full((len(shares), sample.shape[1]), np.nan)
    for count in np.unique(filled[filled > 0]):
        quantiles[:, filled == count] = np.quantile(ordered[:count, filled == count], shares, axis=0)
    return quantiles


def fits_float32(centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """For each column, whether rounding moves a usual value by under a thousandth of the spread."""
    return (np.abs(centre) < 2**14 * scale) & (np.abs(np.log10(scale)) < 25)


def _rounded(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    if np.can_cast(values.dtype, np.float32):
        return values
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    return np.where(columns & np.isfinite(single), single, values)


def _standardise(
    values: Any, kept: np.ndarray, centre: np.ndarray, scale: np.ndarray, flagged: np.ndarray, rounded: np.ndarray
) -> np.ndarray:
    width = len(kept)
    features = np.empty((values.shape[0], width + len(flagged)), dtype=np.float32)
    for rows, chunk in _chunks(values, kept):
        with np.errstate(over="ignore"):
            scores = (_rounded(chunk, rounded) - centre) / scale
        gaps = ~np.isfinite(scores)
        scores[gaps] = 0
        far = np.abs(scores) > LINEAR_UP_TO
        outliers = scores[far]
        scores[far] = np.sign(outliers) * (LINEAR_UP_TO + np.log1p(np.abs(outliers) - LINEAR_UP_TO))
        features[rows, :width] = scores
        features[rows, width:] = gaps[:, flagged]
    return features


def _finite_sparse(values: Any) -> sparse.csr_matrix:
    matrix = sparse.csr_matrix(values, dtype=np.float32, copy=True)
    matrix.data[~np.isfinite(matrix.data)] = 0
    return matrix


def _fit_sparse(values: Any, kept: np.ndarray) -> Arrays:
    largest = abs(_finite_sparse(values)).max(axis=0).toarray().ravel()[kept]
    return {"scale": np.where(largest > 0, largest, 1).astype(np.float32)}


def _cycles_covered(days: np.ndarray) -> list[float]:
    """The year, the week and the day, as far as the dates go round them."""
    span = np.ptp(days) if len(days) else 0
    return [length for length in _DAYS_IN_CYCLE if span >= length / 2 and np.ptp(days % length) > 0]
