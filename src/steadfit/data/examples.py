"""The one form that every reader returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from steadfit.data.votes import Votes

Kind = Literal["number", "category", "date", "text", "image", "vectors", "pixels", "tensor", "tokens"]
PASSED_SOURCE = "label source"  # the name of sources that came as an array; many tables have an input "source"
Levels = list[float]  # the values that stand for black and for white in images of more than 8 bits
COMBINATIONS = "combinations"  # the form of classes of which the user has said that "a;b" is one, beside a and b


@dataclass(frozen=True)
class Column:
    """One input, with an entry for each row. By `kind`, `values` holds:

    - number: float64, NaN where empty. date: the same, as days since 1970.
    - category, text: strings in an object array, "" where empty.
    - image: absolute paths, or the bytes of image files, in an object array.
    - vectors: an N×D array of numbers (it may be memory-mapped), or a CSR matrix.
    - pixels: an N×H×W×C array, uint8 or float32.
    - tensor: an array of any shape, which the user's own module receives as it is.
    - tokens: an N×L int32 array of token ids, padded with -1.
    """

    name: str
    kind: Kind
    values: Any
    levels: Levels | None = None


@dataclass(frozen=True)
class Columns:
    """What the user said about a table's columns. Whatever is left unsaid is worked out."""

    label: str | None = None
    text: tuple[str, ...] = ()
    image: str | None = None
    id: str | None = None
    group: str | None = None
    ignore: tuple[str, ...] = ()
    encoding: str | None = None
    keep: tuple[str, ...] = ()  # features, even if they look like ids or copies of the label
    unlabelled: tuple[str, ...] = ()  # labels that stand for "no label"
    # Whether the top folders are the classes even where they look like splits. None asks for a warning, not a refusal.
    top_folders: bool | None = None
    weight: str | None = None
    # Votes take the place of the labels. They come in one of three layouts.
    voters: tuple[str, ...] = ()  # a column for each annotator
    annotator: str | None = None  # a line for each vote
    votes: Path | Votes | None = None  # apart from the data
    aside: Mapping[str, str] = field(default_factory=dict, hash=False)  # column → why the layout makes it no feature
    strict: bool = True  # the rules for reading, as in Schema
    source: str | None = None  # who or what made each label
    target: str | None = "class"  # as in Schema; None works it out from the labels
    label_form: str = ""  # as in Schema
    empty: str | None = None


@dataclass(frozen=True)
class Schema:
    """How the training data was understood, so that later data is read the same way."""

    inputs: dict[str, Kind]
    label: str | None = None
    id: str | None = None
    group: str | None = None
    left_out: dict[str, str] = field(default_factory=dict)  # column → reason
    notation: dict[str, str] = field(default_factory=dict)  # column → its decimal mark, or its order of day and month
    unlabelled: list[str] = field(default_factory=list)
    # Hugging Face stores labels as numbers beside a list of names. Later data gets whichever form training had.
    has_named_labels: bool = False
    label_names: list[str] = field(default_factory=list)
    weight: str | None = None
    voters: list[str] = field(default_factory=list)
    annotator: str | None = None
    votes: str | None = None  # the path of their file, or "" if they were passed in memory
    # Whether a table that may have lost rows is refused, rows of totals or units are skipped, <0.5 is 0.5, and a CSV
    # file's labels may be numbers. A RUN that does not say so was fitted without these rules, and goes on without them.
    strict: bool = False
    last_years: dict[str, int] = field(default_factory=dict)  # column → the latest year that two digits stand for
    levels: dict[str, Levels] = field(default_factory=dict)  # by column of images
    # Whether the files of labelling tools are read by their layouts, and bare ids may name images. Label Studio's JSON
    # export always was.
    knows_tools: bool = False
    source: str | None = None
    target: str = "class"  # or "tags" or "number"
    empty: str | None = None  # what an empty cell of tags means: "no-tags" or "no-label"
    label_form: str = ""  # how tags were joined or listed, the decimal mark of numbers, or COMBINATIONS
    tag_columns: list[str] = field(default_factory=list)  # if each tag had a column

    @property
    def has_classes(self) -> bool:
        """Whether each row has one class."""
        return self.target == "class"


@dataclass(frozen=True)
class Skipped:
    """A row that could not be read, or that is no example."""

    row: int
    id: str
    reason: str


@dataclass(frozen=True)
class DataFile:
    """One of the files or folders that hold a RUN's data, and what the user said about it."""

    path: str
    encoding: str | None = None
    label: list[str] = field(default_factory=list)  # as --label, where its columns differ from the first file's
    votes: str | None = None


@dataclass(frozen=True)
class Part:
    """What one file gave to data that was joined from several."""

    file: DataFile
    schema: Schema
    lines: np.ndarray  # its own row numbers
    rows: np.ndarray  # those that they have in the whole


@dataclass(frozen=True)
class Examples:
    """The readable rows of a data set. Every array has one entry for each of them."""

    inputs: tuple[Column, ...]
    labels: np.ndarray | None  # as given, or the majority of the votes; None or NaN marks a missing one
    rows: np.ndarray  # position among the source's data rows, from 0
    ids: np.ndarray  # strings: the id column, else the image's relative path, else the row number
    schema: Schema
    groups: np.ndarray | None = None
    skipped: tuple[Skipped, ...] = ()
    source: Path | None = None
    unread: dict[str, list[str]] = field(default_factory=dict)  # of later data: column → cells that did not parse
    weights: np.ndarray | None = None
    votes: Votes | None = None  # which may include some on rows that are not here
    # Who or what made each label, by the name of its column: strings, or dates as in a Column. They are no inputs.
    sources: dict[str, np.ndarray] = field(default_factory=dict)
    parts: tuple[Part, ...] = ()  # if files were added to the first, which is the `source`

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def paths(self) -> list[Path]:
        """Every file and folder that they were read from, with their votes."""
        added = [path for part in self.parts for path in (part.file.path, part.file.votes)]
        return [Path(path) for path in (self.source, self.schema.votes, *added) if path]

    @property
    def place(self) -> str:
        """Where they were read from, for a message."""
        added = ", ".join(part.file.path for part in self.parts[1:])
        return f"{self.source} (with {added})" if added else str(self.source)

    @property
    def batch_source(self) -> str:
        """The entry of `sources` that names each row's batch, once a RUN has several."""
        return "added batch" if "batch" in (self.schema.source, *self.schema.inputs) else "batch"

    def of_kind(self, *kinds: Kind) -> list[Column]:
        return [column for column in self.inputs if column.kind in kinds]

    def taken(self, positions: np.ndarray | slice) -> Self:
        return replace(
            self,
            inputs=tuple(replace(column, values=column.values[positions]) for column in self.inputs),
            labels=None if self.labels is None else self.labels[positions],
            rows=self.rows[positions],
            ids=self.ids[positions],
            groups=None if self.groups is None else self.groups[positions],
            weights=None if self.weights is None else self.weights[positions],
            sources={name: values[positions] for name, values in self.sources.items()},
        )
