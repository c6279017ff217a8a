"""Turning Python objects into examples."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from PIL import Image
from scipy import sparse

from steadfit.data import limits
from steadfit.data.cells import is_missing, object_array, to_texts
from steadfit.data.examples import PASSED_SOURCE, Column, Columns, Examples, Schema
from steadfit.data.images import has_image_suffix, levels_of, load_pixels, survey_images
from steadfit.data.labels import label_array
from steadfit.data.votes import Votes
from steadfit.errors import InputError
from steadfit.io import kinds
from steadfit.io.arrays import array_column, examples_from_column, named_like, wants_tensor
from steadfit.io.arrow_tables import ClassNames, class_names_of, is_foreign_frame, to_pandas
from steadfit.io.columns import examples_from_frame
from steadfit.io.datasets import from_torch, inputs_and_labels
from steadfit.io.frame_reader import FrameReader
from steadfit.io.label_forms import named
from steadfit.io.soft_labels import probability_columns, soft_labels
from steadfit.io.spellings import Read, Spelling, spelling_for
from steadfit.io.table_files import tidy_names
from steadfit.wording import listed

_LABEL_KEYS = ("label", "labels")
_LONGEST_SIDE = 256  # of images that are held in memory


def as_examples(
    X: Any,
    y: Any = None,
    *,
    schema: Schema | None = None,
    groups: Any = None,
    sources: Any = None,
    keep: Iterable[str] = (),
    own_module: bool = False,
    takes_mask: bool = True,
    spelling: Spelling | None = None,
) -> Examples:
    """Read arrays, tensors, sparse matrices, DataFrames, texts, images, a torch Dataset or Hugging Face's dicts.

    With a DataFrame, `y`, `groups` and `sources` may name columns. With `own_module`, arrays are passed on as they are,
    and `takes_mask` says whether it wants the mask of a Dataset of (ids, mask, label). By default, the labels
    have the `spelling` of the training data, or else are classes.
    """
    if isinstance(X, str | bytes | os.PathLike):
        raise InputError(f"X is the single text or path {str(X)[:80]!r}; pass a list with an entry for each row.")
    class_names = _class_names(X)
    if is_foreign_frame(X):
        X = _named_as_trained(to_pandas(X), schema)
    X, y = to_pandas(X), to_pandas(y)
    label_keys = (y,) if isinstance(y, str) and not isinstance(X, pd.DataFrame) else _LABEL_KEYS
    keeps_mask = "tokens" in schema.inputs.values() if schema else takes_mask
    X, carried_labels = inputs_and_labels(X, label_keys, keeps_mask, is_new=schema is None, needs_labels=y is None)
    if isinstance(y, str) and carried_labels is not None:
        y = None
    names = next((class_names[key] for key in label_keys if key in class_names and y is None), [])
    label, group, source = (each if isinstance(each, str) else None for each in (y, groups, sources))
    spelling = spelling or spelling_for(Columns(), schema)
    columns = Columns(label=label, group=group, source=source, target=spelling.target, empty=spelling.empty)
    sources = None if source or sources is None else _sources(sources)
    labels, spelling, votes = _labels(None if columns.label else carried_labels if y is None else y, spelling)
    groups = None if columns.group or groups is None else np.asarray(from_torch(groups)).ravel()
    if isinstance(X, pd.DataFrame):
        inputs: pd.DataFrame | Column = X.set_axis(tidy_names(X.columns.tolist()), axis=1).reset_index(drop=True)
    elif label or group or source:
        raise InputError(f"{label or group or source!r} names a column, but X is no DataFrame; pass the values.")
    else:
        inputs = X if isinstance(X, Column) else _inputs(X, schema, own_module)

    count = inputs.values.shape[0] if isinstance(inputs, Column) else len(inputs)
    for name, values in (("y", labels), ("groups", groups), ("sources", sources)):
        if values is not None and len(values) != count:
            raise InputError(
                f"Found inconsistent numbers of samples: X has {count:,} rows but {name} has {len(values):,}; "
                "give each row one entry."
            )
    if isinstance(inputs, Column):
        examples = examples_from_column(inputs, labels, schema, votes=votes, spelling=spelling, class_names=names)
    else:
        columns = replace(columns, keep=(keep,) if isinstance(keep, str) else tuple(map(str, keep)))
        if labels is not None and not schema:
            labels = named(labels, names)  # now, so that a column that repeats the names is seen to copy them
        class_names = {**class_names, None: names}
        examples = examples_from_frame(
            inputs, columns, schema, labels=labels, votes=votes, spelling=spelling, class_names=class_names
        )
    if sources is not None:
        examples = replace(examples, sources={PASSED_SOURCE: sources[examples.rows]})
    return examples if groups is None else replace(examples, groups=groups[examples.rows])


def _sources(sources: Any) -> np.ndarray:
    """As a column of them would be read."""
    frame = pd.DataFrame({"source": np.asarray(from_torch(to_pandas(sources))).ravel()})
    return FrameReader(frame, Schema({}, strict=True), None, None, False).sources("source")


def _class_names(X: Any) -> ClassNames:
    """Return the names of a Hugging Face data set's ClassLabel features."""
    if isinstance(X, pa.Table):
        return class_names_of(X)
    if type(X).__name__ in ("DatasetDict", "IterableDatasetDict"):
        raise InputError(f"X holds the splits {listed(X)}; pass one of them, such as X[{next(iter(X), 'train')!r}].")
    features = None if isinstance(X, pd.DataFrame) else getattr(X, "features", None)
    if not isinstance(features, Mapping):
        return {}
    return {name: list(feature.names) for name, feature in features.items() if hasattr(feature, "int2str")}


def _named_as_trained(frame: pd.DataFrame, schema: Schema | None) -> pd.DataFrame:
    """A model that was trained on an array with words in it knows its columns by their position."""
    positional = [f"x{i}" for i in range(frame.shape[1])]
    if schema and set(schema.inputs) <= set(positional) and not set(schema.inputs) & set(frame.columns):
        return frame.set_axis(positional, axis=1)
    return frame


def _labels(y: Any, spelling: Spelling) -> Read:
    if y is None:
        return Read(None, spelling)
    if spelling.target != "class":
        return spelling.read_array([from_torch(each) for each in y] if isinstance(y, Sequence) else from_torch(y), "y")
    labels, votes = _classes(y)
    return Read(labels, spelling, votes)


def _classes(y: Any) -> tuple[np.ndarray, Votes | None]:
    """Return the labels and, if y holds class probabilities, those as votes."""
    if sparse.issparse(y):
        raise InputError("y is a sparse matrix; pass one label for each row.")
    y = from_torch(y)
    is_fractional = isinstance(y, pd.DataFrame) and bool((y.select_dtypes(float) % 1 > 0).any(axis=None))
    votes = probability_columns(y, "y") if is_fractional else None
    if isinstance(y, Sequence):
        items = [from_torch(label) for label in y]
        lengths = {len(item) if isinstance(item, list | tuple | np.ndarray) else None for item in items}
        # Left to itself, NumPy would turn a NaN among strings into the class "nan".
        is_regular = all(isinstance(item, str) for item in items) or (len(lengths) == 1 and None not in lengths)
        y = np.array(items) if is_regular else object_array(items)
    elif not isinstance(y, pd.Series):
        y = np.asarray(y)
    if votes := votes or soft_labels(y, "y"):
        return votes.ordered().majority(np.arange(len(y))), votes
    if y.ndim == 2 and y.shape[1] == 1:
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected. Flatten it, for example with ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
    return label_array(y), None


def _inputs(X: Any, schema: Schema | None, own_module: bool) -> Column | pd.DataFrame:
    if isinstance(X, pd.Series | pd.Index) or (isinstance(X, np.ndarray) and X.ndim == 1 and X.dtype.kind in "OUST"):
        X = X.tolist()
    if isinstance(X, Sequence) and X:
        first = next((item for item in X if not is_missing(item)), X[0])
        if isinstance(first, Image.Image):
            return _pixels(X, schema)
        if isinstance(first, str | bytes | os.PathLike):
            return _texts_or_paths(X, schema)
        X = _stacked([from_torch(item) for item in X])
    elif not sparse.issparse(X):
        X = np.asarray(X)

    if X.ndim == 2 and X.dtype.kind in "OUS" and any(isinstance(cell, str) for cell in X.flat):
        if schema and "vectors" not in schema.inputs.values():
            return named_like(X, schema, "X")
        return pd.DataFrame(X, columns=[f"x{i}" for i in range(X.shape[1])])
    is_picture = X.dtype == np.uint8 and (X.ndim == 3 or (X.ndim == 4 and min(X.shape[1], X.shape[3]) <= 4))
    if wants_tensor(schema) or (own_module and not schema and not is_picture):
        return array_column(X.toarray() if sparse.issparse(X) else np.asarray(X), "X", as_tensor=True)
    return array_column(X, "X") if X.ndim > 2 else Column("x", "vectors", _checked(X))


def _stacked(rows: list[Any]) -> np.ndarray:
    try:
        array = np.asarray(rows)
    except ValueError as error:
        raise InputError("The rows of X differ in shape; pad or resize them to one, or pass PIL images.") from error
    return np.array(rows, dtype=object) if array.dtype.kind == "U" else array


def _checked(X: Any) -> Any:
    """Validate with scikit-learn, whose wording its users and its estimator checks expect."""
    from sklearn.utils import check_array

    try:
        checked = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
    except ValueError as error:
        raise InputError(str(error)) from error
    return sparse.csr_matrix(checked) if sparse.issparse(checked) else checked


def _texts_or_paths(items: Sequence[Any], schema: Schema | None) -> Column:
    texts = to_texts(pd.Series(object_array(items), dtype=object))
    limits.check_cell_length("X", max(map(len, texts)))
    column = Column("text", "text", texts)
    if schema:
        are_paths = bool({"image", "pixels"} & set(schema.inputs.values()))
    else:
        are_paths = sum(map(has_image_suffix, texts)) >= 0.9 * sum(map(bool, texts)) > 0
    if not schema and kinds.names_unread_files(column):
        raise InputError(
            f"X {kinds.unread_files_fault(column)} or, to learn from the names, pass a DataFrame and keep."
        )
    if are_paths or isinstance(items[0], os.PathLike):
        paths = object_array(str(Path(text).absolute()) if text else "" for text in texts)
        return replace(column, name="image", kind="image", values=paths)
    return column


def _pixels(images: Sequence[Image.Image], schema: Schema | None) -> Column:
    height, width, _ = survey_images(images)
    shrink = min(1, _LONGEST_SIDE / max(height, width))
    size = max(1, round(height * shrink)), max(1, round(width * shrink))
    # By mode rather than by content, so that a batch of colour photos that happen to be grey keeps its channels.
    channels = 1 if all(Image.getmodebase(image.mode) == "L" for image in images) else 3
    levels = next(iter(schema.levels.values()), None) if schema else levels_of(images)
    return Column("x", "pixels", load_pixels(images, size, channels, levels), levels)
