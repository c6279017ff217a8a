"""The audit's table. labels.csv is the user's copy of it, and what steadfit reads is in model.safetensors."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from steadfit.audit.finding import row_numbers
from steadfit.audit.summary import FINDINGS
from steadfit.data.cells import object_array
from steadfit.data.labels import class_names
from steadfit.io.spellings import Spelling
from steadfit.io.write import write_table


def write_label_list(table: pd.DataFrame, path: Path) -> None:
    write_table(table.sort_values("p_wrong", ascending=False, kind="stable"), path)


def table_arrays(table: pd.DataFrame, spelling: Spelling) -> dict[str, np.ndarray]:
    rows, ids = table["row"].to_numpy(np.int64), table["id"].tolist()
    own_ids = json.dumps([] if ids == list(map(str, rows.tolist())) else ids)
    arrays = {"row": rows, "id": np.frombuffer(own_ids.encode(), np.uint8)}
    for name, kind in _kinds(table, spelling).items():
        if kind == "class":
            arrays[name] = spelling.numbered(table[name]).astype(np.int32)
        elif kind == "text":
            codes, texts = pd.factorize(table[name])
            arrays[name] = codes.astype(np.int32)
            arrays[f"{name}.texts"] = np.frombuffer(json.dumps(texts.tolist()).encode(), np.uint8)
        else:
            arrays[name] = table[name].to_numpy(np.int64, na_value=-1) if kind == "row" else table[name].to_numpy()
    return arrays


def table_from(arrays: Mapping[str, np.ndarray], spelling: Spelling) -> pd.DataFrame:
    ids = json.loads(arrays["id"].tobytes()) or map(str, arrays["row"].tolist())
    table = pd.DataFrame({"row": arrays["row"], "id": object_array(ids)})
    for name, kind in _kinds(arrays, spelling).items():
        values = arrays[name]
        if kind == "text":
            values = object_array([*json.loads(arrays[f"{name}.texts"].tobytes()), None])[values]
            values = pd.Series(values, dtype=object) if name in ("given", "suggested") else values
        table[name] = (
            class_names(spelling.classes, values)
            if kind == "class"
            else row_numbers(values)
            if kind == "row"
            else values
        )
    return table


def _kinds(present: Mapping[str, object] | pd.DataFrame, spelling: Spelling) -> dict[str, str]:
    kinds = {name: kind for finding in FINDINGS for name, kind in finding.columns.items()} | {"reason": "text"}
    return {name: spelling.stored_as if kind == "label" else kind for name, kind in kinds.items() if name in present}
