"""What a RUN of an older format lacks, made from what it has. The rest of `run` knows only the present format."""

import math
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from steadfit.data.cells import object_array, to_texts
from steadfit.data.examples import Examples, Skipped
from steadfit.data.labels import class_names, match_labels
from steadfit.io.parsing import to_numbers
from steadfit.io.table_files import read_table
from steadfit.io.text_files import encoding_flag
from steadfit.io.write import unescape


def upgraded(entries: dict[str, Any], run: Path) -> dict[str, Any]:
    """The entries of run.json, as the present format has them."""
    if "noise_range" not in entries:  # format 1 took all overlap for noise
        rate = entries["noise_rate"]
        low, high = entries["audit"]["interval"] or (0.0, 1.0 if rate is None else rate)
        entries["noise_range"] = (low, high) if rate is None else (min(low, rate), max(high, rate))
    if "relative_paths" not in entries:
        paths = entries["data"]["path"], entries.get("test", {}).get("path"), entries["schema"].get("votes")
        entries["relative_paths"] = {path: _beside(run, Path(path)) for path in paths if path}
    if "test" in entries and "held_out_accuracy" not in entries["test"]:
        entries["test"] |= _comparison(entries)
    return entries


def _comparison(entries: dict[str, Any]) -> dict[str, float]:
    """Formats up to 3 kept neither the test set's classes nor its size, which is a multiple of each denominator."""
    test, agreement = entries["test"], entries["audit"].get("agreement")
    if agreement is None or test.get("is_old") or entries["options"].get("class_weight"):
        return {}
    accuracies = test["accuracy"], test.get("plain_accuracy") or 0
    tested = math.lcm(*(Fraction(each).limit_denominator().denominator for each in accuracies))
    found = test.get("accuracy_without_leaks") or test["accuracy"]
    error = 0.5 * math.sqrt(1 / tested + 1 / entries["data"]["rows"])
    return {"comparable_accuracy": found, "held_out_accuracy": agreement, "standard_error": error}


def _beside(run: Path, recorded: Path) -> str:
    """The longest end of the recorded path that exists beside the RUN, unless the path leads there anyway."""
    project = run.resolve().parent
    ends = [Path(*recorded.parts[start:]) for start in range(1, len(recorded.parts))]
    found = [end for end in ends if (project / end).exists() and not recorded.is_relative_to(project)]
    return str(".." / found[0] if found else recorded)


def audit_table(path: Path, classes: np.ndarray, rows: int) -> pd.DataFrame:
    """From labels.csv, which was its only copy, and may have been sorted and saved in a spreadsheet."""
    with encoding_flag(None):
        frame = read_table(path, expected=["row", "given"]).frame
    if len(frame) != rows:
        raise ValueError(f"{len(frame)} rows, not {rows}")
    texts = {
        name: object_array(unescape(cell) or None for cell in frame[name].tolist())
        for name in ("id", "given", "suggested")
    }
    table = pd.DataFrame({"row": frame["row"].astype(np.int64), "id": [text or "" for text in texts["id"]]})
    for name in ("given", "suggested"):
        table[name] = class_names(classes, match_labels(texts[name], classes)[0])
    for name in ("p_suggested", "p_wrong"):
        table[name] = to_numbers(frame[name]).values
    table["flagged"] = _flags(frame["flagged"])
    if "duplicate_of" in frame:
        table["duplicate_of"] = pd.array(to_numbers(frame["duplicate_of"]).values, dtype="Int64")
    if "outlier" in frame:
        table["outlier"] = _flags(frame["outlier"])
    return table.sort_values("row", ignore_index=True)


def with_reasons(table: pd.DataFrame) -> pd.DataFrame:
    """Formats up to 3 kept none, so these say no more than the table does."""
    from steadfit.audit.reasons import opening  # which `predict` is quicker without

    if "reason" in table:
        return table
    lines = zip(table["given"], table["suggested"], table["flagged"], strict=True)
    return table.assign(reason=object_array(opening(label, other) if flag else "" for label, other, flag in lines))


def _flags(cells: pd.Series) -> list[bool]:
    return [text.lower() == "true" for text in to_texts(cells)]


def without_unread_photos(examples: Examples, table: pd.DataFrame, skipped: list[dict[str, Any]]) -> Examples:
    """A RUN from before HEIF photographs could be read has no rows for them."""
    if not examples.of_kind("image") or len(examples) <= len(table):
        return examples
    paths = examples.of_kind("image")[0].values
    is_photo = np.array([isinstance(path, str) and path.lower().endswith((".heic", ".heif", ".hif")) for path in paths])
    if (~is_photo).sum() != len(table):
        return examples
    unread = tuple(Skipped(**each) for each in skipped)
    return replace(examples.taken(np.flatnonzero(~is_photo)), rows=table["row"].to_numpy(), skipped=unread)
