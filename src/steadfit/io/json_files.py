"""Reading JSON and JSON Lines into columns."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from steadfit.data import limits
from steadfit.errors import InputError
from steadfit.io.text_files import lines_of, open_text, whole_text


def read_json_lines(path: Path, encoding: str | None) -> pd.DataFrame:
    records = []
    for number, line in enumerate(lines_of(path, encoding), 1):
        if not line.strip():
            continue
        limits.check_nesting(f"{path}, line {number},", line)
        try:
            record = json.loads(line)
        except ValueError:
            record = None
        if not isinstance(record, dict):
            remedy = "name it .json" if line.lstrip().startswith("[") else "write one whole object on each line"
            raise InputError(f"{path}, line {number}, is not a JSON object; {remedy}.")
        records.append(record)
    return _from_records(records, path)


def read_json(path: Path, encoding: str | None) -> pd.DataFrame:
    """Read an array of records, which an object may wrap, pandas' other layouts, or JSON Lines."""
    with open_text(path, encoding) as file:
        text = file.read().removeprefix("\ufeff")
    limits.check_nesting(path, text)
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":  # Hugging Face and Spark write lines under this suffix
            return read_json_lines(path, encoding)
        raise InputError(f"{path}, line {error.lineno}, is not valid JSON ({error.msg}); correct it.") from error
    except ValueError as error:
        raise InputError(f"{path} holds a number with thousands of digits; put it in quotation marks.") from error
    frame = _from_records(document, path) if _are_records(document) else _from_object(document, path)
    if frame is None:
        raise InputError(f'{path} holds no table; write an array with an object for each row: [{{"label": …}}, …].')
    return frame


def read_json_records(paths: list[Path], encoding: str | None) -> pd.DataFrame:
    """Read files that each hold one record."""
    records = []
    for path in paths:
        limits.check_nesting(path, text := whole_text(path, encoding))
        try:
            records.append(json.loads(text))
        except ValueError:
            records.append(None)
        if not isinstance(records[-1], dict):
            raise InputError(f"{path} is not a JSON object, like the files beside it; fetch it again or remove it.")
    return _from_records(records, paths[0].parent)


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _from_records(records: list[dict[str, Any]], path: Path) -> pd.DataFrame:
    _check_keys(records, path)
    return pd.DataFrame(records, dtype=object)


def _check_keys(records: list[dict[str, Any]], path: Path) -> None:
    """Each key becomes a column, with a cell in every row."""
    keys = {key for record in records for key in record}
    limits.check_filling(path, len(records), len(keys), sum(map(len, records)), "give the records the same keys")


def _from_object(document: Any, path: Path) -> pd.DataFrame | None:
    if not isinstance(document, dict) or not document:
        return None
    values, names, rows = list(document.values()), document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(rows, list) and not _are_records(rows):
        is_regular = all(isinstance(row, list) and len(row) == len(names) for row in rows)
        return pd.DataFrame(rows, columns=list(map(str, names)), dtype=object) if is_regular else None
    if len(values) > 1 and all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        return None if all(map(_are_records, values)) else pd.DataFrame(document, dtype=object)
    if len(tables := list(filter(_are_records, values))) == 1:
        return _from_records(tables[0], path)
    if _are_records(values):
        _check_keys(values, path)
        if all(key.isdigit() for key in values[0]) and not all(key.isdigit() for key in document):
            return pd.DataFrame(document, dtype=object).reset_index(drop=True)  # column → row → cell
        frame = pd.DataFrame(values, dtype=object)
        return frame if "id" in frame or all(map(str.isdigit, document)) else frame.assign(id=list(document))
    return None if any(isinstance(value, list | dict) for value in values) else pd.DataFrame([document], dtype=object)
