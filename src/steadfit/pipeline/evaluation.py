"""Measuring a classifier against a data set's labels."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from steadfit.audit.sampled import wilson
from steadfit.data.examples import Examples
from steadfit.data.labels import match_labels
from steadfit.errors import InputError, warn
from steadfit.pipeline.outputs.outputs import per_slice
from steadfit.pipeline.predictor import Predictor
from steadfit.ranks import Ranks
from steadfit.wording import counted, listed

LEAST_CHANCE = 1e-15
BINS = 10


def evaluate(predictor: Predictor, examples: Examples, ranks: Ranks, leaks: np.ndarray | None = None) -> dict[str, Any]:
    """A label that training never saw counts as wrong. `leaks` are from `find_leaks`, if they were looked for."""
    from sklearn import metrics

    assert examples.labels is not None
    labels, unseen = match_labels(examples.labels, predictor.classes)
    known = labels >= 0
    if not known.any():
        raise InputError(f"{examples.source or 'The data'} has no labels to evaluate against; fill some in.")
    if unseen:
        count = int((labels >= len(predictor.classes)).sum())
        warn(f"Training never saw {listed(unseen)}; {counted(count, 'row')} with such a label counted as wrong.")
    if not known.all():
        warn(f"Left out {counted(int((~known).sum()), 'row')} without a label.")
    names = [*predictor.classes.tolist(), *unseen]
    labels, scores = (
        labels[known],
        predictor.log_probabilities(examples, labels.clip(-1, len(predictor.classes) - 1), ranks)[torch.tensor(known)],
    )
    chances, classes = scores.logits[:, :, 0].double().exp().numpy(), scores.classes.numpy()
    confidence, predicted = chances.max(1), classes[np.arange(len(labels)), chances.argmax(1)]
    figures = metrics.precision_recall_fscore_support(labels, predicted, labels=range(len(names)), zero_division=0)
    return {
        "rows": len(labels),
        "accuracy": metrics.accuracy_score(labels, predicted),
        "balanced_accuracy": float(figures[1][figures[3] > 0].mean()),
        **_without_leaks(predicted == labels, None if leaks is None else leaks[known] >= 0),
        **_ranking(labels, classes, chances, len(predictor.classes)),
        "log_loss": float(-np.log((chances * (classes == labels[:, None])).sum(1).clip(LEAST_CHANCE)).mean()),
        "calibration_error": _calibration_error(confidence, predicted == labels),
        "per_class": [
            {"class": name, "rows": int(rows), "precision": float(precision), "recall": float(recall), "f1": float(f1)}
            for name, precision, recall, f1, rows in zip(names, *figures, strict=True)
        ],
        "per_slice": _per_slice(examples, np.flatnonzero(known), predicted == labels),
    }


def _per_slice(examples: Examples, rows: np.ndarray, is_right: np.ndarray) -> list[dict[str, Any]]:
    """First those that are surely the worst."""
    examples = replace(examples, inputs=tuple(examples.of_kind("category", "date"))).taken(rows)
    lines = per_slice(examples, lambda own: dict(zip(("accuracy", "low", "high"), wilson(is_right[own]), strict=True)))
    return sorted(lines, key=lambda line: line["high"])


def _without_leaks(is_right: np.ndarray, is_leak: np.ndarray | None) -> dict[str, float | None]:
    if is_leak is None:
        return {"leaked": None, "accuracy_without_leaks": None}
    fair = is_right[~is_leak]
    return {"leaked": int(is_leak.sum()), "accuracy_without_leaks": float(fair.mean()) if len(fair) else None}


def leak_line(leaked: int, accuracy_without_leaks: float | None, measure: str = "accuracy") -> str:
    if accuracy_without_leaks is None:
        return f"Every test row repeats a training row, so this {measure} says nothing about new data."
    repeat = counted(leaked, "test row repeats a training row", "test rows repeat training rows")
    return f"{repeat}; on the others, the {measure} is {accuracy_without_leaks:.1%}."


def _ranking(labels: np.ndarray, classes: np.ndarray, chances: np.ndarray, count: int) -> dict[str, float | None]:
    """Of the second of two classes, as in scikit-learn; of more, the mean over each class against the rest."""
    from sklearn.metrics import average_precision_score, roc_auc_score

    figures = []
    for each in [1] if count == 2 else np.unique(labels[labels < count]):
        if 0 < (is_own := labels == each).sum() < len(labels):
            own_chances = (chances * (classes == each)).sum(1)
            figures.append((roc_auc_score(is_own, own_chances), average_precision_score(is_own, own_chances)))
    auc, average_precision = np.mean(figures, 0).tolist() if figures else (None, None)
    return {"auc": auc, "average_precision": average_precision}


def _calibration_error(confidence: np.ndarray, is_right: np.ndarray) -> float:
    """The expected calibration error: the mean gap between confidence and accuracy, within bins of confidence."""
    bins = (confidence * BINS).astype(int).clip(max=BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - is_right)).sum() / len(bins))
