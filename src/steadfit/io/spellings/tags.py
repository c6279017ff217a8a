"""Any number of tags for each row: joined in a cell, in a list, or marked in a column for each tag."""

import json
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from steadfit.data import limits
from steadfit.data.cells import cell_text, is_missing, object_array, to_texts
from steadfit.data.examples import Column
from steadfit.data.label_lists import CONTAINERS, flattened, parsed_container
from steadfit.data.labels import label_array, spelling_key
from steadfit.data.reviewers import standing
from steadfit.data.tag_sets import SEPARATOR, joined, matrix_of, split, texts_of
from steadfit.errors import InputError, warn
from steadfit.io.spellings.spelling import NumberReader, Read, ValueSpelling
from steadfit.wording import counted, listed

# The first that parts a cell is the separator. The weak ones are also found within names, so they must earn it.
SEPARATORS, WEAK_SEPARATORS = ("|", ";", "\n", ",", "#"), ("+", "/", "&", " ")
# The other forms. In Python, each row may also have just one tag, and a 0/1 matrix may be sparse or a DataFrame.
LISTS, COLUMNS, SINGLE, MATRIX, SPARSE, FRAME = "lists", "columns", "single", "matrix", "sparse", "frame"
YES, NO = {"1", "1.0", "true", "yes", "y", "x", "✓", "wahr"}, {"0", "0.0", "false", "no", "n", "falsch"}
_EMPTY_CONTAINERS = ("()", "set()")


@dataclass(frozen=True)
class TagSpelling(ValueSpelling):
    target, noun, stored_as = "tags", ("tag", "tags"), "text"
    asked_for = "true tags (joined by |, or [] for none)"

    def read(self, cells: pd.Series, place: str, in_file: bool = True, numbers: NumberReader | None = None) -> Read:
        values = cells.tolist()
        texts = {cell: listed_in(cell) for cell in {cell for cell in values if isinstance(cell, str)}}
        lists = [texts[cell] if isinstance(cell, str) else listed_in(cell) for cell in values]
        is_empty = np.array([own is None and is_missing(cell) for own, cell in zip(lists, values, strict=True)], bool)
        filled = [own for own in lists if own is not None]
        if filled and len(filled) + is_empty.sum() == len(lists) and _are_marks(filled):
            marks = np.array([[np.nan] * len(filled[0]) if own is None else own for own in lists], float)
            return self._of_matrix(marks, range(marks.shape[1]), MATRIX, place)

        plain = {cell_text(cell) for own, cell in zip(lists, values, strict=True) if own is None} - {""}
        # Beside lists, as in a labelling tool's file, a bare cell is one choice.
        separator = None if any(filled) else separator_of(plain, self.form)
        spelled = {text: joined(parted(text, separator)) for text in plain}
        labels = object_array(
            spelled.get(cell_text(cell)) if own is None else joined(_checked(own, place))
            for own, cell in zip(lists, values, strict=True)
        )
        labels[is_empty] = None
        # A column that spells "no tags" in some way has its empty cells left for "no label".
        is_plain = all(filled) and (bool(plain) or (in_file and any(isinstance(cell, str) for cell in values)))
        is_doubtful = is_empty & is_plain & np.array([in_file or cell is not None for cell in values], bool)
        labels[self._without_tags(is_doubtful, place)] = joined([])
        form = (
            LISTS if any(filled) else separator or (SINGLE if all(map(split, labels[pd.notna(labels)])) else SEPARATOR)
        )
        is_named = not in_file and any(isinstance(tag, str) for tag in (next(filter(None, filled), values)))
        return Read(labels, self if self.form else replace(self, form=form, is_named=is_named))

    def read_columns(self, frame: pd.DataFrame, place: str) -> Read:
        """From a column for each tag. Where no cell says no, an empty one beside a yes does."""
        marks = marks_in(frame)
        if marks is None:
            raise InputError(f"The columns {listed(frame.columns)} of {place} must hold 1 or 0 for each tag.")
        is_blank = np.isnan(marks)
        is_doubtful = is_blank.any(1) & ~is_blank.all(1) if (marks == 0).any() else is_blank.all(1)
        is_filled = self._without_tags(is_doubtful, place) | ~(is_doubtful | is_blank.all(1))
        marks[is_filled] = np.nan_to_num(marks[is_filled])
        return self._of_matrix(marks, frame.columns, COLUMNS, place)

    def read_array(self, y: Any, place: str) -> Read:
        if sparse.issparse(y):
            return self._of_matrix(sparse.csr_matrix(y), range(y.shape[1]), SPARSE, place)
        if isinstance(y, pd.DataFrame) and y.shape[1] > 1:
            labels, spelling, _ = self.read_columns(y, place)
            return Read(labels, replace(spelling, form=self.form or FRAME))
        if not isinstance(y, pd.Series | Sequence):
            y = np.asarray(y)
            if y.ndim == 2 and y.shape[1] == 1:
                from sklearn.exceptions import DataConversionWarning

                message = "A column-vector y was passed when a 1d array was expected. Pass a list of tags for each row."
                warnings.warn(message, DataConversionWarning, stacklevel=5)
                y = y[:, 0]
            elif y.ndim != 1 and y.dtype.kind in "biuf":
                return self._of_matrix(y.astype(float), range(y.shape[-1] if y.ndim else 0), MATRIX, place)
            if y.dtype.kind == "c":
                raise InputError(f"Complex data not supported: {place} should hold tags.")
            if y.dtype.kind == "f" and not (np.isfinite(y) & (y == y.round())).all():
                raise InputError(f"Unknown label type: {place} holds continuous values, NaN or infinity, and no tags.")
        return self.read(y if isinstance(y, pd.Series) else pd.Series(object_array(y), dtype=object), place, False)

    def _of_matrix(self, marks: Any, names: Iterable[Any], form: str, place: str) -> Read:
        """A row with NaN has no label."""
        entries, tags = marks.data if sparse.issparse(marks) else marks, object_array(_checked(list(names), place))
        if marks.ndim != 2 or not (np.isnan(entries) | (entries == 0) | (entries == 1)).all():
            raise InputError(f"Unknown label type: as a matrix, {place} must have a 1 or a 0 for each row and tag.")
        if form in (MATRIX, SPARSE) and (known := self.tag_columns or self.classes.tolist()):
            if len(known) != len(tags):
                raise InputError(
                    f"{place} has {len(tags):,} columns, and the model {len(known):,} tags; give one each."
                )
            tags = object_array(known)
        labels = texts_of(marks, tags)
        labels[np.isnan(np.asarray(marks.sum(1), float).ravel())] = None
        columns = self.tag_columns or tuple(map(cell_text, tags))
        return Read(labels, replace(self, form=self.form or form, tag_columns=columns))

    def _without_tags(self, is_doubtful: np.ndarray, place: str) -> np.ndarray:
        if is_doubtful.any() and self.empty is None:
            raise InputError(
                f"{place} has {counted(int(is_doubtful.sum()), 'row')} with an empty cell (first: row "
                f"{is_doubtful.argmax()}), which could mean that a tag does not apply, or that nobody has labelled the "
                "row; say which with --empty no-tags or --empty no-label (in Python, empty=)."
            )
        return is_doubtful & (self.empty == "no-tags")

    def is_copied_by(self, column: Column, name: str, codes: np.ndarray, distinct: np.ndarray) -> bool:
        is_copy = column.kind != "number" and super().is_copied_by(column, name, codes, distinct)
        return is_copy or column.name == "original_label"

    @cached_property
    def _known(self) -> dict[str, str]:
        names = list(map(cell_text, self.classes.tolist()))
        return {spelling_key(name): name for name in reversed(names)} | {name: name for name in names}

    def _tag(self, name: str) -> str | None:
        return self._known.get(name) or self._known.get(spelling_key(name))

    def answer(self, text: str) -> str:
        if (tags := listed_in(text)) is None:
            tags = [tag for part in parted(text, SEPARATOR) for tag in self._typed_in(part)]
        elif len(tags) == len(self.classes) and _are_marks([tags]) and self.form in (MATRIX, SPARSE, FRAME, COLUMNS):
            tags = self.classes[np.flatnonzero(tags)].tolist()
        return joined(self._tag(tag) or tag for tag in _checked(tags, "An answer"))

    def _typed_in(self, text: str) -> list[str]:
        """A person may join tags as the data does, or with commas."""
        if self._tag(text):
            return [text]
        marks = "".join(["\n,;", self.form if len(self.form) == 1 else ""])
        return [tag.strip() for tag in re.split(f"[{re.escape(marks)}]", text) if tag.strip()]

    def parts(self, label: str) -> list[str]:
        return split(label)

    def with_added(self, answers: pd.DataFrame) -> np.ndarray:
        if not (new := self.added(standing(answers, self.classes))):
            return self.classes
        warn(f"The checks add {counted(len(new), 'tag')} that the labels do not have: {listed(new)}.")
        return label_array(object_array([*self.classes.tolist(), *new]))

    def written(self, labels: Iterable[Any], cells: np.ndarray) -> list[Any]:
        lists = self.for_python(pd.Series(object_array(labels), dtype=object)).tolist()
        if self.form == MATRIX:
            lists = self.as_array(object_array(map(joined, lists))).astype(int).tolist()
        if any(isinstance(cell, CONTAINERS) for cell in cells):
            return lists
        if self.form in (LISTS, MATRIX):
            return [json.dumps(tags, ensure_ascii=False) for tags in lists]
        separator = self.form if len(self.form) == 1 else SEPARATOR
        separator += " " * any(isinstance(cell, str) and separator + " " in cell for cell in cells[:1000])
        return [separator.join(map(cell_text, tags)) or ("" if self.empty == "no-tags" else "[]") for tags in lists]

    def further_columns(self, frame: pd.DataFrame, changes: Mapping[int, Any]) -> dict[str, np.ndarray]:
        if self.form != COLUMNS:
            return {}
        tags = label_array(object_array(dict.fromkeys([*self.tag_columns, *map(cell_text, self.classes.tolist())])))
        marks, columns = matrix_of(object_array(changes.values()), tags).toarray() > 0, {}
        own = frame[list(self.tag_columns)].to_numpy(object).ravel()
        yes, no = (next((cell for cell in own if cell_text(cell).lower() in each), "") for each in (YES, NO))
        for tag, is_marked in zip(tags.tolist(), marks.T, strict=True):
            cells = columns[tag] = object_array(frame[tag].tolist() if tag in frame else [no] * len(frame))
            cells[list(changes)] = object_array(yes if each else no for each in is_marked)
        return columns

    def as_array(self, labels: np.ndarray) -> np.ndarray:
        marks = matrix_of(labels, self.classes).toarray()
        return np.where(pd.isna(labels)[:, None], np.nan, marks) if pd.isna(labels).any() else marks.astype(np.uint8)

    def shown(self, label: Any) -> str:
        return ", ".join(split(label)) or "no tags" if isinstance(label, str) else ""

    def for_python(self, labels: pd.Series) -> pd.Series:
        """Returns a list of tags for each text."""
        own = {cell_text(name): name for name in self.classes.tolist()}
        lists = ([own.get(tag, tag) for tag in split(text)] if isinstance(text, str) else None for text in labels)
        return pd.Series(object_array(lists), labels.index, object, labels.name)


def separator_of(texts: set[str], trained: str = "") -> str | None:
    """Returns what joins the tags in these distinct cells, if anything does. Later data is read as that of training."""
    for separator in (trained,) * (len(trained) == 1) + (SEPARATORS[:1] if trained else SEPARATORS):
        if any(len(parted(text, separator)) > 1 for text in texts):
            return separator
    return None if trained else next((each for each in WEAK_SEPARATORS if are_fewer_parts(texts, each)), None)


def are_fewer_parts(texts: set[str], separator: str) -> bool:
    """Whether the cells are combinations of a smaller number of names."""
    return len({spelling_key(tag) for text in texts for tag in parted(text, separator)}) < len(
        set(map(spelling_key, texts))
    )


def marks_in(frame: pd.DataFrame) -> np.ndarray | None:
    """Returns 1, 0 or NaN for each cell, or None if any says something else."""
    if all(dtype.kind in "biuf" for dtype in frame.dtypes):
        marks = frame.to_numpy(np.float32, na_value=np.nan, copy=True)
        return marks if (np.isnan(marks) | (marks == 0) | (marks == 1)).all() else None
    meanings = dict.fromkeys(YES, 1.0) | dict.fromkeys(NO, 0.0) | {"": np.nan}
    columns = []
    for _, cells in frame.items():
        codes, distinct = pd.factorize(to_texts(cells))
        if not {text.lower() for text in distinct} <= meanings.keys():
            return None
        columns.append(np.array([meanings[text.lower()] for text in distinct], np.float32)[codes])
    return np.column_stack(columns)


def parted(text: str, separator: str | None) -> list[str]:
    parts = re.split(r"#(?!#|$)", text) if separator == "#" else text.split(separator or SEPARATOR)  # as in C#
    return [tag.strip() for part in parts for tag in part.split(SEPARATOR) if tag.strip()]


def listed_in(cell: Any) -> list[Any] | None:
    """Returns the entries of a list, or of a text that spells one, or None for any other cell."""
    if isinstance(cell, str):
        limits.check_nesting("A label", cell)
        if re.fullmatch(r"\[[\d ]+\]", cell):  # as NumPy prints them
            return list(map(int, cell[1:-1].split()))
        cell = () if cell.strip() in _EMPTY_CONTAINERS else parsed_container(cell)
    if isinstance(cell, Mapping) and cell and all(isinstance(each, bool | int) for each in cell.values()):
        return [name for name, applies in cell.items() if applies]
    return [each for each in flattened(cell) if not is_missing(each)] if isinstance(cell, CONTAINERS) else None


def _are_marks(lists: list[list[Any]]) -> bool:
    """Whether they are the rows of a 0/1 matrix."""
    return len(lists[0]) > 1 and all(len(each) == len(lists[0]) and all(x in (0, 1) for x in each) for each in lists)


def _checked(tags: list[Any], place: str) -> list[str]:
    names = [cell_text(tag).strip() for tag in tags]
    if joining := [name for name in names if SEPARATOR in name]:
        raise InputError(
            f"{place} has the tag {listed(joining[:1])}, but {SEPARATOR} joins tags in our files; rename it."
        )
    return names
