"""Telling from a column's name and cells what it holds."""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from steadfit.data.cells import PLACEHOLDERS, is_missing, name_key, object_array, to_texts
from steadfit.data.examples import Column, Kind
from steadfit.data.folds import NEARLY_ALL, linked_groups, share_labels
from steadfit.data.images import has_image_suffix, is_image
from steadfit.data.labels import spelling_key
from steadfit.io.parsing import is_number, looks_like_date, without_bound
from steadfit.wording import listed

FEWEST_SUBJECTS = 24
_SUBJECT_NAMES = {"patient", "subject", "participant", "person", "customer", "client", "user", "speaker"}
# New rows name the same things again, so their ids are good features.
_CATALOGUE_NAMES = {"product", "item", "article", "sku", "category", "brand", "merchant", "vendor", "supplier", "payee"}
_ID_NAME = re.compile(r"(.* )?(id|uuid|guid)|id .*")
_ROW_NUMBER_NAME = re.compile(r"(row ?)?(index|idx|number|num|no\.?|nr\.?|#)|row|rowid|key|index level \d+")
_SERIAL = re.compile(r"[^\W\d]{0,12}[-#:.]?\d[\d_-]*(\.\w{2,4})?|(?=.*\d)[\da-fA-F-]{8,}")
_VERSION_WORDS = {"original", "true", "clean", "given", "noisy", "old", "new", "raw", "corrected", "copy", "2", "3"}
UNREAD_PICTURES = {"dng", "cr2", "cr3", "nef", "arw", "raf", "orf", "rw2", "jxl", "svg", "psd", "dcm", "exr"}
_UNREAD_FILE = re.compile(
    rf"(?!https?:).*\.({'|'.join(UNREAD_PICTURES)}|wav|mp3|flac|ogg|opus|m4a|aac|aiff?|au|wma|midi?|mp4|avi|mov|mkv|webm"
    r"|mpe?g|pdf|docx?|txt|md|rtf|eml|xml|json|csv|tsv|parquet|np[yz]|pt|pkl|h5|mat|nii|edf|fits|ply|bin)(\.gz)?",
    re.IGNORECASE,
)
_MOSTLY, _SAMPLE = 0.9, 200
# With fewer rows than this, a feature can count up, or match the labels, by chance.
_ENOUGH_ROWS = 20


def guess_kind(cells: pd.Series) -> Kind | None:
    """Return the kind of input that a column makes, or None where its cells are nested records."""
    if pd.api.types.is_numeric_dtype(cells.dtype) or pd.api.types.is_bool_dtype(cells.dtype) or cells.dtype.kind == "m":
        return "number"
    first: Any = "" if isinstance(cells.dtype, pd.StringDtype) else next(itertools.filterfalse(is_missing, cells), "")
    image = stored_image(first)
    if is_image(image) if isinstance(image, bytes) else image is not first and has_image_suffix(image):
        return "image"
    if isinstance(first, list | tuple | np.ndarray):
        return "vectors" if all(isinstance(item, int | float | np.number) for item in first) and len(first) else None
    if not (pd.api.types.is_scalar(first) or isinstance(first, Path)) or isinstance(first, Mapping):
        return None
    sample = _sample_of(cells)
    if not sample or (not isinstance(cells.dtype, pd.CategoricalDtype) and _holds_numbers(sample)):
        return "number"
    if _mostly(has_image_suffix, sample):
        return "image"
    if _mostly(looks_like_date, sample):
        return "date"
    return "text" if _holds_prose(cells) else "category"


def _sample_of(cells: pd.Series) -> list[str]:
    """Return some filled cells from all over the column: enough to rule a kind out without reading the rest."""
    blocks: Iterable[pd.Series] = [cells]
    if len(cells) > _SAMPLE:
        blocks = (cells.take(_shuffled(len(cells))[i : i + _SAMPLE]) for i in range(0, len(cells), _SAMPLE))
    filled = (text for block in blocks for text in to_texts(block) if text.lower() not in PLACEHOLDERS)
    return list(itertools.islice(filled, _SAMPLE))


@lru_cache(maxsize=1)
def _shuffled(count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(count)


def stored_image(cell: Any) -> Any:
    """Return the bytes, or else the path, from Hugging Face's record of an image. Other cells stay as they are."""
    if isinstance(cell, Mapping) and "bytes" in cell:
        return cell["bytes"] or cell.get("path") or ""
    return cell


def _mostly(holds: Callable[[str], bool], sample: list[str]) -> bool:
    return sum(map(holds, sample)) / len(sample) >= _MOSTLY


def _holds_numbers(sample: list[str]) -> bool:
    distinct = set(sample)
    if all(map(str.isdigit, distinct)) and any(len(text) > 2 and text[0] == "0" for text in distinct):
        return False  # postcodes and the like
    numbers = set(filter(is_number, distinct))
    # Among measurements <0.5 is one more, but among a few whole numbers >3 is a category.
    if len(numbers) > 10 or not all(map(str.isdigit, numbers)):
        numbers |= {text for text in distinct - numbers if is_number(without_bound(text))}
    # A few distinct numbers and a word, as in 1, 2, 3, "more", are categories.
    return numbers == distinct or (len(numbers) > 10 and len(numbers) >= _MOSTLY * len(distinct))


def _holds_prose(cells: pd.Series) -> bool:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return False
    texts = to_texts(cells)
    texts = texts[texts != ""]
    distinct = set(texts)
    if all(map(str.isdigit, distinct)):
        return False
    words = np.mean([text.count(" ") + 1 for text in distinct])
    characters = np.mean([len(text) for text in distinct])
    if words >= 5 or characters >= 40:
        return len(distinct) > 10 or 10 * len(distinct) > len(texts)
    if words >= 3:
        return 5 * len(distinct) > len(texts)
    return len(distinct) > 10 and 2 * len(distinct) > len(texts)


def names_unread_files(column: Column) -> bool:
    """Whether each row names a file of its own, such as a recording, whose contents cannot be an input."""
    if column.kind not in ("category", "text"):
        return False
    names = [text for text in column.values[:1000] if text]
    return 2 * len(set(names)) > len(names) and _mostly(lambda text: bool(_UNREAD_FILE.fullmatch(text)), names)


def unread_files_fault(column: Column) -> str:
    return (
        f"names files that cannot be read ({listed(filter(None, column.values[:2]))}); "
        "replace it with their text or with numbers that describe them"
    )


def is_unnamed(name: str) -> bool:
    return name.startswith("Unnamed: ")


def is_exported_weight(name: str) -> bool:
    return re.fullmatch(r"label weight( \d+)?", name_key(name)) is not None


def exported_findings(names: list[str]) -> set[str]:
    """Return the columns that an export added, known by their order. Elsewhere, `outlier` is the user's own."""
    stems, found = [re.sub(r" \d+$", "", name_key(name)) for name in names], set()
    for place, pair in enumerate(itertools.pairwise(stems)):
        if pair == ("duplicate of", "outlier"):
            found.update(names[place : place + 2])
        elif pair[0] == "label weight" and pair[1] in ("duplicate of", "outlier"):
            found.add(names[place + 1])
        elif pair[0] == "original label" and "label weight" in stems[place:]:  # between the two are its votes
            between = slice(place + 1, stems.index("label weight", place))
            found.update([] if "original label" in stems[between] else names[between])
    return found


def _in_words(name: str) -> str:
    """Return "patient id" for patientId, as for patient_id."""
    return name_key(re.sub("(?<=[a-z])(?=[A-Z])", " ", name))


def is_named_like_id(name: str) -> bool:
    return _ID_NAME.fullmatch(_in_words(name)) is not None


def is_subject(column: Column, labels: np.ndarray) -> bool:
    """Whether it names dozens of patients, customers or the like, each of whom was labelled once for all their rows."""
    words = set(_in_words(column.name).split())
    is_named = (is_named_like_id(column.name) and not words & _CATALOGUE_NAMES) or words <= _SUBJECT_NAMES
    if column.kind not in ("category", "number") or not words or not is_named:
        return False
    groups = linked_groups(column.values)
    return groups.max() >= FEWEST_SUBJECTS - 1 and share_labels(groups, labels, NEARLY_ALL)


def is_id(column: Column) -> bool:
    """Whether a column names its rows, as opposed to describing them."""
    values, key = column.values, name_key(column.name)
    if key == "id":
        return True
    if column.kind not in ("number", "category", "text"):
        return False
    head = values[: len(values) // 8].tolist()
    if len(head) - len(set(head)) > (1 - _MOSTLY) * len(values) + 1:  # too many repeats already
        return False
    values = values[np.isfinite(values) if column.kind == "number" else values != ""]
    if column.kind == "number" and np.any(values % 1 != 0):
        return False
    distinct = pd.unique(values)
    if len(distinct) < _MOSTLY * len(column.values):
        return False
    if is_named_like_id(column.name) or _ROW_NUMBER_NAME.fullmatch(key) or is_unnamed(column.name):
        return True
    if len(values) < _ENOUGH_ROWS:
        return False
    if column.kind == "number":
        return values.min() in (0, 1) and np.ptp(values) + 1 == len(distinct) == len(values)
    return all(_SERIAL.fullmatch(text) for text in values[:1000])


def copies_label(column: Column, label_name: str, label_codes: np.ndarray, classes: np.ndarray) -> bool:
    """Whether a column is the label again: under other names, or as it was before some labels were changed."""
    if column.kind not in ("number", "category", "text"):
        return False
    head = column.values[: 8 * len(classes) + 8]
    if len({value for value in head.tolist() if value == value}) > 2 * len(classes) + 1:  # NaN differs from itself
        return False
    codes, distinct = pd.factorize(column.values)
    if not 2 <= len(distinct) <= 2 * len(classes) + 1:
        return False
    # Number the spellings of both columns together, with 0 for an empty cell.
    keys, _ = pd.factorize(object_array(map(spelling_key, ["", *classes, "", *distinct])))
    given, other = keys[label_codes + 1], keys[codes + len(classes) + 2]
    both = (given > 0) & (other > 0)
    if 2 * both.sum() < (given > 0).sum() or len(np.unique(given[both])) < 2:
        return False
    given, other = given[both], other[both]
    words, label_words = set(name_key(column.name).split()), {"label", *name_key(label_name).split()}
    if words & label_words and words <= label_words | _VERSION_WORDS and np.isin(other, given).mean() >= _MOSTLY:
        return True
    if column.kind != "number" and np.mean(given == other) >= 0.99:
        return True
    class_count = len(np.unique(given))
    one_to_one = len(np.unique(given * len(keys) + other)) == class_count == len(np.unique(other))
    return one_to_one and len(given) >= max(_ENOUGH_ROWS, 2 * class_count)
