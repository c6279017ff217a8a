"""Prodigy: a data set as db-out writes it, from the classification or the choice interface."""

from pathlib import PurePosixPath
from typing import Any

import pandas as pd

from steadfit.data.cells import to_texts
from steadfit.io.tools.layout import LABEL, Layout, Lines, Tool, column_of, label_of, opposite, records_of

_VERDICTS = {"accept", "reject", "ignore"}
_BOOKKEEPING = {"answer", "accept", "options", "config", "meta", "score", "priority", "flagged", "user_input", "id"}
_BOOKKEEPING |= {"spans", "tokens", "versions", "sessions", "default", "view_id", "path", "width", "height", "llm"}


def is_bookkeeping(name: str) -> bool:
    return name.startswith("_") or name in _BOOKKEEPING


def annotator_of(frame: pd.DataFrame) -> str | None:
    return next(
        (name for name in ("_annotator_id", "_session_id") if name in frame and any(to_texts(frame[name]))), None
    )


def _from_tasks(frame: pd.DataFrame) -> Lines:
    tasks, asks = records_of(frame), "accept" in frame or LABEL in frame
    inputs = [name for name in frame if not is_bookkeeping(name) and name != LABEL]
    if "text" in inputs and "image" in inputs and all(map(_is_named_after_image, tasks)):
        inputs.remove("text")
    if "html" in inputs and {"text", "image"} & set(inputs):
        inputs.remove("html")
    if asks and ("answer" in frame or "accept" in frame):
        asked = set(to_texts(frame[LABEL])) - {""} if LABEL in frame else set()
        frame = frame.assign(**{LABEL: column_of(_label(task, is_binary=len(asked) == 1) for task in tasks)})
    return frame, Layout(
        inputs,
        [LABEL] * asks,
        annotator_of(frame),
        spent=["answer", "accept"] * asks,
        aliases={"accept": LABEL},
        no_answers="no task has a label or options",
    )


def _label(task: dict[str, Any], is_binary: bool) -> Any:
    """Rejecting one of several labels does not say which is right."""
    verdict = task.get("answer", "accept")
    if "accept" in task or "options" in task:
        chosen = task.get("accept", [])
        return None if verdict != "accept" else label_of(chosen) if isinstance(chosen, list) else chosen
    if verdict == "reject" and is_binary and LABEL in task:
        return opposite(task[LABEL])
    return task.get(LABEL) if verdict == "accept" else None


def _is_named_after_image(task: dict[str, Any]) -> bool:
    """Prodigy's loader of images puts each file's name in the text."""
    meta = task.get("meta")
    names = task.get("path"), task.get("image"), meta.get("file") if isinstance(meta, dict) else None
    paths = [PurePosixPath(name[-1000:].replace("\\", "/")) for name in names if isinstance(name, str)]
    return any(task.get("text", path.stem) in (path.stem, path.name) for path in paths)


def _from_unhashed_tasks(frame: pd.DataFrame) -> Lines | None:
    return _from_tasks(frame) if set(to_texts(frame["answer"])) <= _VERDICTS else None


TOOLS = (
    Tool("Prodigy", ("_input_hash", "_task_hash"), _from_tasks),
    Tool("Prodigy", ("text|image", "label|accept", "answer"), _from_unhashed_tasks),
)
