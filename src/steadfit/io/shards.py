"""Reading a table that is kept as several files in a folder, as Hugging Face, Spark and Arrow keep theirs."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import pandas as pd

from steadfit.errors import InputError, warn
from steadfit.io.folders import file_names
from steadfit.io.kinds import is_exported_weight
from steadfit.io.table_files import ARROW, PARQUET, Table, is_table
from steadfit.io.text_files import format_of
from steadfit.wording import counted, listed

_SPLIT_OF_WORD = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLIT_OF_WORD |= dict.fromkeys(("validation", "valid", "val", "dev", "eval"), "validation")
_SPLIT_OF_WORD |= dict.fromkeys(("unsupervised", "unlabeled", "unlabelled"), "unlabelled")
_NUMBERING = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,}|\d+")
_SHARD_NUMBER = re.compile(r"[^\d=]*(\d{1,6})\b")
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def is_saved_dataset(folder: Path) -> bool:
    """Whether Hugging Face's save_to_disk wrote it."""
    is_split = (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()
    return is_split or (folder / "dataset_dict.json").is_file()


def is_hub_shard(name: str) -> bool:
    return re.search(r"\d{5}-of-\d{5}[^/]*\.parquet$", name) is not None


def _is_table_name(name: str) -> bool:
    return is_table(Path(name)) and not Path(name).name.startswith("_")


def table_names(names: Iterable[str]) -> list[str]:
    """Return a folder's Parquet or Arrow files or, failing those, its other tables."""
    tables = list(filter(_is_table_name, names))
    typed = [name for name in tables if format_of(Path(name)) in (*PARQUET, *ARROW)]
    return typed or [name for name in tables if format_of(Path(name)) != ".txt"]


def shards_of(folder: Path, names: Sequence[str], split: str) -> list[str]:
    """Return the files of one split, in order. `names` are the folder's tables."""
    if is_saved_dataset(folder):
        return _saved_shards(folder, split)
    by_split: dict[str | None, list[str]] = {}
    for name in names:
        by_split.setdefault(_split_of(name), []).append(name)
    if len(by_split) > 1:
        names = by_split[_chosen_split(folder, list(filter(None, by_split)), split)]
    series = {_NUMBERING.sub("0", re.sub("=[^/]*/", "=/", name)) for name in names}
    is_typed = format_of(Path(names[0])) in (*PARQUET, *ARROW)
    is_numbered = len(series) == 1 and len(names) > 1
    in_one_place = len({str(PurePosixPath(name).parent) for name in series}) == 1
    if not (is_numbered or (is_typed and in_one_place)):
        files = listed(sorted(name for each in by_split.values() for name in each))
        raise InputError(f"{folder} holds no images and no shards of one table; pass one of its files ({files}).")
    if len(series) > 1:
        warn(f"{counted(len(names), 'file')} in {folder} were read as one table: {listed(sorted(names))}.")
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))


def _split_of(name: str) -> str | None:
    words = re.split("[^a-z]+", re.sub("[^/]*=[^/]*/", "", name.lower()))
    return next(filter(None, map(_SPLIT_OF_WORD.get, words)), None)


def _chosen_split(folder: Path, splits: list[str], wanted: str) -> str:
    if wanted in splits or len(splits) == 1:
        return wanted if wanted in splits else splits[0]
    if wanted == "test" and (stand_ins := [name for name in splits if _SPLIT_OF_WORD.get(name) == "validation"]):
        warn(f"{folder} has no test split, so {stand_ins[0]!r} was read.")
        return stand_ins[0]
    raise InputError(f"{folder} holds the splits {listed(splits)}, and none is called {wanted}; pass one of them.")


def _saved_shards(folder: Path, split: str) -> list[str]:
    """Return the files that Hugging Face lists for a split. The folder may also hold cached results."""
    try:
        inner = ""
        if (folder / "dataset_dict.json").is_file():
            inner = _chosen_split(folder, json.loads((folder / "dataset_dict.json").read_bytes())["splits"], split)
        files = json.loads((folder / inner / "state.json").read_bytes())["_data_files"]
        return [str(PurePosixPath(inner, each["filename"])) for each in files]
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"The Hugging Face data set in {folder} is damaged; save it again.") from error


def read_shards(folder: Path, shards: Sequence[str], read: Callable[[Path], Table], strict: bool) -> Table:
    """With `strict`, a folder is refused if shards are missing, or if other files in it hold rows of the table."""
    if not shards:
        raise InputError(f"{folder} has no rows; it needs a row for each example.")
    _refuse_missing_shards(folder, shards, strict)
    tables = [read(folder / name) for name in shards]
    if strict and not is_saved_dataset(folder):
        _refuse_other_rows(folder, shards, set(tables[0].frame.columns), read)
    tables = list(map(_with_partitions, tables, shards))
    for name, table in zip(shards, tables, strict=True):
        if differing := set(table.frame.columns) ^ set(tables[0].frame.columns):
            raise InputError(
                f"{folder / name} and {folder / shards[0]} differ in their columns ({listed(sorted(differing))}); "
                "give all the same, or pass one file."
            )
        if table.class_names != tables[0].class_names:
            raise InputError(f"{folder / name} and {folder / shards[0]} name their classes differently; pass one file.")
    return replace(tables[0], frame=pd.concat([table.frame for table in tables], ignore_index=True))


def _refuse_missing_shards(folder: Path, shards: Sequence[str], strict: bool) -> None:
    totals = {int(match[1]) for name in shards if (match := re.search(r"\d{5}-of-(\d{5})", name))}
    if len(totals) > 1:
        raise InputError(f"{folder} mixes the shards of several versions ({listed(shards)}); keep one version.")
    numbers = {int(match[1]) for name in shards if (match := _SHARD_NUMBER.match(name))}
    # Spark writes no file for an empty part, and marks a folder that is complete.
    if not totals and numbers & {0, 1} and not (folder / "_SUCCESS").exists():
        totals = {max(numbers) - min(numbers) + 1}
    if strict and len(shards) < (total := max(totals, default=0)):
        raise InputError(
            f"{folder} holds only {len(shards):,} of {total:,} shards; add the others or, to do without them, "
            "number these anew, as part-0, part-1 and so on."
        )


def _refuse_other_rows(folder: Path, shards: Sequence[str], columns: set[str], read: Callable[[Path], Table]) -> None:
    """Files of other splits, exports and tables with other columns, such as a list of the classes, may lie beside."""
    own_splits = {None, _split_of(shards[0])}
    for name in sorted(set(filter(_is_table_name, file_names(folder))) - set(shards)):
        if _split_of(name) in own_splits:
            try:
                theirs = set(read(folder / name).frame.columns)
            except InputError:
                if format_of(Path(name)) in (".json", ".txt"):  # metadata, or a README
                    continue
                raise
            if 2 * len(columns & theirs) > len(columns) and not any(map(is_exported_weight, theirs - columns)):
                raise InputError(
                    f"{folder / name} has the columns of the shards beside it, but not their name or format; "
                    f"move it away, or save it like {shards[-1]}."
                )


def _with_partitions(table: Table, name: str) -> Table:
    """A folder called label=cat stands for a column that its files lack."""
    pairs = (part.split("=", 1) for part in PurePosixPath(name).parent.parts if "=" in part)
    added = {key: "" if value == _NO_PARTITION else unquote(value) for key, value in pairs if key not in table.frame}
    return replace(table, frame=table.frame.assign(**added), header=[*table.header, *added])
