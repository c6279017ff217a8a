"""Reading a folder of images or text files, with one subfolder for each class."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from steadfit.data.cells import object_array
from steadfit.data.examples import Column, Columns, Examples, Kind, Schema
from steadfit.errors import InputError, warn
from steadfit.io.arrays import examples_from_column
from steadfit.io.kinds import UNREAD_PICTURES
from steadfit.io.table_files import is_table
from steadfit.io.text_files import whole_text
from steadfit.wording import counted, listed

_CLUTTER = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN"}
_TRAINING_SPLITS = {"train", "training"}
_SPLITS = {*_TRAINING_SPLITS, "test", "testing", "val", "valid", "validation", "dev", "eval"}
_KEEP_TOP_FOLDERS = "If the top folders are the classes, fit with --set top_folders_are_classes=true."


def file_names(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[str]:
    """Yield the relative path of each file below a folder, except hidden ones."""
    real = folder.resolve()
    if real in above:  # a link back to a parent
        return
    for entry in _visible(folder):
        if entry.is_dir():
            yield from (f"{entry.name}/{name}" for name in file_names(Path(entry), above | {real}))
        else:
            yield entry.name


def _visible(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return [entry for entry in entries if not entry.name.startswith(".") and entry.name not in _CLUTTER]


def _refuse_unread_pictures(folder: Path, images: Sequence[str]) -> None:
    """A camera's raw file beside its JPEG is no loss, and neither is a logo above the class folders."""
    stems, places = {name.rpartition(".")[0] for name in images}, {"/" in name for name in images}
    others = (name for name in file_names(folder) if name.rpartition(".")[2].lower() in UNREAD_PICTURES)
    if unread := sorted(name for name in others if ("/" in name) in places and name.rpartition(".")[0] not in stems):
        raise InputError(
            f"{folder} holds {counted(len(unread), 'picture')} of a format that cannot be read "
            f"({listed(unread, 3)}); convert them to JPEG or PNG, or move them away."
        )


def read_class_folders(
    path: Path, names: list[str], kind: Kind, columns: Columns, schema: Schema | None, *, labelled: bool, split: str
) -> Examples:
    """Read the images or texts called `names` in a folder or, where no labels are needed, a single image."""
    folder, names = path if path.is_dir() else path.parent, sorted(names)
    if kind == "image" and columns.strict and path.is_dir():
        _refuse_unread_pictures(path, names)
    if kind == "text" and labelled and 0 < len(loose := [name for name in names if "/" not in name]) < len(names):
        warn(f"Left out {counted(len(loose), 'file')} outside the class folders of {path}: {listed(loose, 3)}.")
        names = [name for name in names if "/" in name]
    labels = object_array(name.partition("/")[0] if "/" in name else None for name in names)
    classes = sorted(set(labels) - {None})
    inner: dict[str, set[str]] = defaultdict(set)  # top folder → the folders below it that hold files
    for parts in (name.split("/") for name in names if name.count("/") > 1):
        inner[parts[0]].add(parts[-2])
    if not columns.top_folders:
        if labelled and path.is_dir() and not any(len(names) > 1 for names in inner.values()):
            _refuse_labels_in_table(path, classes)
        _refuse_splits(folder, classes, set(inner), split)
    if labelled and not classes:
        raise InputError(
            f"{path} has no class subfolders; put each class's {kind}s in a folder of its own, "
            f"or pass a table of {'texts' if kind == 'text' else 'image paths'} and labels."
        )
    if labelled and len(classes) == 1 and inner:
        raise InputError(f"{path} has only one subfolder, with others inside it; pass {path / classes[0]} instead.")
    if labelled and inner and not columns.top_folders:
        _check_nested_folders(folder, classes, inner, split, may_refuse=columns.top_folders is not None)

    root = folder.absolute()
    values = (whole_text(root / name, columns.encoding) if kind == "text" else str(root / name) for name in names)
    column = Column(kind, kind, object_array(values))
    examples = examples_from_column(column, labels if classes else None, schema, path, columns, ids=object_array(names))
    if labelled:
        present = {name.partition("/")[0] for name in examples.ids}
        if empty := sorted(entry.name for entry in _visible(folder) if entry.is_dir() and entry.name not in present):
            warn(f"No {kind} could be read in the folder {listed(empty, 20)} of {path}, so there is no such class.")
    return examples


def _refuse_labels_in_table(folder: Path, classes: list[str]) -> None:
    """A folder without classes that has a table in it is a data set as a tool or a competition lays it out."""
    is_classless = len(classes) < 2 or all(_SPLITS & set(re.split("[^a-z]+", name.lower())) for name in classes)
    paths = [Path(entry) for entry in _visible(folder) if entry.is_file()]
    tables = sorted(path for path in paths if is_table(path) and path.suffix.lower() != ".txt")
    if is_classless and tables:
        meant = max(tables, key=lambda path: bool(re.search("train|label|export", path.name.lower())))
        raise InputError(f"{folder} has no subfolder for each class; if {meant} holds the labels, pass that instead.")


def _refuse_splits(folder: Path, classes: list[str], nested: set[str], split: str) -> None:
    # "train" is also a vehicle and "valid" a verdict, so one such name among the classes proves nothing.
    splits = [name for name in classes if name.lower() in _SPLITS]
    if len(splits) > 1 and (len(splits) == len(classes) or nested.intersection(splits)):
        meant = max(splits, key=lambda name: (name.lower().startswith(split), name.lower() not in _TRAINING_SPLITS))
        raise InputError(
            f"{folder} holds the splits {listed(splits)}, not classes; pass {folder / meant} instead. "
            + _KEEP_TOP_FOLDERS
        )


def _check_nested_folders(
    folder: Path, classes: list[str], inner: dict[str, set[str]], split: str, *, may_refuse: bool
) -> None:
    counts = Counter(name for names in inner.values() for name in names)
    shared = sorted(name for name, count in counts.items() if count > 1)
    if may_refuse and len(shared) > 1 and 2 * len(shared) >= len(counts):
        meant = max(sorted(inner), key=lambda name: split in name.lower())
        raise InputError(
            f"The folders {listed(sorted(inner))} in {folder} hold the same subfolders ({listed(shared)}), so they "
            f"look like splits, not classes; pass one of them, such as {folder / meant}. {_KEEP_TOP_FOLDERS}"
        )
    warn(
        f"The classes are the top folders of {folder} ({listed(classes)}), not the folders inside them "
        f"({listed(sorted(counts))}); if those are the classes, move them to the top."
    )
