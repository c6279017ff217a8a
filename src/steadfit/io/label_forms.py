"""Labels that stand for something else: numbers for class names, markers for "no label", and text for numbers."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from steadfit.data.cells import cell_text, object_array
from steadfit.data.examples import Examples, Schema
from steadfit.data.labels import label_array, spelling_key, without_labels
from steadfit.errors import InputError, warn
from steadfit.wording import listed

NO_MARKERS = ""  # as a value of --unlabelled, it says that every label is a class
_MARKER_WORDS = ("unlabelled", "unlabeled", "unsup", "no label")
_DOUBTFUL_NUMBERS = (99, 255, 999, 9999)  # which stand for "no label" as often as for "other"
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_FRACTION = re.compile(r"-?(0|[1-9][0-9]{0,8})\.(0|[0-9]{0,3}[1-9])")


def resolve_labels(
    examples: Examples, trained: Schema | None, names: Sequence[str] = (), unlabelled: Sequence[str] = ()
) -> Examples:
    """Replace class numbers by their `names` and markers by None, as in training, and record both in the schema."""
    markers = list(dict.fromkeys([*(trained.unlabelled if trained else ()), *unlabelled]))
    labels = examples.labels if examples.votes is None else examples.votes.labels
    if not examples.schema.has_classes:  # among tags and numbers, -1 and ? are labels like any other
        markers = [each for each in markers if each != NO_MARKERS]
        labels = without_labels(labels, markers) if markers and labels is not None else labels
        return _with_labels(replace(examples, schema=replace(examples.schema, unlabelled=markers)), labels)
    if labels is not None:
        if trained and not trained.has_named_labels:
            names = ()
        elif trained and not names and not any(name.isdigit() for name in trained.label_names):
            names = trained.label_names
        labels = named(labels, names)
        said = set(map(spelling_key, pd.factorize(labels)[1]))
        if (asked := set(map(spelling_key, unlabelled)) - {NO_MARKERS}) and not asked & said:
            warn(f"No label is {listed(unlabelled)}, so --unlabelled changes nothing.")
        if not trained and NO_MARKERS not in markers:
            markers += _customary_markers(said - asked)
        if said & set(map(spelling_key, markers)):
            labels = without_labels(labels, markers)
    if trained:
        is_named, names = trained.has_named_labels, trained.label_names
    else:
        is_named = bool(names) or (labels is not None and not all(map(_is_whole, pd.factorize(labels)[1])))
    schema = replace(examples.schema, unlabelled=markers, has_named_labels=is_named, label_names=list(names))
    return _with_labels(replace(examples, schema=schema), labels)


def _with_labels(examples: Examples, labels: np.ndarray | None) -> Examples:
    """Replace the labels or, if there are votes, the votes' labels."""
    if examples.votes is None or labels is None:
        return replace(examples, labels=labels)
    votes = replace(examples.votes, labels=labels, target=examples.schema.target).ordered()
    return replace(examples, labels=votes.majority(examples.rows), votes=votes)


def _customary_markers(said: set[str]) -> list[str]:
    """Return what can only mean "no label" beside these labels, including markers that only later data may have."""
    classes, markers = said - {"?", "-1", *_MARKER_WORDS}, list(_MARKER_WORDS)
    if all(any(map(str.isalnum, name)) for name in classes):  # among other punctuation, ? is a class
        markers.append("?")
    numbers = sorted(int(name) for name in said if _WHOLE_NUMBER.fullmatch(name))
    escape = "rename it or, on the command line, pass --unlabelled=''"
    if not numbers or numbers == [-1]:
        markers.append("-1")
    elif numbers[0] < 0 and _count_up(numbers[1:]) and numbers != [-1, 0, 1]:
        markers.append(str(numbers[0]))
    elif _count_up(numbers) and numbers != [0, 1]:
        markers.append("-1")
    elif numbers[-1] in _DOUBTFUL_NUMBERS and _count_up(numbers[:-1]) and 2 * len(numbers) < numbers[-1]:
        raise InputError(
            f'The label {numbers[-1]} stands apart from the others; if it means "no label", pass --unlabelled '
            f"{numbers[-1]} or, in Python, put None in its place, and if it is a class, {escape}."
        )
    if len(said - set(markers)) < 2:
        return []
    if found := [marker for marker in markers if marker in said]:
        warn(f'The label {listed(found)} is read as "no label"; if it is a class, {escape}.')
    return markers


def _count_up(numbers: list[int]) -> bool:
    """Whether these are the numbers of several classes: from 0 or 1 on, with few or none left out."""
    return len(numbers) > 1 and numbers[0] in (0, 1) and numbers[-1] <= 1.5 * len(numbers)


def with_numeric_labels(examples: Examples) -> Examples:
    """Turn a CSV file's labels into numbers, if all would be written back as they are. 007 would not."""
    labels = examples.labels if examples.votes is None else examples.votes.labels
    if labels is not None and examples.schema.has_classes:
        codes, distinct = pd.factorize(labels)
        for pattern, number in ((_WHOLE_NUMBER, int), (_FRACTION, float)):
            if len(distinct) and all(isinstance(label, str) and pattern.fullmatch(label) for label in distinct):
                return _with_labels(examples, label_array(object_array([*map(number, distinct), None])[codes]))
    return examples


def named(labels: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Replace labels by `names` if they are all positions among those, or -1 for no label."""
    if not names:
        return labels
    codes, distinct = pd.factorize(labels)
    name_of = {"-1": None} | {str(position): name for position, name in enumerate(names)}
    keys = [spelling_key(label) for label in distinct]
    return object_array([*map(name_of.get, keys), None])[codes] if name_of.keys() >= set(keys) else labels


def _is_whole(label: object) -> bool:
    return cell_text(label).strip().lstrip("-").isdigit()
