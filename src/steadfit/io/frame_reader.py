"""Finding a table's columns by name, and converting their cells to inputs."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sized
from pathlib import Path

import numpy as np
import pandas as pd

from steadfit.data import limits
from steadfit.data.cells import cell_text, is_missing, name_key, object_array, to_texts
from steadfit.data.examples import Column, Kind, Schema
from steadfit.errors import InputError, warn
from steadfit.io.kinds import guess_kind, stored_image
from steadfit.io.notation import Notation
from steadfit.wording import counted, listed


class FrameReader:
    """`trained` describes the training data, and has no inputs for a new fit. The frame's names must be distinct."""

    def __init__(
        self, frame: pd.DataFrame, trained: Schema, source: Path | None, separator: str | None, is_training_data: bool
    ) -> None:
        self.cells: dict[str, pd.Series] = dict(frame.items())
        self.trained, self.is_training_data, self.place = trained, is_training_data, str(source or "X")
        self.is_file = source is not None
        self.folder = (source if source.is_dir() else source.parent) if source else Path.cwd()
        self.by_key: dict[str, list[str]] = defaultdict(list)
        for name in self.cells:
            self.by_key[name_key(name)].append(name)
        self.found = {name: self.find(name) for name in trained.inputs}
        self.notation = Notation(frame, trained, self.found, separator, is_training_data)
        self.unread: dict[str, list[str]] = {}  # as in Examples
        self.image_paths: dict[str, str] = {}  # an input of image files → the frame's name for it

    def find(self, name: str | None) -> str | None:
        """Return the frame's own spelling of a name, or None."""
        if name is None or name in self.cells:
            return name
        matches = self.by_key.get(name_key(name), [])
        return matches[0] if len(matches) == 1 else None

    def require(self, name: str | None, option: str) -> str | None:
        return None if name is None else column_named(self.cells, name, option, self.place)

    def convert(self, name: str, kind: Kind, input_name: str | None = None) -> Column:
        cells, input_name, place = self.cells[name], input_name or name, f"{self.place}, column {name!r},"
        if kind in ("number", "date"):
            read = self.notation.dates if kind == "date" else self.notation.numbers
            try:
                values, unread, _ = read(cells, input_name)
            except InputError as error:
                raise InputError(f"{place} {error}") from None
            if unread and self.trained.inputs and np.isnan(values).all():
                raise InputError(f"{place} should hold {kind}s but has {listed(dict.fromkeys(unread), 3)}; correct it.")
            if unread and input_name in self.trained.inputs and not self.is_training_data:
                self.unread[input_name] = unread
            elif unread:
                warn_of_cells(name, kind, unread)
        elif kind == "vectors":
            values = _stack_lists(cells, place)
        elif kind == "image":
            values = object_array(map(self._image, cells.tolist()))
            if not any(isinstance(cell, bytes | Mapping) for cell in cells):
                self.image_paths[input_name] = name
        else:
            values = to_texts(cells)
            limits.check_cell_length(place, max(map(len, set(values) if kind == "category" else values)))
        return Column(input_name, kind, values)

    def sources(self, name: str) -> np.ndarray:
        """Dates, which are cut into periods later, or else names: a site's number is no amount."""
        return self.convert(name, "date" if guess_kind(self.cells[name]) == "date" else "category").values

    def _image(self, cell: object) -> str | bytes:
        if isinstance(image := stored_image(cell), bytes):
            return image
        text = cell_text(image).strip()
        path = self.folder / text
        if "\\" in text and not path.exists():
            path = self.folder / text.replace("\\", "/")
        return str(path.absolute()) if text else ""


def column_named(names: Collection[str], name: str, option: str, place: str) -> str:
    """Return a table's own spelling of a name that the user gave with `option`."""
    matches = [name] if name in names else [each for each in names if name_key(each) == name_key(name)]
    if len(matches) != 1:
        raise InputError(f"{place} has no column {name!r} for {option}; choose among {listed(names, 40)}.")
    return matches[0]


def warn_of_cells(name: str, kind: Kind, unread: list[str]) -> None:
    warn(
        f"Column {name!r} holds {kind}s, so {counted(len(unread), 'other cell')} "
        f"({listed(dict.fromkeys(unread), 3)}) counted as empty."
    )


def _stack_lists(cells: pd.Series, place: str) -> np.ndarray:
    lists = cells.tolist()
    width = next((np.size(cell) for cell in lists if not is_missing(cell)), 0)
    filled = sum(len(cell) for cell in lists if isinstance(cell, Sized))
    limits.check_filling(place, len(lists), width, filled, "leave the column out with --ignore")
    vectors = np.full((len(lists), width), np.nan, dtype=np.float32)
    for row, cell in enumerate(lists):
        try:
            if not is_missing(cell):
                vectors[row] = np.asarray(cell, dtype=np.float32).reshape(width)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{place} should hold lists of {width} numbers but row {row} has {listed([cell_text(cell)])}; "
                "correct it, or leave the column out with --ignore."
            ) from error
    return vectors
