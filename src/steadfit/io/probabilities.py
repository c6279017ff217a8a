"""Reading the probabilities that any model gave a data set's rows."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from steadfit.data.cells import name_key, object_array, to_texts
from steadfit.data.examples import Examples
from steadfit.data.labels import label_array, match_labels
from steadfit.errors import InputError
from steadfit.io.kinds import table_decimal_mark
from steadfit.io.parsing import to_numbers
from steadfit.io.table_files import read_table
from steadfit.io.write import unescape
from steadfit.wording import listed

_NO_CLASSES = ("row", "id", "predicted", "confidence", "label", "index", "unnamed: 0")
_PREFIX = re.compile(r"^(p|prob|proba|probability)[_ ]", re.IGNORECASE)


def read_probabilities(path: Path, examples: Examples, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The classes, followed by any that only the file names, and the file's probabilities."""
    if path.suffix.lower() == ".npy":
        probabilities, frame = _read_array(path, classes), pd.DataFrame()
    else:
        frame = read_table(path).frame
        classes, probabilities = _class_columns(path, frame, classes)
    lines = _lines_of(examples, frame)
    if lines is None and len(probabilities) != len(examples) + len(examples.skipped):
        raise InputError(f"{path} has {len(probabilities):,} rows and the data {len(examples):,}; give one for each.")
    probabilities = probabilities[examples.rows if lines is None else lines]
    is_valid = (probabilities >= 0).all(1) & np.isclose(probabilities.sum(1), 1, atol=0.05)
    if not is_valid.all():
        raise InputError(
            f"Row {examples.rows[is_valid.argmin()]} of {path} does not hold probabilities that add up to 1; "
            "give a column for every class, and apply softmax to logits."
        )
    return classes, probabilities


def _read_array(path: Path, classes: np.ndarray) -> np.ndarray:
    try:
        array = np.load(path, allow_pickle=False).astype(np.float64)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{path} cannot be read as an array of numbers ({error}); save it again.") from error
    if array.shape[1:] != (len(classes),):
        raise InputError(f"{path} has shape {array.shape}; give a column for each of {listed(classes)}, in that order.")
    return array


def _lines_of(examples: Examples, frame: pd.DataFrame) -> np.ndarray | None:
    """Where each example is, if the table names its rows."""
    columns = {name_key(name): name for name in frame.columns}
    for key, wanted in (
        (name_key(examples.schema.id or "id"), examples.ids),
        ("id", examples.ids),
        ("row", examples.rows),
    ):
        if key in columns and (names := pd.Index(map(unescape, to_texts(frame[columns[key]])))).is_unique:
            lines = names.get_indexer(list(map(str, wanted)))
            if (lines >= 0).all() and len(set(lines)) == len(lines):
                return lines
    return None


def _class_columns(path: Path, frame: pd.DataFrame, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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
