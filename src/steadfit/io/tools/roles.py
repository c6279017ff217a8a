"""From a tool's layout and the user's options to the label, the example, the annotator and what is no feature."""

import re
import shlex
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from steadfit.data.cells import name_key, to_texts
from steadfit.data.checks import REJECTED
from steadfit.data.examples import Columns, Schema
from steadfit.data.labels import spelling_key
from steadfit.errors import InputError, warn
from steadfit.io.tools.layout import ANNOTATOR, LABEL, Layout, holds_classes, layout_of
from steadfit.wording import counted, listed

_NAMING_OPTIONS = ("label", "text", "image", "id", "group", "source", "weight", "ignore", "keep", "voters", "annotator")
_LABEL_NAMES = (LABEL, "labels", "class", "target")
_CONTROL_NAME = re.compile(r"\b(gold\w*|control|expected|correct|truth|answer|label)\b")
_COMMON_VALUES = re.compile(r"[-\d.]+|yes|no|true|false|y|n")


def with_roles(
    frame: pd.DataFrame, layout: Layout, columns: Columns, schema: Schema | None, labelled: bool, place: str
) -> tuple[pd.DataFrame, Columns, dict[str, str]]:
    """Fill in what the user has left unsaid. Also returns the columns that are no features, each with the reason."""
    names = {name_key(name): name for name in frame} | {name_key(name): to for name, to in layout.aliases.items()}
    names |= {name_key(name): name for name in (*layout.inputs, *layout.questions)}

    def own(name: Any) -> Any:
        return tuple(map(own, name)) if isinstance(name, tuple) else name and names.get(name_key(name), name)

    columns = replace(columns, **{option: own(getattr(columns, option)) for option in _NAMING_OPTIONS})
    if not (columns.label or columns.voters):
        trained = own(schema.label) if schema else None
        columns = replace(columns, label=trained if trained in frame else _question(frame, layout, labelled, place))
    _refuse_lost_files(layout, columns, schema)
    if schema is None or schema.knows_tools:
        frame = without_rejected(frame, layout, place if labelled else None)

    refused = {*columns.ignore, *columns.keep, *((*schema.inputs, *schema.left_out) if schema else ())}
    ids = [columns.id, schema.id if schema else None, _own_id(frame, layout), layout.id]
    id_ = columns.id or next((name for name in ids if name in frame and name not in refused), None)
    columns = replace(columns, id=id_, image=layout.image or columns.image)
    if not columns.voters and (columns.annotator is None or (schema and columns.annotator not in frame)):
        annotator = layout.annotator if layout.annotator in frame else None
        if annotator is None and _has_votes(frame, layout, columns):
            frame, annotator = frame.assign(**{ANNOTATOR: frame.get(ANNOTATOR, "")}), ANNOTATOR
        columns = replace(columns, annotator=annotator)
    return frame, columns, {} if schema else _set_aside(frame, layout, columns)


def for_a_copy(frame: pd.DataFrame, schema: Schema) -> pd.DataFrame | None:
    """Return a tool's table as a corrected copy starts from it: without the cells that would contradict new labels."""
    if (layout := layout_of(frame)) is None:
        return None
    frame = frame.drop(columns=list(set(layout.spent) - {schema.label, *schema.inputs}), errors="ignore")
    if schema.label in layout.spent:
        frame = frame.drop(columns=layout.questions)
    return frame.assign(**{schema.annotator: ""}) if schema.annotator and schema.annotator not in frame else frame


def sole_question(frame: pd.DataFrame, layout: Layout) -> str | None:
    """Return the one question that asks for a class, beside any that ask for remarks or are seldom answered."""
    return _question(frame, layout, False, "")


def _askable(frame: pd.DataFrame, layout: Layout) -> list[str]:
    for names in (layout.questions, layout.doubtful):
        counts = {name: np.sum(to_texts(frame[name]) != "") for name in names if holds_classes(frame[name])}
        if counts:
            return [name for name, count in counts.items() if 2 * count > max(counts.values())]
    return layout.questions


def _question(frame: pd.DataFrame, layout: Layout, labelled: bool, place: str) -> str | None:
    named = [name for name in layout.questions if name_key(name) in _LABEL_NAMES and name not in layout.doubtful]
    names = named if len(named) == 1 else _askable(frame, layout)
    if labelled and len(names) > 1:
        fault = (
            "does not say which column is the answer" if set(names) & set(layout.doubtful) else "asks several things"
        )
        raise InputError(f"{place} is from {layout.tool}, and {fault}; name one with --label: {listed(names, 20)}.")
    if labelled and not names and layout.no_answers:
        raise InputError(f"{place} is from {layout.tool}, but holds no choices of a class: {layout.no_answers}.")
    return names[0] if len(names) == 1 else None


def without_rejected(frame: pd.DataFrame, layout: Layout, place: str | None) -> pd.DataFrame:
    """Empty the answers that a reviewer has rejected, with a warning if there is a `place` to name."""
    is_rejected = np.frombuffer(layout.ranks, np.uint8) == REJECTED
    if not is_rejected.any():
        return frame
    if place:
        count = counted(int(is_rejected.sum()), "answer")
        warn(f"Left out {count} that {place} marks as rejected or unfinished.")
    return frame.assign(**{name: frame[name].astype(object).where(~is_rejected, None) for name in layout.questions})


def _refuse_lost_files(layout: Layout, columns: Columns, schema: Schema | None) -> None:
    for name, (message, is_text) in layout.lost_files.items():
        if schema:
            is_needed = schema.knows_tools and schema.inputs.get(name) in ("text", "image")
        else:
            others = set(layout.inputs) - {"id", *layout.lost_files}
            is_needed = name not in (*columns.ignore, *columns.keep) and (not others or is_text)
        if is_needed:
            raise InputError(message)


def _own_id(frame: pd.DataFrame, layout: Layout) -> str | None:
    """Return the data's own id, which outlasts the tool's, if it tells the examples apart."""
    name = next((name for name in frame if name_key(name) == "id" and name != layout.id), None)
    if name is None or not all(ids := to_texts(frame[name])):
        return None
    return name if len(_distinct(frame, [name, *layout.inputs])) == len(set(ids)) else None


def _has_votes(frame: pd.DataFrame, layout: Layout, columns: Columns) -> bool:
    """Whether a file that names no annotators has several answers on one example."""
    names = [columns.id] if columns.id else layout.inputs
    is_asked = bool(layout.tool and names) and set(names) <= set(frame.columns) and columns.label in layout.questions
    is_soft = is_asked and any(isinstance(cell, dict) for cell in frame[columns.label])
    return is_asked and not is_soft and len(_distinct(frame, names)) < len(frame)


def _distinct(frame: pd.DataFrame, names: list[str]) -> set[tuple[str, ...]]:
    return set(zip(*(to_texts(frame[name]) for name in names), strict=True))


def _set_aside(frame: pd.DataFrame, layout: Layout, columns: Columns) -> dict[str, str]:
    if not layout.tool:
        return {}
    reasons = {name: f"it is no input of the task in {layout.tool}" for name in frame if name not in layout.inputs}
    reasons |= {name: "it went into the label" for name in layout.spent if name in reasons}
    reasons |= dict.fromkeys(layout.questions, "it holds the answers to another question")
    doubts = {name: "it may hold the answers to another question" for name in layout.doubtful if name in reasons}
    if columns.label in frame and len(layout.inputs) > 1:
        classes = _spellings(frame[columns.label])
        controls = [name for name in layout.inputs if _holds_controls(name, frame[name], classes)]
        doubts |= dict.fromkeys(controls, "it holds classes, as control answers and earlier labels do")
    options = (getattr(columns, option) for option in _NAMING_OPTIONS)
    named = {name for option in options for name in (option if isinstance(option, tuple) else [option])}
    if kept := [name for name in layout.doubtful if name not in {*named, *doubts}]:
        warn(f"The features include {listed(kept)}; leave out any that holds annotators' answers with --ignore.")
    for name, doubt in doubts.items():
        if name not in named:
            warn(f"Column {name!r} was left out of the features: {doubt}. To use it, pass --keep {shlex.quote(name)}.")
    return reasons | doubts


def _holds_controls(name: str, cells: pd.Series, classes: set[str]) -> bool:
    """Values such as yes or 3 are classes and inputs alike, so then the name has to tell."""
    values = _spellings(cells)
    is_telling = bool(_CONTROL_NAME.search(name_key(name))) or not all(map(_COMMON_VALUES.fullmatch, values))
    return bool(values) and values <= classes and is_telling


def _spellings(cells: pd.Series) -> set[str]:
    return set(map(spelling_key, set(to_texts(cells)))) - {""}
