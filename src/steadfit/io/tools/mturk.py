"""Amazon Mechanical Turk: a batch's results."""

import json
import re
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from steadfit.data.cells import to_texts
from steadfit.io.tools.layout import LABEL, Lines, Tool, column_of, label_of, ranks_of, ticked, without_prefixes

_INPUT, _ANSWER, _FORM = "Input.", "Answer.", "Answer.taskAnswers"
_REJECTIONS = {"AssignmentStatus": "Rejected", "Reject": ".+"}
_NUMBERED = re.compile(r"((?:Input|Answer)\..*?[^\d_-])[_-]?(\d+)((?:\..*)?)")
_FEWEST_ITEMS = 3  # two numbered inputs are more often a pair to compare


def _from_results(frame: pd.DataFrame) -> Lines:
    frame = _with_a_line_for_each_item(_with_form_spread(frame))
    answers, aliases = _joined_answers(frame)
    spent = [name for name in aliases if name not in answers]
    # A column that went into an answer is no question of its own.
    lines, layout = without_prefixes(frame.drop(columns=spent).assign(**answers), _INPUT, _ANSWER)
    for name, joined in aliases.items():
        layout.aliases[name] = layout.aliases[name.removeprefix(_ANSWER)] = layout.aliases[joined]
    return lines, replace(layout, annotator="WorkerId", id="HITId", ranks=ranks_of(frame, _REJECTIONS))


def _with_form_spread(frame: pd.DataFrame) -> pd.DataFrame:
    """A form's answers may come as one cell of JSON instead of a column each."""
    if _FORM not in frame:
        return frame
    forms = pd.json_normalize([(json.loads(text or "[]") or [{}])[0] for text in to_texts(frame[_FORM])])
    return frame.drop(columns=_FORM).assign(**{_ANSWER + name: cells.astype(object) for name, cells in forms.items()})


def _with_a_line_for_each_item(frame: pd.DataFrame) -> pd.DataFrame:
    """A HIT may hold several items, whose inputs and answers are numbered alike: Input.text1, Answer.mood1, …"""
    items: dict[int, dict[str, str]] = defaultdict(dict)
    for match in filter(None, map(_NUMBERED.fullmatch, frame.columns)):
        items[int(match[2])][match[0]] = match[1] + match[3]
    is_whole = all({name.partition(".")[0] for name in names} == {"Input", "Answer"} for names in items.values())
    if len(items) < _FEWEST_ITEMS or not is_whole:
        return frame
    numbered = {name for names in items.values() for pair in names.items() for name in pair}
    shared, parts = frame[[name for name in frame if name not in numbered]], []
    for number, names in sorted(items.items()):
        item = frame[list(names)].rename(columns=names)
        is_filled = np.any([to_texts(cells) != "" for name, cells in item.items() if name.startswith(_INPUT)], axis=0)
        hits = to_texts(frame["HITId"]) + f"-{number}"
        parts.append(pd.concat([shared.assign(HITId=hits), item], axis=1)[is_filled])
    return pd.concat(parts).sort_index(kind="stable").reset_index(drop=True)


def _joined_answers(frame: pd.DataFrame) -> tuple[dict[str, pd.Series], dict[str, str]]:
    """Return the answers that a form wrote in parts, and which of them each part went into.

    A classifier writes Answer.mood.label, and radio buttons write true or false in Answer.mood.good and so on.
    """
    answers, parts, buttons = {}, {}, defaultdict[str, dict[str, np.ndarray]](dict)
    for name in (name for name in frame if name.startswith(_ANSWER) and name.count(".") > 1):
        question, option = name.removeprefix(_ANSWER).split(".", 1)
        texts = [text.lower() for text in to_texts(frame[name])]
        if set(texts) <= {"true", "false", ""} and option != LABEL:
            # A button without a value has a name of its own.
            question, option = (LABEL, question) if option in ("on", question) else (question, option)
            buttons[question][option] = np.array(texts) == "true"
        elif option == LABEL:
            answers[_ANSWER + question] = frame[name]
        elif option == "labels":
            lists = (cell.split("|") if isinstance(cell, str) and cell else cell for cell in frame[name].tolist())
            answers[_ANSWER + question] = column_of(
                label_of(each) if isinstance(each, list) else None for each in lists
            )
        else:
            continue
        parts[name] = _ANSWER + question
    for question, boxes in buttons.items():
        if len(boxes) > 1 and _ANSWER + question not in {*answers, *frame.columns}:
            answers[_ANSWER + question] = column_of(map(ticked, pd.DataFrame(boxes).to_dict("records")))
        else:  # a lone checkbox is a question of its own
            parts = {name: to for name, to in parts.items() if to != _ANSWER + question or name.endswith(f".{LABEL}")}
    return answers, parts


TOOLS = (Tool("MTurk", ("HITId", r"(Input|Answer)\..+"), _from_results, may_omit=r"Answer\..+|Approve|Reject"),)
