"""The next rows of the queue as a file, for checking in a spreadsheet."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from steadfit.data.cells import name_key
from steadfit.data.examples import Column
from steadfit.errors import InputError
from steadfit.files import replacing
from steadfit.io.answers import read_answers
from steadfit.io.table_files import unused_name
from steadfit.io.write import write_table
from steadfit.report.pictures import picture_of
from steadfit.report.row_views import clipped, number_text
from steadfit.review.state import FULL, Review
from steadfit.run.storage import protect_run

MOST_COLUMNS = 500
WIDEST_VECTOR = 32  # beyond this, the entries mean nothing to a person


def write_queue(review: Review, count: int, out: Path) -> pd.DataFrame:
    protect_run(out, review.run, review.examples.source)
    _refuse_to_lose_answers(review, out)
    positions, is_draw = review.upcoming(review.checks(), count)
    lines = review.table.iloc[positions]
    sheet = {"row": lines["row"], "label": [None] * len(lines), "key": review.keys[positions], "sampled": is_draw}
    shown = ["given", "suggested", "p_wrong"] if review.better_than_chance else ["given"]
    if (lines["id"] != lines["row"].astype(str)).any():
        shown.append("id")
    sheet |= {name: lines[name] for name in shown}
    taken = {name_key(name) for name in sheet}
    for column in review.examples.inputs[:MOST_COLUMNS]:
        for name, cells in _readable(review, column, positions, out).items():
            name = unused_name(name, lambda candidate: name_key(candidate) in taken)
            taken.add(name_key(name))
            sheet[name] = cells
    frame = pd.DataFrame(sheet)
    write_table(frame, out)
    return frame


def _readable(review: Review, column: Column, positions: np.ndarray, out: Path) -> dict[str, Any]:
    values = column.values[positions]
    if column.kind in ("text", "category"):
        return {column.name: [clipped(text, FULL.characters) for text in values]}
    if column.kind == "date":
        return {column.name: [number_text(days, "date") for days in values]}
    if column.kind in ("number", "image"):
        return {column.name: values}
    if column is review.viewer.picture:
        return {"image": [_save_picture(review, column, position, out) for position in positions]}
    if column.kind == "vectors" and isinstance(values, np.ndarray) and values.shape[1] <= WIDEST_VECTOR:
        return {f"{column.name}[{i}]": entries for i, entries in enumerate(values.T)}
    return {}


def _save_picture(review: Review, column: Column, position: int, out: Path) -> str:
    """An array's images have no files of their own to point to."""
    name, image = f"{out.stem}-images/{review.examples.rows[position]}.png", picture_of(column, position, FULL.side)
    assert image is not None
    with replacing(out.parent / name) as draft:
        image.save(draft)
    return name


def _refuse_to_lose_answers(review: Review, out: Path) -> None:
    try:
        filled = read_answers(out).dropna(subset="label")
    except InputError:  # there is no such file, or it is no queue
        return
    if not filled["row"].isin(review.file.answers()["row"]).all():
        raise InputError(
            f"{out} holds answers that {review.file.path} lacks; add them with refit --checked, or use another file."
        )
