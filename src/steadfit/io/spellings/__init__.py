"""How the labels of each kind of target are written: in data, in answers and in a corrected copy."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from steadfit.data.examples import Columns, Schema
from steadfit.errors import InputError
from steadfit.io.spellings.numbers import NumberSpelling
from steadfit.io.spellings.spelling import Read, Spelling
from steadfit.io.spellings.tags import TagSpelling

SPELLINGS: dict[str, type[Spelling]] = {each.target: each for each in (Spelling, TagSpelling, NumberSpelling)}

__all__ = ["SPELLINGS", "Read", "Spelling", "spelling_for", "spelling_of"]


def spelling_of(schema: Schema, classes: np.ndarray | None = None) -> Spelling:
    """Returns that of the training data. Answers need the fit's `classes`."""
    classes = np.zeros(0, object) if classes is None else classes
    form = schema.label_form, tuple(schema.tag_columns), schema.has_named_labels
    return SPELLINGS[schema.target](schema.empty, *form, classes)


def spelling_for(columns: Columns, trained: Schema | None, detect: Callable[[], str] = lambda: "class") -> Spelling:
    """Returns that of the training data or, for a new fit, what the user has asked for or the labels show."""
    if columns.empty not in (None, "no-tags", "no-label"):
        raise InputError(f"--empty must be no-tags or no-label, not {columns.empty!r}.")
    if columns.target not in (None, *SPELLINGS):
        raise InputError(f"--target must be class, tags or number, not {columns.target!r}.")
    if trained:
        return replace(spelling_of(trained), empty=columns.empty or trained.empty)
    return SPELLINGS[columns.target or detect()](columns.empty, columns.label_form)
