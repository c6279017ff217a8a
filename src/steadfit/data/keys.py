"""Hashes that recognise a row, or a whole data set, when it comes back."""

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy import sparse

from steadfit.data.cells import cell_text, name_key
from steadfit.data.examples import Column, Examples

_CHUNK_BYTES = 2**24


def row_keys(examples: Examples) -> np.ndarray:
    """Sixteen hex digits for each row. They depend on its inputs, not on its label, position or order of columns."""
    return column_keys(examples.inputs or [Column("row", "number", examples.rows)])


def column_keys(inputs: Sequence[Column]) -> np.ndarray:
    columns = sorted(inputs, key=lambda column: name_key(column.name))
    sources = [_contents(column) for column in columns if column.kind not in ("number", "date")]
    if numbers := [column.values for column in columns if column.kind in ("number", "date")]:
        matrix = np.column_stack(numbers) + 0.0  # which turns -0.0 into 0.0
        sources.append(map(_sized, _array_rows(np.where(np.isnan(matrix), np.nan, matrix))))
    return np.fromiter(map(_key, zip(*sources, strict=True)), dtype="U16", count=columns[0].values.shape[0])


def fingerprint(keys: np.ndarray, labels: np.ndarray | None) -> str:
    """A hash of all rows and their labels, in order."""
    texts = itertools.repeat("") if labels is None else map(cell_text, labels.tolist())
    lines = "".join([f"{key}{label}\0" for key, label in zip(keys.tolist(), texts, strict=False)])
    return hashlib.sha256(lines.encode(errors="surrogatepass")).hexdigest()[:32]


def _key(contents: tuple[bytes, ...]) -> str:
    # The leading letter stops a spreadsheet from taking 12e45 for a number.
    return "a" + hashlib.sha256(b"".join(contents)).hexdigest()[:15]


def _sized(content: bytes) -> bytes:
    return len(content).to_bytes(8) + content


def _contents(column: Column) -> Iterator[bytes]:
    """Each row's bytes, after their length."""
    values = column.values
    if column.kind == "category":
        encoded = {text: _sized(text.encode(errors="surrogatepass")) for text in set(values)}
        return map(encoded.__getitem__, values)
    if column.kind == "image":
        rows = (image if isinstance(image, bytes) else Path(image).read_bytes() for image in values)
    elif column.kind == "text":
        rows = (text.encode(errors="surrogatepass") for text in values)
    elif column.kind == "tokens":
        rows = (row[row >= 0].tobytes() for row in values)
    else:
        return map(_sized, _sparse_rows(values) if sparse.issparse(values) else _array_rows(values))
    return map(_sized, rows)


def _array_rows(values: np.ndarray) -> Iterator[bytes]:
    step = max(1, _CHUNK_BYTES // max(1, values[:1].nbytes))
    for start in range(0, len(values), step):
        yield from map(np.ndarray.tobytes, np.ascontiguousarray(values[start : start + step]))


def _sparse_rows(values: sparse.csr_matrix) -> Iterator[bytes]:
    matrix = values.copy()
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    for start, end in itertools.pairwise(matrix.indptr):
        yield matrix.indices[start:end].astype(np.int64).tobytes() + matrix.data[start:end].tobytes()
