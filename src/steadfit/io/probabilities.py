"""Reading the probabilities that any model gave a data set's rows."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from steadfit.data.cells import cell_text, name_key, object_array, to_texts
from steadfit.data.examples import Examples
from steadfit.data.labels import label_array, match_labels
from steadfit.errors import InputError
from steadfit.io.notation import table_decimal_mark
from steadfit.io.parsing import to_numbers
from steadfit.io.table_files import read_table
from steadfit.io.text_files import encoding_flag
from steadfit.io.write import unescape
from steadfit.wording import listed

_NO_CLASSES = ("row", "id", "predicted", "confidence", "label", "index", "unnamed: 0")
_CHUNK_VALUES = 2_000_000
_PREFIX = re.compile(r"^(p|prob|proba|probability)[_ ]", re.IGNORECASE)


def read_probabilities(
    path: Path, examples: Examples, classes: np.ndarray, encoding: str | None = None
) -> tuple[np.ndarray, Iterator[np.ndarray]]:
    """Return the classes, followed by any that only the file has, and the examples' probabilities in chunks."""
    if path.suffix.lower() == ".npy":
        probabilities, lines = _mapped_array(path), None
        classes, order = _numbered_columns(path, probabilities.shape, classes)
    else:
        with encoding_flag("--probabilities-encoding"):
            frame = read_table(path, encoding).frame
        classes, probabilities = _class_columns(path, frame, classes)
        lines, order = _lines_of(examples, frame, path), np.arange(len(classes))
    if lines is None and len(probabilities) != len(examples) + len(examples.skipped):
        raise InputError(f"{path} has {len(probabilities):,} rows and the data {len(examples):,}; give one for each.")
    wanted, step = examples.rows if lines is None else lines, max(1, _CHUNK_VALUES // len(classes))

    def chunks() -> Iterator[np.ndarray]:
        for start in range(0, len(wanted), step):
            # Mapped anew, so that the pages that have been read do not count against this process.
            stored = _mapped_array(path) if isinstance(probabilities, np.memmap) else probabilities
            yield _valid(stored[wanted[start : start + step]][:, order], examples.rows[start:], path)

    return classes, chunks()


def as_probabilities(given: Any, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the same from an array or a DataFrame, at once. Columns that are merely numbered count as an array's."""
    name = "probabilities"
    if isinstance(given, pd.DataFrame) and not given.columns.equals(pd.RangeIndex(given.shape[1])):
        classes, values = _class_columns(name, given.set_axis(list(map(cell_text, given.columns)), axis=1), classes)
    else:
        try:
            values = np.asarray(given, np.float32)
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{name} cannot be read as an array of numbers ({error}).") from error
        classes, order = _numbered_columns(name, values.shape, classes)
        values = values[:, order]
    return classes, _valid(values, np.arange(len(values)), name)


def _valid(values: np.ndarray, rows: np.ndarray, path: Path | str) -> np.ndarray:
    values = np.asarray(values, np.float32)
    is_valid = (values >= 0).all(1) & np.isclose(values.sum(1), 1, atol=0.05)
    if not is_valid.all():
        raise InputError(
            f"Row {rows[is_valid.argmin()]} of {path} does not hold probabilities that add up to 1; "
            "give a column for every class, and apply softmax to logits."
        )
    return values


def _mapped_array(path: Path) -> np.ndarray:
    try:
        array = np.lib.format.open_memmap(path, "r")
        if array.dtype.kind not in "biuf":
            raise ValueError(f"it holds {array.dtype}")
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{path} cannot be read as an array of numbers ({error}); save it again.") from error
    return array


def _numbered_columns(path: Path | str, shape: tuple[int, ...], classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes and each one's column. Where labels are class numbers, some may occur in no row."""
    if shape[1:] == (len(classes),):
        return classes, np.arange(len(classes))
    texts, width = [cell_text(name) for name in classes.tolist()], shape[1] if len(shape) == 2 else 0
    numbers = [int(text) for text in texts if text.isdecimal()]
    first = int(bool(numbers) and max(numbers) == width and min(numbers) > 0)
    if len(set(numbers)) < len(classes) or max(numbers) >= width + first:
        raise InputError(
            f"{path} has shape {shape}; give a column for each of {listed(classes)}, in that order, "
            "or a table with the classes as its header."
        )
    if min(numbers) > 0 and not first:
        raise InputError(
            f"{path} has {width} columns and no row has class 0, so they could count from 0 or from 1; "
            "give a table with the classes as its header."
        )
    absent = sorted(set(range(first, width + first)) - set(numbers))
    added = match_labels(object_array(absent), classes)[1]
    return label_array(object_array([*classes.tolist(), *added])), np.array([*numbers, *absent]) - first


def _lines_of(examples: Examples, frame: pd.DataFrame, path: Path) -> np.ndarray | None:
    """Return each example's line, if the table names its rows."""
    columns, own = {name_key(name): name for name in frame.columns}, examples.schema.id
    for key, wanted in ((name_key(own or "id"), examples.ids), ("id", examples.ids), ("row", examples.rows)):
        if key in columns and (names := pd.Index(map(unescape, to_texts(frame[columns[key]])))).is_unique:
            lines = names.get_indexer(list(map(str, wanted)))
            if (lines >= 0).all() and len(set(lines)) == len(lines):
                return lines
            # The lines are then for another version of the data, whose order need not be this one's.
            if own and key != "row" and 0 < (lines < 0).sum() < len(lines):
                raise InputError(f"{path} has no line for the id {listed(wanted[lines < 0], 3)}; give one for each.")
    return None


def _class_columns(path: Path | str, frame: pd.DataFrame, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    plain = {column: unescape(column) for column in frame.columns}
    prefixed = {column: _PREFIX.sub("", name) for column, name in plain.items() if _PREFIX.match(name)}
    for names in (prefixed, plain):
        positions = match_labels(object_array(names.values()), classes)[0]
        if np.array_equal(np.sort(positions[positions < len(classes)]), np.arange(len(classes))):
            break
    else:
        raise InputError(
            f"{path} needs a column named after each class ({listed(classes)}), but has {listed(frame.columns, 20)}."
        )
    columns, mark = object_array(names)[positions.argsort()], table_decimal_mark(frame)
    values = np.column_stack([to_numbers(frame[column], mark).values for column in columns])
    # The model may know classes that no row was given. Their columns are those that bring the sums to 1.
    is_own = np.arange(len(columns)) < len(classes)
    is_other = ~is_own & ((values >= 0) & (values <= 1)).all(0)
    is_other &= [name_key(column) not in _NO_CLASSES for column in columns]
    if _distance_from_one(values[:, is_own | is_other]) < _distance_from_one(values[:, is_own]):
        new = match_labels(object_array(names[column] for column in columns[is_other]), classes)[1]
        return label_array(object_array([*classes.tolist(), *new])), values[:, is_own | is_other]
    return classes, values[:, is_own]


def _distance_from_one(probabilities: np.ndarray) -> float:
    return abs(probabilities.sum(1) - 1).mean()
