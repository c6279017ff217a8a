"""Whether a file's labels are classes, tags or numbers, where the user has not said."""

import re

import numpy as np
import pandas as pd

from steadfit.data.cells import cell_text, is_missing, name_key, to_texts
from steadfit.data.labels import are_measurements, are_mostly_unique, look_measured, may_be_codes, spelling_key
from steadfit.errors import InputError
from steadfit.io.parsing import to_numbers
from steadfit.io.soft_labels import probability_columns
from steadfit.io.spellings.tags import SEPARATORS, are_fewer_parts, listed_in, marks_in, parted
from steadfit.wording import listed

_ANNOTATOR = re.compile(r"annot|\bann ?\d|rater|worker|vote|coder|judge|review|expert|labell?er|rule|\blf")
LEAST_JOINED = 0.05  # the share of the cells that join tags, for a column to be tags without a question


def target_of(cells: pd.Series, place: str) -> str:
    """Returns the target that a column of labels plainly is. Where it could be two, the user is asked."""
    texts = set(to_texts(cells)) - {""} if cells.dtype.kind not in "biuf" else set()
    if any(_are_several(cell) for cell in (cells.tolist() if cells.dtype == object else texts)):
        return "tags"
    values, unread, _ = to_numbers(cells)
    numbers, sizes = np.unique(values[np.isfinite(values)], return_counts=True)
    is_numeric = len(numbers) > 2 and len(unread) <= 0.02 * sizes.sum() + 1
    joining, separator, are_also_alone = _joining(texts, is_numeric)
    if is_numeric and are_measurements(numbers, sizes):
        if joining:
            raise _ambiguous(place, f"cells such as {listed(joining[:1])}", "tags", "number")
        if may_be_codes(numbers, sizes):
            found = f"{len(numbers):,} recurring values such as {listed([cell_text(numbers[sizes.argmax()])])}"
            raise _ambiguous(place, found, "number", "class")
        return "number"
    if is_numeric and not joining and (look_measured(numbers, sizes) or are_mostly_unique(sizes)):
        found = f"{len(numbers):,} whole numbers from {cell_text(numbers[0])} to {cell_text(numbers[-1])}"
        raise _ambiguous(place, found, "number", "class")
    if not joining:
        return "class"
    # 1,3 may be a grade, and a few cells such as "cat, dog" the doubts of someone who had to choose.
    filled = [text for text in to_texts(cells) if text]
    is_rare = sum(separator in text for text in filled) < LEAST_JOINED * len(filled)
    if is_numeric or is_rare or separator == "#" or not are_also_alone:
        raise _ambiguous(place, f"cells such as {listed(joining[:1])}", "tags", "class")
    return "tags"


def target_of_array(y: np.ndarray, place: str) -> str:
    if y.ndim == 2 and y.shape[1] > 1:
        return "tags" if np.isin(y, (0, 1)).all() and y.sum(1).max() > 1 else "class"
    return target_of(pd.Series(y.ravel()), place) if y.ndim < 3 else "class"


def stacked(frame: pd.DataFrame) -> pd.Series:
    return pd.Series(frame.to_numpy(object).ravel("F"), dtype=object)


def target_of_votes(frame: pd.DataFrame, place: str) -> str:
    """Of a column for each annotator, or for each class's probability."""
    return "class" if probability_columns(frame, place) is not None else target_of(stacked(frame), place)


def target_of_columns(frame: pd.DataFrame, place: str) -> str:
    """Of several columns of labels. Tags that go together look like annotators who agree, so the values cannot tell.

    Columns of 0 and 1 are votes only if all their names say so, or if half the rows lack some vote.
    """
    marks = marks_in(frame)
    if marks is None or (marks := np.nan_to_num(marks, nan=np.nan if (marks == 0).any() else 0)).sum(1).var() == 0:
        return target_of_votes(frame, place)
    has_gaps = 2 * np.isnan(marks).any(1).sum() >= len(marks)
    if has_gaps or all(_ANNOTATOR.search(name_key(name)) for name in frame.columns):
        return "class"
    raise InputError(
        f"The columns {listed(frame.columns)} of {place} could each mark a tag, or hold an annotator's votes; "
        "say which with --target tags or --target class."
    )


def _ambiguous(place: str, found: str, *targets: str) -> InputError:
    meanings = {"class": "classes", "tags": "tags", "number": "amounts"}
    return InputError(
        f"{place} holds {found}, which could be {' or '.join(meanings[each] for each in targets)}; "
        f"say which with {' or '.join(f'--target {each}' for each in targets)}."
    )


def _are_several(cell: object) -> bool:
    """Whether it lists several tags. Probabilities are no tags, and neither is a range such as [0, 5] in a text."""
    if is_missing(cell) or len(tags := listed_in(cell) or ()) < 2 or any(isinstance(tag, float) for tag in tags):
        return False
    return not isinstance(cell, str) or any(isinstance(tag, str) for tag in tags) or len(tags) > 2


def _joining(texts: set[str], is_numeric: bool) -> tuple[list[str], str, bool]:
    """Returns the cells that may join tags, their separator, and whether their parts also occur alone.

    A separator alone proves nothing: "tench, Tinca tinca" is one class, and so is "Singapore, Singapore".
    """
    keys = set(map(spelling_key, texts))
    for separator in SEPARATORS:
        parts = {text: [*map(spelling_key, parted(text, separator))] for text in sorted(texts) if separator in text}
        joining = [text for text, own in parts.items() if len(set(own)) > 1]
        combined = [text for text in joining if set(parts[text]) <= keys]
        if combined and not all(re.fullmatch(r"\d+,[05]0*", text) for text in combined):
            return combined, separator, True
        # Where all cells have as many parts, or each part has its place, those are a class's traits or its path.
        lengths = {len(own) for own in parts.values()} | ({1} if len(parts) < len(texts) else set())
        places = {each for text in joining for each in enumerate(parts[text])}
        are_free = len(lengths) > 2 and len(places) > len({part for _, part in places})
        if are_free and not is_numeric and are_fewer_parts(texts, separator):
            return joining, separator, False
    return [], "", False
