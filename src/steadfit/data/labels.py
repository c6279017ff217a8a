"""From labels as people wrote them to class numbers."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd

from steadfit.data import limits
from steadfit.data.cells import cell_text, is_missing, object_array
from steadfit.data.label_lists import CONTAINERS, ONE_LABEL_A_ROW, sole_label
from steadfit.errors import InputError, warn
from steadfit.wording import counted, listed

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?")
_WHOLE_NUMBER = re.compile(r"\+?(-?\d+)(?:[.,]0+)?")


def label_array(labels: Any, place: str = "y") -> np.ndarray:
    """Return labels as a one-dimensional array of the type they came in, with None or NaN for a missing one."""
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
        raise InputError(f"{place} should be a 1d array but has shape {labels.shape}; {ONE_LABEL_A_ROW}.")
    if labels.dtype.kind in "biuf" or (labels.dtype.kind == "U" and np.all(np.char.strip(labels) != "")):
        return np.asarray(labels)
    plain = _plain_values(labels)
    types = set(map(type, plain))
    for text in {label for label in plain if isinstance(label, str)}:
        limits.check_nesting("A label", text)
    if types == {str} and all(map(str.strip, set(plain))):
        return object_array(plain)
    if any(issubclass(kind, CONTAINERS) for kind in types):
        plain = [sole_label(label) if isinstance(label, CONTAINERS) else label for label in plain]
    values = object_array(None if is_missing(label) else label for label in plain)
    present = [label for label in values if label is not None]
    types = set(map(type, present))
    if types == {bool} or (types and types <= {int, float}):
        return np.array(present) if len(present) == len(values) else values
    return values if types == {str} else object_array(cell_text(label) or None for label in values)


def _plain_values(labels: np.ndarray) -> list[Any]:
    return [label.item() if isinstance(label, np.generic) else label for label in labels.tolist()]


def spelling_key(label: Any) -> str:
    """Return what the spellings of one class have in common. Single letters keep their case, as in handwriting."""
    text = " ".join(unicodedata.normalize("NFC", cell_text(label)).split())
    if len(text) == 1:
        return text
    text = unicodedata.normalize("NFKC", text).casefold()
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text


def _factorized(labels: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """Return each row's position among the distinct labels, or -1, and those labels. "['a']" counts as a."""
    codes, distinct = pd.factorize(labels)
    if distinct.dtype.kind in "biuf":
        return codes, distinct.tolist()
    bare = [sole_label(label) for label in _plain_values(distinct)]
    again, distinct = pd.factorize(object_array(None if is_missing(label) else label for label in bare))
    return np.append(again, -1)[codes], distinct.tolist()


def without_labels(labels: np.ndarray, markers: Iterable[str]) -> np.ndarray:
    """Return the labels with None in place of the `markers`."""
    keys = set(map(spelling_key, markers))
    codes, distinct = _factorized(labels)
    is_marked = np.array([*(spelling_key(label) in keys for label in distinct), False])[codes]
    if is_marked.any():
        labels = labels.astype(object)
        labels[is_marked] = None
    return labels


def encode_labels(
    labels: np.ndarray, *, merge_spellings: bool = True, case_may_matter: bool = True, may_combine: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes, and each row's position among them, or -1 where it has no label.

    With `case_may_matter`, spellings such as CO and Co are not merged where they are about equally common.
    With `may_combine`, a;b is a class beside a and b.
    """
    labels = label_array(labels)
    codes, spellings = _factorized(labels)
    counts = np.bincount(codes[codes >= 0], minlength=len(spellings))
    if not spellings:
        raise InputError("Every label is missing (empty or NaN); label at least a few rows of each class.")
    is_text = isinstance(spellings[0], str)

    variants: dict[Any, list[int]] = defaultdict(list)
    for i in sorted(range(len(spellings)), key=lambda i: (-counts[i], len(str(spellings[i])), spellings[i])):
        variants[spelling_key(spellings[i]) if merge_spellings and is_text else i].append(i)
    groups = _split_by_case(variants, spellings, counts) if case_may_matter else list(variants.values())
    numbers = [_as_number(spelling) for spelling in spellings]
    all_numbers = None not in numbers
    members = sorted(groups, key=lambda ids: (numbers[ids[0]] if all_numbers else 0, spellings[ids[0]]))
    names = [spellings[ids[0]] for ids in members]
    sizes = np.array([counts[ids].sum() for ids in members])
    values = np.array([numbers[ids[0]] for ids in members])
    if all_numbers:
        _refuse_measurements(values, names, sizes)
    _refuse_non_classes(names, sizes, may_combine)

    class_of = np.full(len(spellings) + 1, -1, dtype=np.int64)
    for position, ids in enumerate(members):
        class_of[ids] = position
    if merged := [ids for ids in members if len(ids) > 1]:
        shown = "; ".join(f"{listed(spellings[i] for i in ids[1:])} as {spellings[ids[0]]!r}" for ids in merged[:5])
        warn(
            f"Spellings were merged in {counted(len(merged), 'class', 'classes')}: read {shown}. "
            "To keep them apart, use --set merge_spellings=false, or that setting in Python."
        )
    if missing := int((codes < 0).sum()):
        warn(f"No label in {counted(missing, 'row')}: such rows get a suggestion and are never flagged.")
    if all_numbers and look_measured(values, sizes):
        warn(
            f"The labels look like measurements, not classes: {len(names):,} whole numbers from {names[0]} to "
            f"{names[-1]} in {sizes.sum():,} rows. Each is read as a class of its own; if they are amounts, "
            "predict them with --target number or a Regressor."
        )
    elif rare := [name for name, size in zip(names, sizes, strict=True) if size <= 2]:
        warn(
            f"Only one or two rows in {counted(len(rare), 'class', 'classes')} ({listed(rare)}): too few to learn well."
        )
    return np.array(names, dtype=labels.dtype if is_text or labels.dtype != object else None), class_of[codes]


def _split_by_case(variants: dict[Any, list[int]], spellings: list[Any], counts: np.ndarray) -> list[list[int]]:
    """Group the spellings into classes. Those that differ in case stay apart if each is too common to be a slip."""
    parted = {}
    for key, ids in variants.items():
        cases: dict[str, list[int]] = defaultdict(list)
        for i in ids:
            text = " ".join(unicodedata.normalize("NFKC", str(spellings[i])).split())
            # A word may start a sentence, so Cat is cat. A symbol such as Co may not.
            cased = text[0].lower() + text[1:] if len(text) > 2 else text
            cases[key if text.lower() == text.upper() else cased].append(i)
        sizes = {case: counts[each].sum() for case, each in cases.items()}
        first, *rest = sorted(sizes, key=lambda case: -sizes[case])
        if rivals := [cases[case] for case in rest if sizes[case] >= max(3, 2 / 3 * sizes[first])]:
            parted[key] = [[i for i in ids if not any(i in each for each in rivals)], *rivals]
    if len(parted) > 1 and any(len(key) > 2 for key in parted):
        parted = {}  # YES and NO beside yes and no are the habits of two people
    if parted:
        shown = listed(spellings[ids[0]] for groups in parted.values() for ids in groups)
        warn(f"The labels {shown} are about equally common, so each is a class; to merge them, spell them alike.")
    return [ids for key, all_ids in variants.items() for ids in parted.get(key, [all_ids])]


def _as_number(label: Any) -> float | None:
    if not isinstance(label, str):
        return float(label)
    return float(label.replace(",", ".")) if _NUMBER.fullmatch(label.strip()) else None


def look_measured(numbers: np.ndarray, sizes: np.ndarray) -> bool:
    """Class numbers count up from 0 or 1, or else each has many rows. Amounts thin out towards their extremes."""
    count = len(numbers)
    if count <= 20 or np.any(numbers != np.round(numbers)) or sizes.max() < 3 * sizes.min():
        return False
    fills_range = count / (np.ptp(numbers) + 1)
    if numbers[0] in (0, 1) and fills_range > 0.95:
        return False
    return bool(sizes.sum() < 5 * count or (fills_range > 0.5 and np.corrcoef(sizes[1:], sizes[:-1])[0, 1] > 0.5))


def are_measurements(numbers: np.ndarray, sizes: np.ndarray) -> bool:
    """Half stars and section numbers are classes; they are few, and each has many rows."""
    count, rows = len(numbers), sizes.sum()
    too_varied = count > 100 or (count > 20 and rows < 20 * count) or (count > 2 and rows < 2 * count)
    return bool(too_varied and np.any(numbers != np.round(numbers)))


def may_be_codes(numbers: np.ndarray, sizes: np.ndarray) -> bool:
    """Codes such as 401.9 are short and recur. Amounts recur if rounded, but fill a scale, evenly or smoothly."""
    is_short = np.allclose(numbers, np.round(numbers, 3), rtol=1e-7, atol=0)
    if not is_short or sizes.sum() - sizes.max() < 5 * len(numbers):
        return False
    steps, heights = np.diff(numbers), np.log(sizes) - np.log(sizes).mean()
    is_even, is_smooth = sizes.var() < 2 * sizes.mean(), heights[1:] @ heights[:-1] > 0.5 * heights @ heights
    return not (np.median(steps) < 1.5 * steps.min() and (is_even or is_smooth))


def are_mostly_unique(sizes: np.ndarray) -> bool:
    rows, alone = sizes.sum(), (sizes == 1).sum()
    return bool((alone == rows and rows >= 10) or (alone >= 20 and 2 * alone > rows))


def _refuse_measurements(numbers: np.ndarray, names: list[Any], sizes: np.ndarray) -> None:
    if not isinstance(names[0], str) and np.isinf(numbers).any():
        raise InputError("The labels contain infinity; use NaN or None for a missing label.")
    if are_measurements(numbers, sizes) and not may_be_codes(numbers, sizes):
        raise InputError(
            f"Unknown label type: the labels are continuous measurements ({listed(names, 3)}), not classes; "
            "predict them with --target number or a Regressor, or choose another column with --label."
        )


def _refuse_non_classes(names: list[Any], sizes: np.ndarray, may_combine: bool) -> None:
    if len(names) == 1:
        raise InputError(f"The labels hold only one class, {listed(names)}; a classifier needs at least two.")
    if isinstance(names[0], str) and not may_combine and (combined := _combined_labels(names)):
        raise InputError(f"There are several labels in a cell, such as {listed(combined[:1])}; {ONE_LABEL_A_ROW}.")
    if are_mostly_unique(sizes):
        raise InputError(
            f"Unknown label type: {len(names):,} different labels in {sizes.sum():,} rows ({listed(names, 3)}) look "
            "like ids or continuous measurements, not classes; choose another column with --label."
        )
    if len(names) > (most := limits.MAX_CLASSES):
        raise InputError(f"The labels hold {len(names):,} classes and the limit is {most:,}; merge or drop some.")


def _combined_labels(names: list[str]) -> list[str]:
    """Return the labels that list others. A comma alone proves nothing: "tench, Tinca tinca" is one class."""
    keys = {spelling_key(name) for name in names}
    combined = []
    for name in names:
        parts = {spelling_key(part.strip("[]'\" ")) for part in re.split("[,;|]", name)}
        if len(parts) > 1 and parts <= keys:
            combined.append(name)
    has_decimal_commas = all(re.fullmatch(r"\d+,[05]0*", name) for name in combined)
    return [] if has_decimal_commas else combined


def match_labels(labels: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """Return each label's position among known `classes`, or -1 where it is missing, and the labels that are new.

    New label i has position len(classes) + i.
    """
    known = _plain_values(np.asarray(classes))
    exact = {cell_text(name): i for i, name in enumerate(known)}
    by_key = {spelling_key(_bare(name)): i for i, name in reversed(list(enumerate(known)))}
    # A spreadsheet turns 007 into 7 and 1.10 into 1.1.
    by_value: dict[float | None, list[int]] = defaultdict(list)
    for i, name in enumerate(known):
        by_value[_as_number(name)].append(i)

    codes, distinct = pd.factorize(label_array(labels if isinstance(labels, np.ndarray) else object_array(labels)))
    positions: list[int] = []
    new: list[Any] = []
    for written in _plain_values(distinct):
        label = written if cell_text(written) in exact else sole_label(written)
        key, number = spelling_key(label), _as_number(label or 0)
        position = exact.get(cell_text(label), exact.get(cell_text(label).strip(), by_key.get(key))) if key else -1
        if position is None and number is not None and abs(number) < 2**53 and len(by_value[number]) == 1:
            position = by_value[number][0]
        if position is None:
            position = by_key[key] = len(known) + len(new)
            new.append(_typed_like(label, known[0]) if known else label)
        positions.append(position)
    return np.array([*positions, -1], dtype=np.int64)[codes], new


def with_described_classes(classes: np.ndarray, described: Collection[str]) -> np.ndarray:
    """Return the classes, followed by any that no row has yet."""
    if not (new := match_labels(object_array(described), classes)[1]):
        return classes
    if len(new) == len(described):
        raise InputError(
            f"The descriptions are of {listed(new)}, but the classes are {listed(classes.tolist(), 20)}; "
            "name each class as the labels do."
        )
    extended = label_array(np.array([*classes.tolist(), *new], dtype=object))
    if extended[: len(classes)].tolist() != classes.tolist():
        raise InputError(
            f"The descriptions add {listed(new)}, but the labels are not text ({listed(classes.tolist())}), and a "
            "model's classes have one type; give each new class a number, or write the labels as words."
        )
    warn(f"The descriptions add {counted(len(new), 'class', 'classes')} that no row has yet: {listed(new)}.")
    return extended


def _bare(name: Any) -> Any:
    """An older RUN may have a class that spells a list."""
    try:
        return sole_label(name)
    except InputError:
        return name


def _typed_like(label: Any, example: Any) -> Any:
    if isinstance(example, str):
        return cell_text(label)
    number = _as_number(label)
    if number is None:
        return label
    return int(number) if isinstance(example, int) and number.is_integer() else number


def class_numbers(names: pd.Series, classes: np.ndarray) -> np.ndarray:
    """Positions among `classes`, and -1 where there is no name."""
    codes, distinct = pd.factorize(names)
    return np.append(match_labels(distinct.to_numpy(object), classes)[0], -1)[codes]


def class_names(classes: np.ndarray, index: np.ndarray) -> pd.Series:
    """Return the class at each index, and None for -1."""
    if (index >= 0).all():
        return pd.Series(classes[index])
    return pd.Series(np.array([*classes.tolist(), None], object)[index], dtype=object)
