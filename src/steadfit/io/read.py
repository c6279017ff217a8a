"""Reading a data set from a file or a folder."""

from pathlib import Path
from typing import Literal

from steadfit.data.examples import Columns, Examples, Schema
from steadfit.data.images import has_image_suffix
from steadfit.data.labels import label_array
from steadfit.errors import InputError
from steadfit.io.array_files import idx_files, read_idx, read_npz
from steadfit.io.arrays import array_column, conformed, examples_from_column, wants_tensor
from steadfit.io.columns import examples_from_frame
from steadfit.io.description import describe
from steadfit.io.folders import read_image_folder
from steadfit.io.table_files import TABLE_SUFFIXES, expected_names, read_table

__all__ = ["describe", "read_data"]


def read_data(
    path: str | Path,
    columns: Columns = Columns(),  # noqa: B008 (it is frozen)
    *,
    schema: Schema | None = None,
    split: Literal["train", "test"] = "train",
    labelled: bool = True,
    needs_inputs: bool = True,
) -> Examples:
    """Read a table, an .npz archive, a folder of images or a folder of IDX files.

    With a `schema`, exactly its inputs are read. `split` chooses where one source holds both. With `labelled` false,
    labels are returned if there are any. With `needs_inputs` false, a table may hold nothing but ids and labels.
    """
    path = Path(path).expanduser()
    try:
        if not path.exists():
            raise InputError(f"{path} does not exist; check the path.")
        if path.is_file() and path.suffix.lower() in TABLE_SUFFIXES:
            table = read_table(path, columns.encoding, expected_names(columns, schema))
            return examples_from_frame(table.frame, columns, schema, path, labelled=labelled, needs_inputs=needs_inputs)
        if schema is None:
            _refuse_column_options(path, columns)
        return _read_without_columns(path, schema, split, labelled)
    except OSError as error:
        raise InputError(f"{error.filename or path} cannot be read ({error.strerror or error}); check it.") from error


def _read_without_columns(path: Path, schema: Schema | None, split: str, labelled: bool) -> Examples:
    if path.is_dir() and idx_files(path):
        x, y = read_idx(path, split, labelled=labelled)
    elif path.is_dir() or has_image_suffix(path.name):
        return conformed(read_image_folder(path, labelled=labelled, split=split), schema)
    elif path.suffix.lower() == ".npz":
        x, y = read_npz(path, split, labelled=labelled)
    else:
        raise InputError(
            f"{path} is not a kind of file that can be read; pass a table (.csv, .tsv, .parquet, .jsonl, .xlsx), "
            "an .npz archive, or a folder of images or IDX files."
        )
    column = array_column(x, f"x in {path}", as_tensor=wants_tensor(schema))
    labels = None if y is None else label_array(y, f"y in {path}")
    if labels is not None and len(labels) != len(x):
        raise InputError(f"{path} has {len(x):,} rows in x but {len(labels):,} labels in y; give each row one label.")
    return examples_from_column(column, labels, schema, path)


def _refuse_column_options(path: Path, columns: Columns) -> None:
    for option in ("label", "text", "image", "id", "group", "ignore", "keep"):
        if getattr(columns, option) and (option, columns.label) != ("label", "y"):
            raise InputError(f"--{option} names a column, but {path} is not a table; leave the option out.")
