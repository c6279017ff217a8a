"""Label Studio's JSON export, as a table with a line for each annotation."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd

from steadfit.data.checks import GROUND_TRUTH, ORDINARY, REJECTED
from steadfit.errors import InputError
from steadfit.wording import listed

ANNOTATOR = "annotator"
LOCAL_FILES, UPLOADS = "/data/local-files/?d=", "/data/upload/"
_SPELLED = re.compile(r"\\x([01789][0-9a-f])")
Task = dict[str, Any]


def are_tasks(document: Any) -> bool:
    return (
        isinstance(document, list)
        and all(isinstance(task, dict) and isinstance(task.get("data"), dict) for task in document)
        and any(isinstance(task.get("annotations"), list) for task in document)
    )


def is_export(frame: pd.DataFrame) -> bool:
    return "questions" in frame.attrs


def table_of(tasks: list[Task], path: Path) -> pd.DataFrame:
    """A task without an answer has a line without a label.

    `attrs` has the `questions` that were asked, each line's rank, and whether the ids are Label Studio's own.
    """
    answers = [[dict(_choices(each)) for each in _annotations(task)] for task in tasks]
    questions = list(dict.fromkeys(name for task in answers for answer in task for name in answer))
    if not questions:
        kinds = {str(part.get("type")) for task in tasks for each in _annotations(task) for part in each["result"]}
        held = f"its annotations are {listed(sorted(kinds))}" if kinds else "no task is annotated"
        raise InputError(f"{path} is from Label Studio, but holds no choices of a class: {held}.")
    names = {name: "label" if len(questions) == 1 else name for name in questions}
    lines = []
    for number, (task, given) in enumerate(zip(tasks, answers, strict=True)):
        data = {"id": task.get("id", number)} | dict(_cells(task["data"], {ANNOTATOR, *names.values()}, path.parent))
        votes = [
            {ANNOTATOR: _author(annotation)} | {names[name]: choice for name, choice in answer.items()}
            for annotation, answer in zip(_annotations(task), given, strict=True)
        ]
        lines += [data | vote for vote in votes or [{ANNOTATOR: None}]]
    frame = pd.DataFrame(lines, dtype=object)
    frame.attrs["questions"] = list(names.values())
    # As bytes, since pandas copies and compares `attrs` at every step.
    frame.attrs["ranks"] = bytes(_rank(each) for task in tasks for each in _annotations(task) or [{}])
    frame.attrs["has_task_ids"] = not any("id" in task["data"] for task in tasks)
    return frame


def _rank(annotation: Task) -> int:
    if annotation.get("ground_truth"):
        return GROUND_TRUTH
    verdicts = [review.get("accepted") for review in annotation.get("reviews") or () if isinstance(review, dict)]
    is_rejected = annotation.get("last_action") == "rejected" or (verdicts and not any(verdicts))
    return REJECTED if is_rejected else ORDINARY


def _annotations(task: Task) -> list[Task]:
    return [each for each in task.get("annotations") or () if each.get("result") and not each.get("was_cancelled")]


def _choices(annotation: Task) -> Iterator[tuple[str, Any]]:
    for part in annotation["result"]:
        value = part.get("value") or {}
        paths = [" / ".join(levels) for levels in value.get("taxonomy", ())]
        chosen = value.get("choices") or paths or ([value["rating"]] if "rating" in value else None)
        if chosen and not {"start", "x", "points"} & value.keys():  # those are of a region
            yield str(part.get("from_name", "label")), _unspelled(chosen[0]) if len(chosen) == 1 else chosen


def _unspelled(choice: Any) -> Any:
    """With the control characters that our labelling setup had to spell out."""
    return _SPELLED.sub(lambda found: chr(int(found[1], 16)), choice) if isinstance(choice, str) else choice


def _author(annotation: Task) -> Any:
    author = annotation.get("completed_by")
    return (author.get("email") or author.get("id")) if isinstance(author, dict) else author


def _cells(data: Task, taken: set[str], folder: Path) -> Iterator[tuple[str, Any]]:
    for name, cell in data.items():
        if isinstance(cell, dict):  # shown as a table
            yield from _cells(cell, taken, folder)
        else:
            yield f"original {name}" if name in taken else name, _local(cell, folder)


def _local(cell: Any, folder: Path) -> Any:
    """A file that Label Studio served, as a path from the export's folder."""
    if isinstance(cell, str) and cell.startswith(LOCAL_FILES):
        return unquote(cell.removeprefix(LOCAL_FILES))
    if isinstance(cell, str) and cell.startswith(UPLOADS):
        path, name = unquote(cell.removeprefix("/data/")), unquote(cell.rpartition("/")[2])
        return next((each for each in (path, f"images/{name}") if (folder / each).exists()), name)
    return cell
