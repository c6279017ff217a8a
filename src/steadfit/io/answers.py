"""Reading a person's answers: checked.csv, a filled-in queue, Label Studio's export, or a file of true labels."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from steadfit.data.cells import cell_text, is_missing, name_key, object_array, to_texts
from steadfit.data.examples import Schema
from steadfit.data.identity import NO_ROW
from steadfit.errors import InputError, warn
from steadfit.io.arrow_tables import to_pandas
from steadfit.io.parsing import parse_number
from steadfit.io.table_files import DELIMITED, read_table
from steadfit.io.text_files import encoding_flag, format_of
from steadfit.io.tools.layout import layout_of
from steadfit.io.tools.roles import sole_question
from steadfit.io.write import unescape
from steadfit.wording import listed

# A spreadsheet writes truth values in its user's language.
_TRUE = {"true", "1", "yes", "y", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"}
_FALSE = {"", "false", "0", "no", "n", "falsch", "faux", "falso", "onwaar"}
_MARKS = "sampled", "from_copy", "before_mending"


def read_answers(path: str | Path, encoding: str | None = None, schema: Schema | None = None) -> pd.DataFrame:
    """The columns row (int), label, key and id (str, or None where empty), and the others of checked.csv.

    With the data's `schema`, an id or a key may stand in for the row, which is then NO_ROW.
    """
    path = Path(path)
    expected = ["row", "label", *filter(None, [schema.id, schema.label] if schema else [])]
    return answers_in(read_table(path, encoding, expected).frame, path, schema)


def as_answers(
    checked: Any, schema: Schema | None = None, encoding: str | None = None, flag: str | None = None
) -> pd.DataFrame:
    """The same from a file, a DataFrame, or a mapping or Series from row numbers to labels. `flag` names `encoding`."""
    checked = to_pandas(checked)
    if isinstance(checked, str | os.PathLike):
        with encoding_flag(flag):
            answers = read_answers(Path(checked), encoding, schema)
        if answers["label"].isna().all():
            warn(f"{checked} holds no answers; write each checked row's true class in its label column.")
        return answers
    if isinstance(checked, Mapping | pd.Series):
        checked = pd.DataFrame(list(checked.items()), columns=["row", "label"], dtype=object)
    if not isinstance(checked, pd.DataFrame):
        raise InputError(
            f"checked is a {type(checked).__name__}; pass a dict from row to label, a DataFrame or a file."
        )
    return answers_in(checked.reset_index(drop=True), "checked", schema)


def answers_in(frame: pd.DataFrame, place: Path | str, schema: Schema | None) -> pd.DataFrame:
    found = columns_by_key(frame)
    id_name = next((key for key in (name_key(schema and schema.id), "id") if key in found), None)
    label = found.get("label", found.get(name_key(schema.label)) if schema else None)
    if (layout := layout_of(frame)) and label is None:
        label = sole_question(frame, layout)
    needs_row = not schema or (id_name is None and "key" not in found)
    if missing := ["row"] * (needs_row and "row" not in found) + ["label"] * (label is None):
        raise InputError(
            f"{place} has no column {listed(missing)}; answers need the columns row{' (or id)' * bool(schema)} and "
            f"label, and it has {listed(frame.columns, 20) or 'none'}."
        )
    is_data = schema and schema.inputs and all(name_key(name) in found for name in schema.inputs)
    if is_data and not {"row", "key"} & found.keys() and not layout:
        raise InputError(
            f"{place} has no column 'row' and looks like the data, not like answers; if a person has checked all its "
            "labels, keep only the id and the label."
        )
    labels = [None if is_missing(cell) else cell_text(cell) for cell in frame[label].tolist()]
    if isinstance(place, Path) and format_of(place) in (*DELIMITED, ".xlsx"):
        labels = list(map(unescape, labels))
    marks = {name: _truths(place, name, _texts(frame, found.get(name_key(name)))) for name in _MARKS}
    lines = references_in(frame, place, found.get("row"), id_name and found[id_name], found.get("key"))
    if needs_row and (lines["row"] == NO_ROW).any():
        row_number(place, "")
    # Beside the other inputs, "reviewer" is the data's own column, unless a queue has renamed that.
    is_input = schema and is_data and "reviewer" in map(name_key, schema.inputs) and "reviewer 2" not in found
    names = [unescape(text) for text in _texts(frame, None if is_input or layout else found.get("reviewer"))]
    rounds = np.array([_round(place, text) for text in _texts(frame, found.get("settles"))], np.int64)
    said = {"label": pd.Series(labels, dtype=object), "reviewer": pd.Series(names, dtype=object), "settles": rounds}
    given = _texts(frame, None if layout or (is_data and "key" not in found) else found.get("given"))
    said["given"] = pd.Series([unescape(text) or None for text in given], dtype=object)
    lines = lines.assign(**said, **marks)
    return lines.assign(rank=list(layout.ranks)) if layout else lines


def columns_by_key(frame: pd.DataFrame) -> dict[str, Any]:
    """The first of a name wins, since a queue ends with the user's own columns."""
    return {name_key(name): name for name in reversed(frame.columns)}


def references_in(frame: pd.DataFrame, place: Path | str, row: Any, id_: Any, key: Any) -> pd.DataFrame:
    """What each line says of its row, as `Identities.find` takes it. The last three are names of columns, or None."""
    layout = layout_of(frame)
    if row is not None and id_ == "id" and layout and layout.has_task_ids:
        id_ = None
    codes, numbers = pd.factorize(_texts(frame, row))
    ids = [unescape(text) or None for text in _texts(frame, id_)]
    keys = [text.lower() or None for text in _texts(frame, key)]
    lines = pd.DataFrame({"key": keys, "id": ids}, dtype=object)
    lines.insert(0, "row", np.array([row_number(place, text) if text else NO_ROW for text in numbers], np.int64)[codes])
    if layout:
        cells = {name_key(name): to_texts(frame[name]) for name in frame.columns}
        lines["cells"] = object_array(dict(zip(cells, line, strict=True)) for line in zip(*cells.values(), strict=True))
    return lines


def _texts(frame: pd.DataFrame, name: Any) -> np.ndarray:
    return np.full(len(frame), "", object) if name is None else to_texts(frame[name])


def row_number(path: Path | str, text: str) -> int:
    if text.isdecimal() and len(text) < 16:
        return int(text)
    # Both marks are tried because a spreadsheet may write row 1234 as 1,234 or as 1.234.
    readings = {number for number in (parse_number(text, "."), parse_number(text, ",")) if number is not None}
    whole = [int(number) for number in readings if number.is_integer() and 0 <= number < 2**53]
    if not whole:
        raise InputError(
            f"{path} has {repr(text) if text else 'an empty cell'} in its row column; "
            "give each answer the row number that labels.csv shows."
        )
    return max(whole)


def _truths(path: Path | str, column: str, texts: np.ndarray) -> np.ndarray:
    if odd := [text for text in set(texts) if text.lower() not in _TRUE | _FALSE]:
        raise InputError(
            f"{path} has {min(odd)!r} in its {column} column; write true or false, or leave the cell empty."
        )
    return np.array([text.lower() in _TRUE for text in texts], bool)


def _round(path: Path | str, text: str) -> int:
    if text and not (text.isdecimal() and len(text) < 10):
        raise InputError(f"{path} has {text!r} in its settles column; keep the number that steadfit wrote there.")
    return int(text or 0)
