"""What a person may answer where a row has one class: a class, a new one that they confirm, or `(drop)`."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from steadfit.data.cells import cell_text, object_array
from steadfit.data.checks import DROP, added_classes
from steadfit.data.labels import match_labels, spelling_key
from steadfit.errors import InputError
from steadfit.wording import listed

LIKENESS = 0.6  # of two spellings, as difflib measures it, for one to be taken for a slip of the other


class UnknownClassError(InputError):
    """An answer names no class. `similar` are those that it may have meant."""

    def __init__(self, message: str, similar: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.similar = list(similar)


def class_choices(classes: np.ndarray, earlier: pd.DataFrame) -> list[str]:
    """Returns the fit's classes, then those that the `earlier` answers have added."""
    return list(map(cell_text, [*classes.tolist(), *added_classes(classes, earlier)]))


def parsed(answers: pd.DataFrame, choices: list[str], new_classes: Iterable[Any], remedy: str) -> pd.DataFrame:
    """Returns the answers, each spelled as its class is. `remedy` says how to add the class that it names as {}."""
    added = match_labels(object_array(new_classes), object_array([*choices, DROP]))[1]
    known = object_array(dict.fromkeys([*choices, *(name.strip() for name in added), DROP]))
    numbers, unknown = match_labels(answers["label"].to_numpy(object), known)
    if (numbers < 0).any():
        raise InputError("An answer is empty; name a class.")
    if unknown:
        similar = similar_classes(unknown[0], known.tolist())
        guess = f" Is {listed(unknown[:1])} meant to be {listed(similar[:1])}?" if similar else ""
        raise UnknownClassError(
            f"The answers name {listed(unknown)}, but the classes are {listed(choices, 20)}.{guess} "
            f"Mend them, answer {DROP} for a row of no class, or {remedy.format(repr(unknown[0]))}.",
            similar,
        )
    return answers.assign(label=pd.Series(known[numbers], answers.index, object))


def refuse_slips(answers: pd.DataFrame, choices: list[str], remedy: str) -> None:
    """Where answers may add classes unasked, as in a refit, a name that is close to a class still needs confirming."""
    said = answers.dropna(subset="label")
    plainly_new = [name for name in added_classes(object_array(choices), said) if not similar_classes(name, choices)]
    parsed(said, choices, plainly_new, remedy)


def similar_classes(label: str, choices: list[str]) -> list[str]:
    by_key = {spelling_key(name): name for name in [*choices, DROP]}
    return [by_key[key] for key in get_close_matches(spelling_key(label), by_key, cutoff=LIKENESS)]
