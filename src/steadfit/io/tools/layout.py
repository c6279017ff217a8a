"""What every labelling tool's file is turned into: a line for each answer, and the role of each column."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from steadfit.data.cells import is_missing, name_key, object_array, to_texts
from steadfit.data.checks import ORDINARY, REJECTED

ANNOTATOR, LABEL = "annotator", "label"


@dataclass(frozen=True, eq=False)
class Layout:
    """The roles of the columns. Those that have none are the tool's bookkeeping."""

    inputs: list[str]
    questions: list[str]  # the columns of answers, one of which is the label
    annotator: str | None = None
    id: str | None = None  # of the example
    has_task_ids: bool = False  # whether a column called id holds the tool's own numbers, not the data's
    image: str | None = None  # a column of paths that were made from the ids
    ranks: bytes = b""  # how a reviewer judged each line, as in `data.checks`
    doubtful: list[str] = field(default_factory=list)  # columns that may be inputs or answers
    spent: list[str] = field(default_factory=list)  # columns that went into the answers, and that a copy must not keep
    headers: dict[str, str] = field(default_factory=dict)  # column → its name in the file, and in a copy of it
    aliases: dict[str, str] = field(default_factory=dict)  # another name that options may use → column
    no_answers: str = ""  # why there are no questions, if the tool's file should have some
    # Column → the message that says which files are missing, and whether they are texts.
    lost_files: dict[str, tuple[str, bool]] = field(default_factory=dict)
    tool: str = ""

    def __deepcopy__(self, memo: object) -> Self:
        return self  # pandas copies a frame's `attrs` at every step


Lines = tuple[pd.DataFrame, Layout]


@dataclass(frozen=True)
class Tool:
    name: str
    marks: tuple[str, ...]  # patterns, each of which matches the name of a column
    lines: Callable[[pd.DataFrame], Lines | None]  # None if the cells show that the file is not this tool's after all
    may_omit: str = ""  # a pattern for the last columns, whose empty cells the tool does not write

    def has_marked(self, header: Sequence[Any]) -> bool:
        return all(any(re.fullmatch(mark, str(name).strip()) for name in header) for mark in self.marks)


def layout_of(frame: pd.DataFrame) -> Layout | None:
    """Return the layout of a table that was read from a labelling tool's file."""
    return frame.attrs.get("layout")


def label_of(choices: Sequence[Any]) -> Any:
    """Return the label that an answer's choices make. Every tool's several choices pass through here."""
    return None if not choices else choices[0] if len(choices) == 1 else list(choices)


def ticked(boxes: Mapping[str, Any]) -> Any:
    """Return the label that a record such as {"cat": true, "dog": false} makes."""
    return label_of([name for name, is_ticked in boxes.items() if is_ticked])


def opposite(label: Any) -> str:
    """Return the second class of a task that only asks whether one label applies."""
    return f"not {label}"


def column_of(cells: Iterable[Any]) -> pd.Series:
    return pd.Series(object_array(cells), dtype=object)


def records_of(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Return a JSON file's records again, without the keys that only other records have."""
    rows = frame.to_numpy(object)
    return [{name: cell for name, cell in zip(frame, row, strict=True) if not is_missing(cell)} for row in rows]


def ranks_of(frame: pd.DataFrame, rejections: Mapping[str, str]) -> bytes:
    """Return each line's rank. `rejections` has, by column, a pattern for the cells that reject an answer."""
    is_rejected = np.zeros(len(frame), bool)
    for name in rejections.keys() & set(frame.columns):
        is_rejected |= [bool(re.fullmatch(rejections[name], text, re.IGNORECASE)) for text in to_texts(frame[name])]
    return bytes(np.where(is_rejected, REJECTED, ORDINARY).tolist())


def holds_classes(cells: pd.Series) -> bool:
    """Whether a column's values come again and again, as classes do and comments do not."""
    texts = to_texts(cells)
    return 2 <= len(set(texts) - {""}) <= np.sum(texts != "") / 2


def without_prefixes(frame: pd.DataFrame, of_inputs: str, of_answers: str) -> Lines:
    """Give inputs and answers their bare names, which later data has, in a file that marks them with prefixes."""
    inputs = {name: name.removeprefix(of_inputs) for name in frame if name.startswith(of_inputs)}
    answers = {name: name.removeprefix(of_answers) for name in frame if name.startswith(of_answers)}
    labels = {LABEL} | {name_key(bare) for name, bare in answers.items() if holds_classes(frame[name])}
    inputs = {name: f"original {bare}" if name_key(bare) in labels else bare for name, bare in inputs.items()}
    names, taken = {}, set(frame.columns)
    for name, bare in (inputs | answers).items():
        names[name] = name if bare in taken or not bare else bare
        taken.add(bare)
    headers = {bare: name for name, bare in names.items()}
    layout = Layout([names[name] for name in inputs], [names[name] for name in answers], headers=headers, aliases=names)
    return frame.rename(columns=names), layout
