"""Reading a folder of images, with one subfolder for each class."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from steadfit.data.cells import object_array
from steadfit.data.examples import Column, Examples, Schema
from steadfit.data.images import has_image_suffix
from steadfit.errors import InputError
from steadfit.io.table_files import TABLE_SUFFIXES
from steadfit.io.unreadable import without_unreadable_images
from steadfit.wording import listed

_CLUTTER = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN"}
_TRAINING_SPLITS = {"train", "training"}
_SPLITS = {*_TRAINING_SPLITS, "test", "testing", "val", "valid", "validation", "dev", "eval"}


def read_image_folder(path: Path, *, labelled: bool, split: str) -> Examples:
    """Read a folder of images or, where no labels are needed, a single image."""
    folder, names = (path, sorted(_image_names(path))) if path.is_dir() else (path.parent, [path.name])
    if not names:
        files = sorted(file.name for file in path.iterdir() if file.suffix.lower() in (*TABLE_SUFFIXES, ".npz"))
        remedy = f"pass one of its files ({listed(files)})" if files else "pass a folder with a subfolder per class"
        raise InputError(f"{path} holds no images; {remedy}.")
    labels = object_array(name.partition("/")[0] if "/" in name else None for name in names)
    classes = sorted(set(labels) - {None})
    nested = {name.partition("/")[0] for name in names if name.count("/") > 1}
    _refuse_splits(folder, classes, nested, split)
    if labelled and not classes:
        raise InputError(
            f"{path} has no class subfolders; put each class's images in a folder of its own, "
            "or pass a table of image paths and labels."
        )
    if labelled and len(classes) == 1 and nested:
        raise InputError(f"{path} has only one subfolder, with others inside it; pass {path / classes[0]} instead.")
    root = folder.absolute()
    examples = Examples(
        inputs=(Column("image", "image", object_array(str(root / name) for name in names)),),
        labels=labels if classes else None,
        rows=np.arange(len(names)),
        ids=object_array(names),
        schema=Schema({"image": "image"}),
        source=path,
    )
    return without_unreadable_images(examples)


def _image_names(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[str]:
    real = folder.resolve()
    if real in above:  # a link back to a parent
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name in _CLUTTER:
                continue
            if entry.is_dir():
                yield from (f"{entry.name}/{name}" for name in _image_names(Path(entry), above | {real}))
            elif has_image_suffix(entry.name):
                yield entry.name


def _refuse_splits(folder: Path, classes: list[str], nested: set[str], split: str) -> None:
    # "train" is also a vehicle and "valid" a verdict, so one such name among the classes proves nothing.
    splits = [name for name in classes if name.lower() in _SPLITS]
    if len(splits) > 1 and (len(splits) == len(classes) or nested.intersection(splits)):
        meant = max(splits, key=lambda name: (name.lower().startswith(split), name.lower() not in _TRAINING_SPLITS))
        raise InputError(f"{folder} holds the splits {listed(splits)}, not classes; pass {folder / meant} instead.")
