"""Auditing data that the judging model was not trained on."""

import re
from pathlib import Path

import numpy as np
import torch

from steadfit.audit.checks import Checks
from steadfit.audit.findings import Audit, audit
from steadfit.data.cells import object_array, to_numbers
from steadfit.data.examples import Examples
from steadfit.data.labels import encode_labels, label_array, match_labels
from steadfit.data.tables import name_key, read_table
from steadfit.data.wording import listed
from steadfit.data.write import unescape
from steadfit.errors import InputError, warn
from steadfit.noise.model import fit_noise_model, has_skill
from steadfit.noise.shortlist import Shortlist

_PREDICT_COLUMNS = ("row", "id", "predicted", "confidence", "label", "index", "unnamed: 0")
_PREFIX = re.compile(r"^(p|prob|proba|probability)[_ ]", re.IGNORECASE)


def audit_outside(examples: Examples, classes: np.ndarray, shortlist: Shortlist) -> Audit:
    model = fit_noise_model(shortlist)
    found = audit(examples, classes, shortlist, model.posterior(shortlist), has_skill(shortlist, model), Checks())
    found.table["given"] = found.table["given"].where(shortlist.labels.numpy() >= 0, examples.labels)
    return found


def known_labels(examples: Examples, classes: np.ndarray) -> np.ndarray:
    """By number, with -1 for those that the model cannot judge."""
    assert examples.labels is not None
    labels, unseen = match_labels(examples.labels, classes)
    labels[labels >= len(classes)] = -1
    if (labels < 0).all():
        raise InputError(f"No label in {examples.source} is one of the model's ({listed(classes)}); check --label.")
    if unseen:
        warn(f"Training never saw {listed(unseen)}; rows with such a label get a suggestion, but are not judged.")
    return labels


def shortlist_from_file(path: Path, examples: Examples) -> tuple[np.ndarray, Shortlist]:
    """The classes, followed by any that only the file names, and the file's probabilities."""
    assert examples.labels is not None
    classes, labels = encode_labels(examples.labels)
    if path.suffix.lower() == ".npy":
        probabilities, rows = _read_array(path, classes), None
    else:
        classes, probabilities, rows = _read_columns(path, classes)
    if rows is not None and np.array_equal(np.sort(rows), examples.rows):
        probabilities = probabilities[rows.argsort()]
    elif len(probabilities) == len(examples) + len(examples.skipped):
        probabilities = probabilities[examples.rows]
    else:
        raise InputError(f"{path} has {len(probabilities):,} rows and the data {len(examples):,}; give one for each.")
    is_valid = (probabilities >= 0).all(1) & np.isclose(probabilities.sum(1), 1, atol=0.05)
    if not is_valid.all():
        raise InputError(
            f"Row {examples.rows[is_valid.argmin()]} of {path} does not hold probabilities that add up to 1; "
            "give a column for every class, and apply softmax to logits."
        )
    logits = torch.tensor(probabilities, dtype=torch.float32).add(1e-4 / len(classes)).log()
    return classes, Shortlist.of(logits, torch.tensor(labels))


def _read_array(path: Path, classes: np.ndarray) -> np.ndarray:
    try:
        array = np.load(path, allow_pickle=False).astype(np.float64)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{path} cannot be read as an array of numbers ({error}); save it again.") from error
    if array.shape[1:] != (len(classes),):
        raise InputError(f"{path} has shape {array.shape}; give a column for each of {listed(classes)}, in that order.")
    return array


def _read_columns(path: Path, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    frame = read_table(path).frame
    rows = to_numbers(frame["row"])[0] if "row" in frame else None
    headers = object_array(map(unescape, frame.columns))
    for names in (headers, object_array(_PREFIX.sub("", header) for header in headers)):
        positions = match_labels(names, classes)[0]
        is_other = np.array([name_key(header) in _PREDICT_COLUMNS for header in headers]) & (positions >= len(classes))
        positions, new = match_labels(names[~is_other], classes)
        if set(range(len(classes))) <= set(positions) and len(set(positions)) == len(positions):
            columns = frame.columns[~is_other][positions.argsort()]
            classes = label_array(object_array([*classes.tolist(), *new])) if new else classes
            return classes, np.column_stack([to_numbers(frame[name])[0] for name in columns]), rows
    raise InputError(f"{path} needs a column named after each class ({listed(classes)}), but has {listed(headers)}.")
