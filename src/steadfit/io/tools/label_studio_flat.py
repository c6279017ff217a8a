"""Label Studio's flat exports: CSV, TSV and JSON-MIN."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from steadfit.data.cells import name_key, to_texts
from steadfit.data.label_lists import parsed_container
from steadfit.io.kinds import guess_kind, is_exported_weight
from steadfit.io.tools.label_studio import OF_REGIONS, Record, choices_in, data_cells, our_columns
from steadfit.io.tools.layout import ANNOTATOR, LABEL, Layout, Lines, Tool, column_of, label_of

_OF_RESULTS = {"choices", "taxonomy", "rating", "number", *OF_REGIONS}
_BOOKKEEPING = {"id", ANNOTATOR, "annotation_id", "created_at", "updated_at", "lead_time", "agreement", "history"}
_BOOKKEEPING |= {"reviews", "ground_truth", "was_cancelled", "last_action"}
_CLASHING = "_data_"  # the prefix of an input that is named like a question
_AGREEMENTS = 30  # so many further annotations that all repeat a cell show that it is no answer
_MOST_GRADES = 11


def _from_flat(frame: pd.DataFrame) -> Lines:
    """These exports mix a task's data with its answers and do not say which is which, so the cells have to."""
    respelled = {name: own for name in frame if (own := name_key(name).replace(" ", "_")) in _BOOKKEEPING - {*frame}}
    frame = _with_tables_spread(frame.rename(columns=respelled))
    names = frame.columns.tolist()
    if "original_label" in names and any(map(is_exported_weight, names)):  # a corrected copy ends in our own columns
        names = names[: names.index("original_label")]
    names = [name for name in names if name not in {*_BOOKKEEPING, *our_columns(frame)}]
    results = {name: labels for name in names if (labels := _flat_labels(frame[name])) is not None}
    tasks = pd.factorize(to_texts(frame["id"]))[0] if "id" in frame else np.arange(len(frame))
    firsts = np.unique(tasks, return_index=True)[1]
    is_unanswered = to_texts(frame["annotation_id"]) == ""
    texts = {name: to_texts(frame[name]) for name in names}

    varying = [name for name in names if (texts[name] != texts[name][firsts][tasks]).any()]
    shown = [name for name in names if all(texts[name]) and guess_kind(frame[name].iloc[firsts]) in ("text", "image")]
    if set(shown) <= set(varying):  # then the ids are at fault, which is reported where the lines are joined
        varying = [name for name in varying if name not in shown]
    answers = [name for name in names if name in results or name in varying or _CLASHING + name in names]
    answers = [name for name in answers if not any(texts[name][is_unanswered])]
    is_settled = bool(answers and varying) and len(frame) - len(firsts) >= _AGREEMENTS
    doubtful = [
        name
        for name in names
        if not (name in answers or is_settled or name.startswith(_CLASHING) or any(texts[name][is_unanswered]))
        and _may_be_answers(frame[name].iloc[firsts[~is_unanswered[firsts]]])
    ]
    if LABEL in doubtful and (
        our_columns(frame) or not any(_overlap(texts, LABEL, name) for name in answers + doubtful)
    ):
        answers, doubtful = [*answers, LABEL], [name for name in doubtful if name != LABEL]
    inputs = [name for name in names if name not in answers + doubtful]
    if not any(guess_kind(frame[name].iloc[firsts]) in ("text", "image") for name in inputs):
        inputs += doubtful  # the task was to judge a table, so its categories are needed
    elif answers and not varying and LABEL not in answers:
        answers += doubtful  # a rating beside them does not show that they are no choices

    bare = {name: f"original {name.removeprefix(_CLASHING)}" for name in inputs if name.startswith(_CLASHING)}
    bare |= {LABEL: f"original {LABEL}"} if LABEL in inputs and answers else {}
    layout = Layout([bare.get(name, name) for name in inputs], answers, ANNOTATOR, "id", has_task_ids=True)
    headers = {new: name for name, new in (respelled | bare).items()}
    layout = replace(layout, doubtful=[bare.get(name, name) for name in doubtful], headers=headers, aliases=bare)
    return frame.assign(**{name: results[name] for name in answers if name in results}).rename(columns=bare), layout


def _may_be_answers(cells: pd.Series) -> bool:
    """Whether a column with a cell for each task could hold choices, grades or remarks that are often left out."""
    texts = to_texts(cells)
    distinct = len(set(texts) - {""})
    most = min(_MOST_GRADES, len(texts) / 2) if guess_kind(cells) == "number" else len(texts) / 2
    return distinct <= most or 2 * np.sum(texts == "") > len(texts)


def _overlap(texts: Mapping[str, np.ndarray], name: str, other: str) -> bool:
    """Whether another column has the same classes, so that one of the two may hold labels that were imported."""
    return name != other and len(set(texts[name]) & set(texts[other]) - {""}) > 1


def _flat_labels(cells: pd.Series) -> pd.Series | None:
    """A single choice is written as it is, and any other answer as JSON. None if no cell is of that kind."""
    values = [_result(cell) for cell in cells.tolist()]
    if not any(values):
        return None
    pairs = zip(cells.tolist(), values, strict=True)
    return column_of(label_of(choices_in(value)) if value and choices_in(value) else cell for cell, value in pairs)


def _result(cell: Any) -> Record | None:
    value = parsed_container(cell) if isinstance(cell, str) else cell
    value = value[0] if isinstance(value, list) and value else value
    return value if isinstance(value, dict) and _OF_RESULTS & value.keys() else None


def _with_tables_spread(frame: pd.DataFrame) -> pd.DataFrame:
    """A record among a task's data is shown as a table, and each of its entries is an input."""
    for name in frame.columns.difference(list(_BOOKKEEPING), sort=False):
        cells = (parsed_container(cell) if isinstance(cell, str) else cell for cell in frame[name].tolist())
        if isinstance(first := next(cells), dict) and not {"choices", "text"} & first.keys():
            records = [first, *cells]
            if all(isinstance(record, dict) for record in records):
                spread = [dict(data_cells(record, set(frame.columns))) for record in records]
                frame = pd.concat([frame.drop(columns=name), pd.DataFrame(spread, dtype=object)], axis=1)
    return frame


TOOLS = (Tool("Label Studio", ("(?i)annotation[ _]id", "(?i)lead[ _]time"), _from_flat),)
