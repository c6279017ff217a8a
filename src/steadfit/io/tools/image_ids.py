"""A table that names its images by bare ids, as Kaggle's do: the id 3f2a stands for train/3f2a.jpg."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from steadfit.data.cells import name_key, to_texts
from steadfit.data.checks import ORDINARY
from steadfit.data.examples import Columns, Schema
from steadfit.data.images import has_image_suffix
from steadfit.errors import InputError
from steadfit.io.tools.addresses import files_below
from steadfit.io.tools.layout import Layout, column_of, holds_classes
from steadfit.wording import listed

_IMAGE = "image"
_SPLITS = {"train": "train", "test": "test|submission", "validation": r"(?<![a-z])val|(?<![a-z])dev"}
_SAMPLE, _COLUMNS, _LONGEST_NAME = 100, 20, 80


def with_image_paths(frame: pd.DataFrame, path: Path, columns: Columns, schema: Schema | None) -> pd.DataFrame | None:
    """Return the table with the images' paths, which carries its `Layout`. None if it names no images in this way.

    Ids match file names by chance, too. So images are only sought where --image or the model asks for them, or where
    the table has nothing but ids and labels.
    """
    if frame.empty:
        return None
    names = frame.columns[:_COLUMNS].tolist()
    inputs = schema.inputs if schema else {}
    labels = [name for name in names if len(names) == 2 and name not in inputs and _is_label(frame[name], columns)]
    if columns.image:
        names = [name for name in frame if name_key(name) == name_key(columns.image)]
    elif not (_IMAGE in inputs.values() if schema else labels and not (columns.text or columns.keep)):
        return None
    heads = {name: frame[name].head(_SAMPLE) for name in names if name not in labels}
    names = [name for name, cells in heads.items() if all(map(_is_name, cells))]
    files = [text for name in names for text in to_texts(heads[name]) if has_image_suffix(text)]
    if not names or any("/" in text or "\\" in text or (path.parent / text).is_file() for text in files):
        return None
    folders: dict[str, dict[str, str]] = defaultdict(dict)  # folder → a name, with and without its suffix → path
    for file in sorted(filter(has_image_suffix, files_below(path.parent, 2))):
        folder, _, own = file.rpartition("/")
        folders[folder] |= {own: file, own.rpartition(".")[0]: file}
    for name in names if folders else ():
        ids = to_texts(frame[name])
        if held := {each: files for each, files in folders.items() if 2 * len(files.keys() & ids) > len(ids)}:
            folder = _meant(held, set(ids), path, is_training=schema is None)
            suffix = Path(next(iter(held[folder].values()))).suffix
            missing = (Path(folder, text if has_image_suffix(text) else text + suffix).as_posix() for text in ids)
            paths = column_of(text and held[folder].get(text, lost) for text, lost in zip(ids, missing, strict=True))
            return _laid_out(frame, name, paths, labels, is_replaced=_IMAGE in frame or has_image_suffix(ids[0]))
    return None


def _is_label(cells: pd.Series, columns: Columns) -> bool:
    if columns.label:
        return name_key(cells.name) == name_key(columns.label)
    return _is_name(cells.iloc[0]) and holds_classes(cells)


def _is_name(cell: object) -> bool:
    return len(cell) <= _LONGEST_NAME if isinstance(cell, str) else isinstance(cell, int | float | np.number)


def _meant(folders: dict[str, dict[str, str]], ids: set[str], table: Path, is_training: bool) -> str:
    """Return the folder that the ids are from. Both train/ and test/ may number their images from 1."""
    said = [pattern for pattern in _SPLITS.values() if re.search(pattern, table.name.lower())]
    for fitting in (
        list(folders),
        [name for name in folders if said and re.search(said[0], name.lower())],
        [name for name, files in folders.items() if len(files.keys() & ids) == len(set(files.values())) == len(ids)],
        [name for name in folders if not said and is_training and "train" in name.lower()],
    ):
        if len(fitting) == 1:
            return fitting[0]
    raise InputError(
        f"The ids in {table} name images in several folders ({listed(folders)}); "
        "add a column with each image's path, or move the other folders away."
    )


def _laid_out(frame: pd.DataFrame, ids: str, paths: pd.Series, labels: list[str], is_replaced: bool) -> pd.DataFrame:
    image = ids if is_replaced else _IMAGE
    frame, ranks = frame.assign(**{image: paths}), bytes([ORDINARY]) * len(frame)
    frame.attrs["layout"] = Layout([image], labels, id=None if is_replaced else ids, image=image, ranks=ranks)
    return frame
