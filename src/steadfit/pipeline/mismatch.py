"""Telling how later data differs from what a model was trained on."""

import numpy as np

from steadfit.data.examples import Examples
from steadfit.errors import warn
from steadfit.features.blocks import Features
from steadfit.features.representations import Representation
from steadfit.features.tabular import TableFeatures
from steadfit.wording import counted, listed

MOST_COLUMNS_NAMED = 8
FEW_ROWS = 20  # can all be empty by chance


def warn_of_mismatch(examples: Examples, representation: Representation) -> None:
    """Give one warning for unseen categories, empty cells and cells that did not parse."""
    unseen: dict[str, np.ndarray] = {}
    had_gaps: set[str] = set()
    columns = examples.of_kind("number", "date", "category", "text")
    for block in representation.blocks if isinstance(representation, Features) else ():
        if isinstance(block.scaler, TableFeatures):
            unseen |= block.scaler.unseen(columns)
            had_gaps |= block.scaler.had_gaps()
    notes = []
    for column in columns:
        name, unread = column.name, examples.unread.get(column.name, [])
        if len(cells := unseen.get(name, ())):
            shown = listed(dict.fromkeys(cells), 3)
            notes.append(f"{name!r} has {counted(len(cells), 'cell')} with an unseen category ({shown})")
        if unread:
            shown = listed(dict.fromkeys(unread), 3)
            notes.append(f"{name!r} has {counted(len(unread), 'cell')} with no {column.kind} ({shown}), read as empty")
        is_empty = np.isnan(column.values) if column.kind in ("number", "date") else column.values == ""
        empty, may_have_gaps = int(is_empty.sum()) - len(unread), name in had_gaps or column.kind == "text"
        if empty == len(examples) and (name not in had_gaps or empty >= FEW_ROWS):
            notes.append(f"{name!r} is wholly empty ({counted(empty, 'cell')})")
        elif empty and not may_have_gaps:
            notes.append(f"{name!r} has {counted(empty, 'empty cell')}, and had none")
    if notes:
        more = f"; and {len(notes) - MOST_COLUMNS_NAMED:,} more" if len(notes) > MOST_COLUMNS_NAMED else ""
        warn(
            f"{examples.source or 'X'} differs from the training data, so some of its "
            f"{counted(len(examples), 'prediction')} rest on less: {'; '.join(notes[:MOST_COLUMNS_NAMED])}{more}."
        )
