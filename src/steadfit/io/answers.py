"""Reading a person's answers: checked.csv, a filled-in queue, or a file of true labels."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from steadfit.data.cells import cell_text, is_missing, name_key, to_texts
from steadfit.data.examples import Schema
from steadfit.errors import InputError, warn
from steadfit.io.arrow_tables import to_pandas
from steadfit.io.parsing import parse_number
from steadfit.io.table_files import DELIMITED, read_table
from steadfit.io.text_files import encoding_flag, format_of
from steadfit.io.write import unescape
from steadfit.wording import listed

# A spreadsheet writes truth values in its user's language.
_TRUE = {"true", "1", "yes", "y", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"}
_FALSE = {"", "false", "0", "no", "n", "falsch", "faux", "falso", "onwaar"}


NO_ROW = -1


def read_answers(path: str | Path, encoding: str | None = None, schema: Schema | None = None) -> pd.DataFrame:
    """The columns row (int), label and key (str, or None where empty) and sampled (bool), in the file's order.

    With the data's `schema`, an id or a key may stand in for the row, which is then NO_ROW, and ids are returned too.
    """
    path = Path(path)
    expected = ["row", "label", *filter(None, [schema.id, schema.label] if schema else [])]
    is_escaped = format_of(path) in (*DELIMITED, ".xlsx")
    return _answers(read_table(path, encoding, expected).frame, path, is_escaped, schema)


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
    return _answers(checked.reset_index(drop=True), "checked", False, schema)


def _answers(frame: pd.DataFrame, path: Path | str, is_escaped: bool, schema: Schema | None) -> pd.DataFrame:
    # The first of a name wins, since a queue ends with the user's own columns.
    found = {name_key(name): frame[name] for name in reversed(frame.columns)}
    id_names, label_name = ([schema.id or "id", "id"], schema.label) if schema else ([], None)
    ids = next((found[key] for key in map(name_key, id_names) if key in found), None)
    if "label" not in found and name_key(label_name) in found:
        found["label"] = found[name_key(label_name)]
    needs_row = ids is None and not (schema and "key" in found)
    if missing := [name for name in ("row", "label")[not needs_row :] if name not in found]:
        raise InputError(
            f"{path} has no column {listed(missing)}; answers need the columns row{' (or id)' * bool(schema)} and "
            f"label, and it has {listed(frame.columns, 20) or 'none'}."
        )
    if "row" not in found and "key" not in found and schema and _is_data(found, schema):
        raise InputError(
            f"{path} has no column 'row' and looks like the data, not like answers; if a person has checked all its "
            "labels, keep only the id and the label."
        )
    empty = pd.Series([""] * len(frame), dtype=object)
    labels = [None if is_missing(cell) else cell_text(cell) for cell in found["label"].tolist()]
    if is_escaped:
        labels = [unescape(label) for label in labels]
    rows = [row_number(path, text) if text or needs_row else NO_ROW for text in to_texts(found.get("row", empty))]
    named = {} if ids is None else {"id": pd.Series([unescape(text) or None for text in to_texts(ids)], dtype=object)}
    return pd.DataFrame(
        {
            "row": np.array(rows, dtype=np.int64),
            "label": pd.Series(labels, dtype=object),
            "key": pd.Series([text.lower() or None for text in to_texts(found.get("key", empty))], dtype=object),
            "sampled": np.array([_truth(path, text) for text in to_texts(found.get("sampled", empty))], dtype=bool),
            **named,
        }
    )


def _is_data(found: Mapping[str, pd.Series], schema: Schema) -> bool:
    return all(name_key(name) in found for name in schema.inputs)


def row_number(path: Path | str, text: str) -> int:
    # Both marks are tried because a spreadsheet may write row 1234 as 1,234 or as 1.234.
    readings = {number for number in (parse_number(text, "."), parse_number(text, ",")) if number is not None}
    whole = [int(number) for number in readings if number.is_integer() and 0 <= number < 2**53]
    if not whole:
        raise InputError(
            f"{path} has {repr(text) if text else 'an empty cell'} in its row column; "
            "give each answer the row number that labels.csv shows."
        )
    return max(whole)


def _truth(path: Path | str, text: str) -> bool:
    if text.lower() not in _TRUE | _FALSE:
        raise InputError(f"{path} has {text!r} in its sampled column; write true or false, or leave the cell empty.")
    return text.lower() in _TRUE
