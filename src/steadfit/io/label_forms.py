"""Labels that stand for something else: numbers for Hugging Face's class names, and markers for "no label"."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from steadfit.data.cells import cell_text, object_array
from steadfit.data.examples import Examples, Schema
from steadfit.data.labels import spelling_key, without_labels
from steadfit.errors import warn
from steadfit.wording import listed


def resolve_labels(
    examples: Examples, trained: Schema | None, names: Sequence[str] = (), unlabelled: Sequence[str] = ()
) -> Examples:
    """`names` are those that the data itself gives to the labels 0, 1, 2, and so on."""
    votes, markers = examples.votes, list(dict.fromkeys([*(trained.unlabelled if trained else ()), *unlabelled]))
    labels = examples.labels if votes is None else votes.labels
    if labels is not None:
        if trained and not trained.has_named_labels:
            names = ()
        elif trained and not names and not any(name.isdigit() for name in trained.label_names):
            names = trained.label_names
        labels = named(labels, names)
        if markers:
            labels, given = without_labels(labels, markers), labels
            if labels is given and unlabelled:
                warn(f"No label is {listed(unlabelled)}, so --unlabelled changes nothing.")
    if trained:
        is_named, names = trained.has_named_labels, trained.label_names
    else:
        is_named = bool(names) or (labels is not None and not all(map(_is_whole, pd.factorize(labels)[1])))
    schema = replace(examples.schema, unlabelled=markers, has_named_labels=is_named, label_names=list(names))
    if votes is not None and labels is not None:
        votes = replace(votes, labels=labels).ordered()
        labels = votes.majority(examples.rows)
    return replace(examples, labels=labels, schema=schema, votes=votes)


def named(labels: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Labels that are all positions among the `names`, or -1 for none, as those names."""
    if not names:
        return labels
    codes, distinct = pd.factorize(labels)
    name_of = {"-1": None} | {str(position): name for position, name in enumerate(names)}
    keys = [spelling_key(label) for label in distinct]
    return object_array([*map(name_of.get, keys), None])[codes] if name_of.keys() >= set(keys) else labels


def _is_whole(label: object) -> bool:
    return cell_text(label).strip().lstrip("-").isdigit()
