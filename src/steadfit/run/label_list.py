"""labels.csv."""

from pathlib import Path

import numpy as np
import pandas as pd

from steadfit.audit.findings import class_names
from steadfit.data.cells import object_array, to_numbers, to_texts
from steadfit.data.labels import match_labels
from steadfit.data.tables import read_table
from steadfit.data.write import unescape, write_table
from steadfit.errors import InputError


def write_label_list(table: pd.DataFrame, path: Path) -> None:
    write_table(table.sort_values("p_wrong", ascending=False, kind="stable"), path)


def is_label_list(path: Path) -> bool:
    try:
        return {"given", "suggested", "p_wrong"} <= set(read_table(path).header)
    except InputError:
        return False


def read_label_list(path: Path, classes: np.ndarray, rows: int) -> pd.DataFrame:
    """In row order. The file may have been sorted and saved in a spreadsheet."""
    frame = read_table(path, expected=["row", "given"]).frame
    if len(frame) != rows:
        raise ValueError(f"{len(frame)} rows, not {rows}")

    def texts(name: str) -> np.ndarray:
        return object_array(unescape(cell) or None for cell in frame[name].tolist())

    table = pd.DataFrame(
        {
            "row": frame["row"].astype(np.int64),
            "id": [text or "" for text in texts("id")],
            **{name: class_names(classes, match_labels(texts(name), classes)[0]) for name in ("given", "suggested")},
            **{name: to_numbers(frame[name])[0] for name in ("p_suggested", "p_wrong")},
            "flagged": [text.lower() == "true" for text in to_texts(frame["flagged"])],
        }
    )
    return table.sort_values("row", ignore_index=True)
