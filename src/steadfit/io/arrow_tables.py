"""Parquet and Arrow files, and the tables of libraries that speak Arrow."""

import json
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from steadfit.errors import InputError

ClassNames = dict[str, list[str]]  # column → the names that its numbers stand for


def read_parquet(path: Path) -> tuple[pd.DataFrame, ClassNames]:
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as file:
            return _unpacked(pq.ParquetFile(file).read())
    except pa.ArrowException as error:
        raise InputError(f"{path} is damaged or is not a Parquet file; write it again.") from error


def read_arrow(path: Path) -> tuple[pd.DataFrame, ClassNames]:
    try:
        with path.open("rb") as file:
            is_stream = file.read(6) != b"ARROW1"
            file.seek(0)
            return _unpacked((pa.ipc.open_stream if is_stream else pa.ipc.open_file)(file).read_all())
    except pa.ArrowException as error:
        raise InputError(f"{path} is damaged or is not an Arrow file; write it again.") from error


def _unpacked(table: pa.Table) -> tuple[pd.DataFrame, ClassNames]:
    return _without_views(table).to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True), class_names_of(table)


def class_names_of(table: pa.Table) -> ClassNames:
    """Those of the ClassLabel features that Hugging Face records in a table's metadata."""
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
    """Another library's table or column as that of pandas. Anything else stays as it is."""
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
        column = table.column(position)
        if pa.types.is_dictionary(field.type) and str(field.type.value_type) == "string_view":
            chunks = [
                pa.DictionaryArray.from_arrays(chunk.indices.cast(pa.int32()), chunk.dictionary.cast(pa.string()))
                for chunk in column.chunks
            ]
            table = table.set_column(position, field.name, pa.chunked_array(chunks, pa.dictionary("int32", "string")))
        elif plain := {"string_view": pa.large_string(), "binary_view": pa.large_binary()}.get(str(field.type)):
            table = table.set_column(position, field.name, column.cast(plain))
    return table
