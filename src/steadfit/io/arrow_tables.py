"""Parquet and Arrow files, and the tables of libraries that speak Arrow."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from steadfit.data import limits
from steadfit.errors import InputError

ClassNames = dict[Any, list[str]]  # column → the names that its numbers stand for
_VALUE_BYTES = 8
_PLAIN_TYPES = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}


def read_parquet(path: Path) -> tuple[pd.DataFrame, ClassNames]:
    import pyarrow.parquet as pq

    with _opened(path, "a Parquet") as file:
        stored = pq.ParquetFile(file).metadata
        groups = map(stored.row_group, range(stored.num_row_groups))
        chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
        size = sum(max(chunk.total_uncompressed_size, _VALUE_BYTES * chunk.num_values) for chunk in chunks)
        _check_size(path, size)
        # A text is stored once, however many rows have it, so those columns are measured in that form first.
        texts = [each for each in chunks if each.physical_type == "BYTE_ARRAY" and each.has_dictionary_page]
        if names := list({each.path_in_schema for each in texts}):
            _check_size(path, sum(map(_size_of, pq.ParquetFile(file, read_dictionary=names).read(names).columns)))
        return _as_frame(pq.ParquetFile(file).read())


def read_arrow(path: Path) -> tuple[pd.DataFrame, ClassNames]:
    with _opened(path, "an Arrow") as file:
        is_stream = file.read(6) != b"ARROW1"
        file.seek(0)
        reader = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(file)
        batches, size = [], 0
        for batch in reader if is_stream else map(reader.get_batch, range(reader.num_record_batches)):
            batch.validate()
            _check_size(path, size := size + sum(map(_size_of, batch.columns)))
            batches.append(batch)
        return _as_frame(pa.Table.from_batches(batches, reader.schema))


@contextmanager
def _opened(path: Path, kind: str) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as file:
            yield file
    except MemoryError:  # which Arrow counts among its own errors
        raise
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError(f"{path} is damaged or is not {kind} file; write it again.") from error


def _check_size(path: Path, size: int) -> None:
    limits.check_growth(path, size, limits.FREE_BINARY_BYTES, "save it uncompressed, as CSV or Arrow, if it is sound")


def _size_of(values: pa.Array | pa.ChunkedArray) -> int:
    """Return the bytes that a column takes once every row has its own copy of its value."""
    if isinstance(values, pa.ChunkedArray):
        return sum(map(_size_of, values.chunks))
    if isinstance(values, pa.DictionaryArray) and str(values.dictionary.type).endswith(("string", "binary")):
        return pc.sum(pc.binary_length(values.dictionary).take(values.indices)).as_py() or 0
    if isinstance(values, pa.StructArray):
        return sum(map(_size_of, values.flatten()))
    if isinstance(values, pa.ListArray | pa.LargeListArray):
        return _size_of(values.values if isinstance(values, pa.MapArray) else values.flatten())
    return max(values.get_total_buffer_size(), _VALUE_BYTES * len(values))


def _as_frame(table: pa.Table) -> tuple[pd.DataFrame, ClassNames]:
    table.validate(full=True)
    return _without_views(table).to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True), class_names_of(table)


def class_names_of(table: pa.Table) -> ClassNames:
    """Return the names of the ClassLabel features that Hugging Face records in a table's metadata."""
    try:
        features = json.loads((table.schema.metadata or {})[b"huggingface"])["info"]["features"]
        return {
            name: list(map(str, feature["names"]))
            for name, feature in features.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel" and name in table.column_names
        }
    except (KeyError, TypeError, ValueError, AttributeError):
        return {}


def is_foreign_frame(X: Any) -> bool:
    """Whether it is a table of polars, Arrow or another library that offers the Arrow interface."""
    if isinstance(X, pd.DataFrame):
        return False
    return hasattr(type(X), "collect_schema") or (hasattr(X, "__arrow_c_stream__") and hasattr(type(X), "columns"))


def to_pandas(X: Any) -> Any:
    """Return another library's table or column as that of pandas, and anything else as it is."""
    if is_foreign_frame(X):
        table = pa.table(X if hasattr(X, "__arrow_c_stream__") else X.collect())
        return _without_views(table).to_pandas(date_as_object=False)
    if isinstance(X, pd.DataFrame | pd.Series) or not (hasattr(X, "__arrow_c_stream__") or isinstance(X, pa.Array)):
        return X
    column = pa.table({"x": X if isinstance(X, pa.Array) else pa.chunked_array(X)})
    return _without_views(column).to_pandas(integer_object_nulls=True)["x"]


def _without_views(table: pa.Table) -> pa.Table:
    """pandas cannot work on the string views and unsigned dictionaries that polars hands over."""
    for position, field in enumerate(table.schema):
        is_dictionary = pa.types.is_dictionary(field.type) and field.type.value_type == pa.string_view()
        if plain := pa.dictionary("int32", "string") if is_dictionary else _PLAIN_TYPES.get(str(field.type)):
            table = table.set_column(position, field.name, table.column(position).cast(plain))
    return table
