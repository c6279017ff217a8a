"""From labels as people wrote them to class numbers."""

import re
import unicodedata
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from steadfit.data import limits
from steadfit.data.cells import cell_text, is_missing, object_array
from steadfit.errors import InputError, warn
from steadfit.wording import counted, listed

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?")
_WHOLE_NUMBER = re.compile(r"\+?(-?\d+)(?:[.,]0+)?")
_ONE_LABEL_A_ROW = "keep one label for each row, or train one model for each label"


def label_array(labels: Any, place: str = "y") -> np.ndarray:
    """Labels as a one-dimensional array of the type they came in, with None or NaN for a missing one."""
    if isinstance(labels, pd.Series):
        is_plain = isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "biuf"
        labels = labels.to_numpy() if is_plain else object_array(labels.tolist())
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if (
        labels.ndim == 2
        and labels.dtype.kind in "biuf"
        and np.isin(labels, (0, 1)).all()
        and (labels.sum(1) == 1).all()
    ):
        return labels.argmax(axis=1)  # one-hot
    if labels.ndim != 1:
        raise InputError(f"{place} should be a 1d array but has shape {labels.shape}; {_ONE_LABEL_A_ROW}.")
    if labels.dtype.kind in "biuf" or (labels.dtype.kind == "U" and np.all(np.char.strip(labels) != "")):
        return np.asarray(labels)
    values = object_array(None if is_missing(label) else label for label in _plain_values(labels))
    present = [label for label in values if label is not None]
    types = set(map(type, present))
    if any(issubclass(kind, list | tuple | set | dict | np.ndarray) for kind in types):
        raise InputError(f"There are several labels in a cell, such as {listed(present[:1])}; {_ONE_LABEL_A_ROW}.")
    if types == {bool} or (types and types <= {int, float}):
        return np.array(present) if len(present) == len(values) else values
    return values if types == {str} else object_array(cell_text(label) or None for label in values)


def _plain_values(labels: np.ndarray) -> list[Any]:
    return [label.item() if isinstance(label, np.generic) else label for label in labels.tolist()]


def spelling_key(label: Any) -> str:
    """What the spellings of one class have in common. Single letters keep their case, as in handwriting data."""
    text = " ".join(unicodedata.normalize("NFC", cell_text(label)).split())
    if len(text) == 1:
        return text
    text = unicodedata.normalize("NFKC", text).casefold()
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text


def encode_labels(labels: np.ndarray, *, merge_spellings: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's position among them, or -1 where it has no label."""
    labels = label_array(labels)
    codes, distinct = pd.factorize(labels)
    spellings = _plain_values(distinct)
    counts = np.bincount(codes[codes >= 0], minlength=len(spellings))
    if not spellings:
        raise InputError("Every label is missing (empty or NaN); label at least a few rows of each class.")
    is_text = isinstance(spellings[0], str)

    variants: dict[Any, list[int]] = defaultdict(list)
    for i in sorted(range(len(spellings)), key=lambda i: (-counts[i], len(str(spellings[i])), spellings[i])):
        variants[spelling_key(spellings[i]) if merge_spellings and is_text else i].append(i)
    numbers = [_as_number(spelling) for spelling in spellings]
    all_numbers = None not in numbers
    members = sorted(variants.values(), key=lambda ids: (numbers[ids[0]] if all_numbers else 0, spellings[ids[0]]))
    names = [spellings[ids[0]] for ids in members]
    sizes = np.array([counts[ids].sum() for ids in members])
    if all_numbers:
        _refuse_measurements(np.array([numbers[ids[0]] for ids in members]), names, sizes)
    _refuse_non_classes(names, sizes)

    class_of = np.full(len(spellings) + 1, -1, dtype=np.int64)
    for position, ids in enumerate(members):
        class_of[ids] = position
    if merged := [ids for ids in members if len(ids) > 1]:
        shown = "; ".join(f"{listed(spellings[i] for i in ids[1:])} as {spellings[ids[0]]!r}" for ids in merged[:5])
        warn(
            f"Spellings were merged in {counted(len(merged), 'class', 'classes')}: read {shown}. "
            "To keep them apart, use --set merge_spellings=false."
        )
    if missing := int((codes < 0).sum()):
        warn(f"No label in {counted(missing, 'row')}: such rows get a suggestion and are never flagged.")
    if rare := [name for name, size in zip(names, sizes, strict=True) if size <= 2]:
        warn(
            f"Only one or two rows in {counted(len(rare), 'class', 'classes')} ({listed(rare)}): too few to learn well."
        )
    return np.array(names, dtype=labels.dtype if is_text or labels.dtype != object else None), class_of[codes]


def _as_number(label: Any) -> float | None:
    if not isinstance(label, str):
        return float(label)
    return float(label.replace(",", ".")) if _NUMBER.fullmatch(label.strip()) else None


def _refuse_measurements(numbers: np.ndarray, names: list[Any], sizes: np.ndarray) -> None:
    if not isinstance(names[0], str) and np.isinf(numbers).any():
        raise InputError("The labels contain infinity; use NaN or None for a missing label.")
    count, rows = len(names), sizes.sum()
    # Half stars and section numbers are classes; they are few, and each has many rows.
    too_varied = count > 100 or (count > 20 and rows < 20 * count) or (count > 2 and rows < 2 * count)
    if too_varied and np.any(numbers != np.round(numbers)):
        raise InputError(
            f"Unknown label type: the labels are continuous measurements ({listed(names, 3)}), not classes; "
            "choose another column with --label, or group the values into ranges."
        )


def _refuse_non_classes(names: list[Any], sizes: np.ndarray) -> None:
    if len(names) == 1:
        raise InputError(f"The labels hold only one class, {listed(names)}; a classifier needs at least two.")
    if isinstance(names[0], str) and (combined := _combined_labels(names)):
        raise InputError(f"There are several labels in a cell, such as {listed(combined[:1])}; {_ONE_LABEL_A_ROW}.")
    rows, alone = sizes.sum(), (sizes == 1).sum()
    if (alone == rows and rows >= 10) or (alone >= 20 and 2 * alone > rows):
        raise InputError(
            f"Unknown label type: {len(names):,} different labels in {rows:,} rows ({listed(names, 3)}) look like ids "
            "or continuous measurements, not classes; choose another column with --label."
        )
    limits.check_class_count(len(names))


def _combined_labels(names: list[str]) -> list[str]:
    """Cells that list other labels. A comma alone proves nothing: "tench, Tinca tinca" is one class."""
    keys = {spelling_key(name) for name in names}
    combined = []
    for name in names:
        parts = {spelling_key(part.strip("[]'\" ")) for part in re.split("[,;|]", name)}
        is_list = re.fullmatch(r"""\[(['"]).*\1, *\1.*\1\]""", name.strip())
        if is_list or (len(parts) > 1 and parts <= keys):
            combined.append(name)
    has_decimal_commas = all(re.fullmatch(r"\d+,[05]0*", name) for name in combined)
    return [] if has_decimal_commas else combined


def match_labels(labels: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """Each label's position among known `classes`, or -1 where it is missing, and the labels that are new.

    New label i has position len(classes) + i.
    """
    known = _plain_values(np.asarray(classes))
    exact = {cell_text(name): i for i, name in enumerate(known)}
    by_key = {spelling_key(name): i for i, name in reversed(list(enumerate(known)))}
    # A spreadsheet turns 007 into 7 and 1.10 into 1.1.
    by_value: dict[float | None, list[int]] = defaultdict(list)
    for i, name in enumerate(known):
        by_value[_as_number(name)].append(i)

    codes, distinct = pd.factorize(label_array(labels if isinstance(labels, np.ndarray) else object_array(labels)))
    positions: list[int] = []
    new: list[Any] = []
    for label in _plain_values(distinct):
        key, number = spelling_key(label), _as_number(label)
        position = exact.get(cell_text(label), by_key.get(key))
        if position is None and number is not None and abs(number) < 2**53 and len(by_value[number]) == 1:
            position = by_value[number][0]
        if position is None:
            position = by_key[key] = len(known) + len(new)
            new.append(_typed_like(label, known[0]) if known else label)
        positions.append(position)
    return np.array([*positions, -1], dtype=np.int64)[codes], new


def _typed_like(label: Any, example: Any) -> Any:
    if isinstance(example, str):
        return cell_text(label)
    number = _as_number(label)
    if number is None:
        return label
    return int(number) if isinstance(example, int) and number.is_integer() else number


def class_names(classes: np.ndarray, index: np.ndarray) -> pd.Series:
    """None where the index is -1."""
    if (index >= 0).all():
        return pd.Series(classes[index])
    return pd.Series(np.where(index >= 0, classes.astype(object)[index], None), dtype=object)
