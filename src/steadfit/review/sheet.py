"""The next rows of the queue as a file, for checking in a spreadsheet."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from steadfit.data.cells import name_key
from steadfit.data.examples import Column
from steadfit.errors import InputError
from steadfit.files import replacing
from steadfit.io.delimited import Dialect
from steadfit.io.table_files import unused_name
from steadfit.io.write import write_table
from steadfit.report.pictures import picture_of
from steadfit.report.row_views import clipped, number_text
from steadfit.review.screen import FULL
from steadfit.review.state import Review
from steadfit.run.outputs import protect, protect_sheet, remember_queue

MOST_COLUMNS = 500
NOTE = "steadfit_note"
HOLD_SECONDS = 14 * 86_400  # for which a named reviewer's rows are kept from the others
WIDEST_VECTOR = 32  # beyond this, the entries mean nothing to a person


def write_queue(review: Review, count: int, random: int, out: Path, encoding: str | None = None) -> pd.DataFrame:
    """The first `random` rows are drawn at random. `encoding` is that of the sheet that it replaces."""
    _protect(review, out, encoding)
    review.caught_up()
    holder = f"the sheet of {review.reviewer}"
    with review.answers.locked():
        drawn = review.next_rows(count, random, review.held(but=holder))
        sheet = _sheet(review, drawn, out)
        if review.reviewer:
            review.hold(holder, drawn.index.to_numpy(), HOLD_SECONDS)
    return _written(review, sheet, out)


def write_conflicts(review: Review, out: Path, encoding: str | None = None) -> pd.DataFrame:
    """A sheet whose answers settle their rows."""
    _protect(review, out, encoding)
    review.caught_up()
    conflicts = review.answers.conflicts()
    conflicts = conflicts.set_axis(review.loop.identities.positions(conflicts["row"])).drop(index=-1, errors="ignore")
    said = {"settles": conflicts["settles"], NOTE: conflicts["answers"]}
    return _written(review, _sheet(review, pd.Series(False, conflicts.index), out, said), out)


def _protect(review: Review, out: Path, encoding: str | None) -> None:
    protect(out, review.run, review.loop.examples.source, is_queue=True)
    protect_sheet(out, review.run, encoding)


def _sheet(review: Review, drawn: pd.Series, out: Path, said: dict[str, pd.Series] | None = None) -> pd.DataFrame:
    loop, positions = review.loop, drawn.index.to_numpy(np.int64)
    state = loop.without(review.learning.snapshot.state, positions)
    lines, keys = state.audit.table.iloc[positions].set_axis(positions), loop.identities.keys[positions]
    sheet = {"row": lines["row"], "label": [None] * len(lines), "key": keys, "sampled": drawn}
    if review.reviewer:
        sheet["reviewer"] = [review.reviewer] * len(lines)
    shown = ["given", "suggested", "p_wrong"] if state.can_suggest else ["given"]
    if (lines["id"] != lines["row"].astype(str)).any():
        shown.append("id")
    sheet |= {name: lines[name] for name in shown}
    if any(notes := [" ".join(loop.findings_on(position)) for position in positions]):
        sheet[NOTE] = notes
    sheet |= said or {}
    taken = {name_key(name) for name in (*sheet, "reviewer", "settles", "from_copy")}
    for column in loop.examples.inputs[:MOST_COLUMNS]:
        for name, cells in _readable(review, column, positions, out).items():
            name = unused_name(name, lambda candidate: name_key(candidate) in taken)
            taken.add(name_key(name))
            sheet[name] = cells
    return pd.DataFrame(sheet)


def _written(review: Review, frame: pd.DataFrame, out: Path) -> pd.DataFrame:
    # Without a byte-order mark, Excel garbles all but ASCII, and saves the file in an encoding of its own.
    is_ascii = "".join([*review.names, *frame.columns, *map(str, frame.to_numpy(object).flat)]).isascii()
    write_table(
        frame, out, dialect=Dialect("," if out.suffix.lower() == ".csv" else "\t", byte_order_mark=not is_ascii)
    )
    remember_queue(review.run, frame)
    return frame


def _readable(review: Review, column: Column, positions: np.ndarray, out: Path) -> dict[str, Any]:
    values = column.values[positions]
    if column.kind in ("text", "category"):
        return {column.name: [clipped(text, FULL.characters) for text in values]}
    if column.kind == "date":
        return {column.name: [number_text(days, "date") for days in values]}
    if column.kind == "number" or (column.kind == "image" and not isinstance(column.values[0], bytes)):
        return {column.name: values}
    if column is review.viewer.picture:
        return {"image": [_save_picture(review, column, position, out) for position in positions]}
    if column.kind == "vectors" and isinstance(values, np.ndarray) and values.shape[1] <= WIDEST_VECTOR:
        return {f"{column.name}[{i}]": entries for i, entries in enumerate(values.T)}
    return {}


def _save_picture(review: Review, column: Column, position: int, out: Path) -> str:
    """Images in an array or in a table's cells have no files of their own to point to."""
    name, image = (
        f"{out.stem}-images/{review.loop.examples.rows[position]}.png",
        picture_of(column, position, FULL.side),
    )
    assert image is not None
    if (out.parent / name).exists() and not _is_own_picture(out.parent / name, image):
        raise InputError(f"{out.parent / name} is a file that steadfit did not write; give the queue another name.")
    mark = PngInfo()
    mark.add_text("Software", "steadfit")
    with replacing(out.parent / name) as draft:
        image.save(draft, pnginfo=mark)
    return name


def _is_own_picture(path: Path, replacement: Image.Image) -> bool:
    try:
        with Image.open(path) as old:
            return old.info.get("Software") == "steadfit" or old.tobytes() == replacement.tobytes()
    except OSError:
        return False
