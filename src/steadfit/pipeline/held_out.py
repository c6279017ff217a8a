"""Auditing data that the judging model was not trained on."""

from pathlib import Path

import numpy as np
import torch

from steadfit.audit.finding import Evidence
from steadfit.audit.summary import Audit, audit
from steadfit.data.annotations import Annotations
from steadfit.data.examples import Examples
from steadfit.data.labels import encode_labels, match_labels
from steadfit.data.scores import Scores
from steadfit.errors import InputError, warn
from steadfit.io.probabilities import read_probabilities
from steadfit.label_model.model import LabelModel
from steadfit.pipeline.predictor import Predictor
from steadfit.ranks import Ranks
from steadfit.wording import listed


def audit_by_model(examples: Examples, predictor: Predictor, ranks: Ranks) -> Audit:
    labels = _known_labels(examples, predictor.classes)
    return _audit(examples, predictor.classes, labels, predictor.log_probabilities(examples, labels, ranks))


def audit_by_file(examples: Examples, path: Path, encoding: str | None = None) -> tuple[np.ndarray, Audit]:
    """With the classes, followed by any that only the file of probabilities names."""
    assert examples.labels is not None
    classes, labels = encode_labels(examples.labels)
    classes, chunks = read_probabilities(path, examples, classes, encoding)
    parts, start = [], 0
    for chunk in chunks:
        logits = torch.tensor(chunk).add(1e-4 / len(classes)).log()
        parts.append(Scores.top(logits, torch.tensor(labels[start : (start := start + len(chunk))])[:, None]))
    candidates, logits = torch.cat([part.classes for part in parts]), torch.cat([part.logits for part in parts])
    return classes, _audit(examples, classes, labels, Scores(candidates, logits, len(classes)))


def _audit(examples: Examples, classes: np.ndarray, labels: np.ndarray, scores: Scores) -> Audit:
    annotations = Annotations.single(labels, len(classes))
    inference = LabelModel(calibrated=True).infer(scores, annotations)
    found = audit(Evidence(examples, classes, annotations, inference))
    found.table["given"] = found.table["given"].where(labels >= 0, examples.labels)
    return found


def _known_labels(examples: Examples, classes: np.ndarray) -> np.ndarray:
    """By number, with -1 for those that the model cannot judge."""
    assert examples.labels is not None
    labels, unseen = match_labels(examples.labels, classes)
    labels[labels >= len(classes)] = -1
    if (labels < 0).all():
        raise InputError(f"No label in {examples.source} is one of the model's ({listed(classes)}); check --label.")
    if unseen:
        warn(f"Training never saw {listed(unseen)}; rows with such a label get a suggestion, but are not judged.")
    return labels
