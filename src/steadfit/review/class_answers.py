"""What a person may answer: known classes or tags, new ones that they confirm, a number, or `(drop)`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import pandas as pd

from steadfit.data.cells import cell_text, is_missing, object_array
from steadfit.data.checks import DROP
from steadfit.data.labels import match_labels, spelling_key
from steadfit.errors import InputError
from steadfit.io.spellings import Spelling
from steadfit.wording import listed

LIKENESS = 0.6  # of two spellings, as difflib measures it, for one to be taken for a slip of the other


class UnknownClassError(InputError):
    """An answer names no class. `similar` are those that it may have meant."""

    def __init__(self, message: str, similar: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.similar = list(similar)


def class_choices(spelling: Spelling, earlier: pd.DataFrame) -> list[str]:
    """Returns the fit's classes, then those that the `earlier` answers have added."""
    return list(map(cell_text, [*spelling.classes.tolist(), *spelling.added(earlier)]))


def parsed(
    answers: pd.DataFrame, spelling: Spelling, choices: list[str], new_classes: Iterable[Any], remedy: str
) -> pd.DataFrame:
    """Returns the answers, each spelled as its classes are. `remedy` says how to add the class that it names as {}."""
    added = match_labels(object_array(new_classes), object_array([*choices, DROP]))[1]
    known = object_array(dict.fromkeys([*choices, *(name.strip() for name in added), DROP]))
    spelling, (one, several) = replace(spelling, classes=known[:-1]), spelling.noun
    if answers["label"].map(is_missing).any():
        raise InputError(f"An answer is empty; name a {one}.")
    answers = spelling.spelled(answers)
    if unknown := spelling.added(answers):
        similar = similar_classes(unknown[0], known.tolist())
        guess = f" Is {listed(unknown[:1])} meant to be {listed(similar[:1])}?" if similar else ""
        unfit = "of no class" if one == "class" else "to leave out"
        raise UnknownClassError(
            f"The answers name {listed(unknown)}, but the {several} are {listed(choices, 20)}.{guess} "
            f"Mend them, answer {DROP} for a row {unfit}, or {remedy.format(repr(unknown[0]))}.",
            similar,
        )
    return spelling.as_known(answers)


def refuse_slips(answers: pd.DataFrame, spelling: Spelling, choices: list[str], remedy: str) -> None:
    """Where answers may add classes unasked, as in a refit, a name that is close to a class still needs confirming."""
    spelling = replace(spelling, classes=object_array(choices))
    said = spelling.spelled(answers.dropna(subset="label"))
    plainly_new = [name for name in spelling.added(said) if not similar_classes(name, choices)]
    parsed(said, spelling, choices, plainly_new, remedy)


def similar_classes(label: str, choices: list[str]) -> list[str]:
    by_key = {spelling_key(name): name for name in [*choices, DROP]}
    return [by_key[key] for key in get_close_matches(spelling_key(label), by_key, cutoff=LIKENESS)]
