"""Label Studio: the JSON export, and the files of a target storage."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from steadfit.data import limits
from steadfit.data.checks import GROUND_TRUTH, ORDINARY, REJECTED
from steadfit.io.tools.layout import ANNOTATOR, LABEL, Layout, Lines, Tool, label_of, records_of
from steadfit.wording import listed

Record = dict[str, Any]

_SPELLED = re.compile(r"\\x([01789][0-9a-f])")
OF_REGIONS = {"start", "x", "points"}


def _from_tasks(frame: pd.DataFrame) -> Lines | None:
    tasks = records_of(frame.rename(columns={} if "annotations" in frame else {"completions": "annotations"}))
    has_data = all(isinstance(task.get("data"), dict) for task in tasks)
    return _lines_of(tasks) if has_data and any(isinstance(task.get("annotations"), list) for task in tasks) else None


def _from_annotations(frame: pd.DataFrame) -> Lines | None:
    """A target storage holds each annotation with its task inside."""
    annotations, tasks = records_of(frame), dict[Any, Record]()
    if not all(isinstance(each.get("task"), dict) and "data" in each["task"] for each in annotations):
        return None
    for each in annotations:
        tasks.setdefault(each["task"]["id"], each["task"] | {"annotations": []})["annotations"].append(each)
    return _lines_of(list(tasks.values()))


def stored_annotations(folder: Path, names: list[str]) -> list[str]:
    """Return the files of a target storage in order, if the folder is one. Each is named after its number."""
    found = sorted((int(match[2]), name) for name in names if (match := re.fullmatch(r"(.*/)?(\d+)(\.json)?", name)))
    if not found:
        return []
    with (folder / found[0][1]).open("rb") as file:
        start = file.read(limits.MAX_LINE_CHARACTERS).strip()
    is_ours = start.startswith(b"{") and all(key in start for key in (b'"completed_by"', b'"result"', b'"data"'))
    return [name for _, name in found] if is_ours else []


def _lines_of(tasks: list[Record]) -> Lines:
    """A task without an answer has a line without a label."""
    keys = {key for task in tasks for key in task["data"]}
    cells = sum(len(task["data"]) for task in tasks)
    limits.check_filling("Label Studio's export", len(tasks), len(keys), cells, "give the records the same keys")
    parts = [part for task in tasks for each in _annotations(task) for part in each["result"]]
    chosen = [part for part in parts if choices_in(part.get("value") or {})]
    # A number beside a choice is mostly a remark on it, such as a confidence.
    asked = [part for part in chosen if "number" not in part["value"]] or chosen
    questions = list(dict.fromkeys(map(_question, asked)))
    names = {name: LABEL if len(questions) == 1 else name for name in questions}
    lines = []
    for number, task in enumerate(tasks):
        data = {"id": task.get("id", number)} | dict(data_cells(task["data"], {ANNOTATOR, *names.values()}))
        votes = [{ANNOTATOR: _author(each)} | dict(_answers(each, names)) for each in _annotations(task)]
        lines += [data | vote for vote in votes or [{ANNOTATOR: None}]]
    frame, kinds = pd.DataFrame(lines, dtype=object), sorted({str(part.get("type")) for part in parts})
    return frame, Layout(
        [name for name in frame if name not in {"id", ANNOTATOR, *names.values(), *our_columns(frame)}],
        list(names.values()),
        ANNOTATOR,
        "id",
        has_task_ids="id" not in keys,
        ranks=bytes(_rank(each) for task in tasks for each in _annotations(task) or [{}]),
        aliases=names,
        no_answers=f"its annotations are {listed(kinds)}" if kinds else "no task is annotated",
    )


def our_columns(frame: pd.DataFrame) -> tuple[str, ...]:
    """Return the columns by which the tasks that steadfit wrote find their rows."""
    return ("row", "key") if {"row", "key"} <= set(frame.columns) else ()


def _rank(annotation: Record) -> int:
    if annotation.get("ground_truth"):
        return GROUND_TRUTH
    verdicts = [review.get("accepted") for review in annotation.get("reviews") or () if isinstance(review, dict)]
    is_rejected = annotation.get("last_action") == "rejected" or (verdicts and not any(verdicts))
    return REJECTED if is_rejected else ORDINARY


def _annotations(task: Record) -> list[Record]:
    return [each for each in task.get("annotations") or () if each.get("result") and not each.get("was_cancelled")]


def _question(part: Record) -> str:
    return str(part.get("from_name", LABEL))


def _answers(annotation: Record, names: Mapping[str, str]) -> Iterator[tuple[str, Any]]:
    for part in annotation["result"]:
        if _question(part) in names and (chosen := choices_in(part.get("value") or {})):
            yield names[_question(part)], label_of(chosen)


def choices_in(value: Record) -> list[Any]:
    """Return what was chosen for the whole task, as opposed to a region of it."""
    paths = [" / ".join(levels) for levels in value.get("taxonomy", ())]
    chosen = value.get("choices") or paths or [value[kind] for kind in ("rating", "number") if kind in value]
    return [] if OF_REGIONS & value.keys() else list(map(_unspelled, chosen))


def _unspelled(choice: Any) -> Any:
    """Restore the control characters that our labelling setup had to spell out."""
    return _SPELLED.sub(lambda found: chr(int(found[1], 16)), choice) if isinstance(choice, str) else choice


def _author(annotation: Record) -> Any:
    author = annotation.get("completed_by")
    return (author.get("email") or author.get("id")) if isinstance(author, dict) else author


def data_cells(data: Record, taken: set[str]) -> Iterator[tuple[str, Any]]:
    for name, cell in data.items():
        if isinstance(cell, dict):  # shown as a table
            yield from data_cells(cell, taken)
        else:
            yield f"original {name}" if name in taken else name, cell


JSON = Tool("Label Studio", ("data", "annotations|completions"), _from_tasks)
TOOLS = (JSON, Tool("Label Studio", ("task", "result"), _from_annotations))
