"""labels.csv."""

from pathlib import Path

import numpy as np
import pandas as pd

from steadfit.audit.finding import row_numbers
from steadfit.audit.label_issues import LABEL_ISSUES
from steadfit.audit.summary import FINDINGS
from steadfit.data.cells import object_array, to_texts
from steadfit.data.labels import class_names, match_labels
from steadfit.io.parsing import to_numbers
from steadfit.io.table_files import read_table
from steadfit.io.text_files import encoding_flag
from steadfit.io.write import unescape, write_table


def write_label_list(table: pd.DataFrame, path: Path) -> None:
    write_table(table.sort_values("p_wrong", ascending=False, kind="stable"), path)


def read_label_list(path: Path, classes: np.ndarray, rows: int) -> pd.DataFrame:
    """In row order. The file may have been sorted and saved in a spreadsheet."""
    with encoding_flag(None):
        frame = read_table(path, expected=["row", "given"]).frame
    if len(frame) != rows:
        raise ValueError(f"{len(frame)} rows, not {rows}")

    def texts(name: str) -> np.ndarray:
        return object_array(unescape(cell) or None for cell in frame[name].tolist())

    readers = {
        "class": lambda name: class_names(classes, match_labels(texts(name), classes)[0]),
        "number": lambda name: to_numbers(frame[name]).values,
        "flag": lambda name: [text.lower() == "true" for text in to_texts(frame[name])],
        "row": lambda name: row_numbers(np.nan_to_num(to_numbers(frame[name]).values, nan=-1)),
    }
    table = pd.DataFrame({"row": frame["row"].astype(np.int64), "id": [text or "" for text in texts("id")]})
    for finding in FINDINGS:
        if finding is LABEL_ISSUES or finding.columns.keys() <= set(frame):  # an older RUN lacks the later kinds
            table = table.assign(**{name: readers[kind](name) for name, kind in finding.columns.items()})
    return table.sort_values("row", ignore_index=True)
