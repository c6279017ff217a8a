"""Measuring a fit against labels from outside its training data: a test set, or earlier checks."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from steadfit.data.cells import cell_text
from steadfit.data.examples import Examples
from steadfit.data.weights import class_weights
from steadfit.errors import DataWarning
from steadfit.pipeline.evaluation import evaluate
from steadfit.pipeline.job import Job
from steadfit.pipeline.outcome import Fitted, TestFacts

FAR_WORSE, BY_CHANCE, MOST_CLASSES = 0.12, 0.01, 5  # a fall in a class's recall; for any class of all; that are named


def measured_on_test(job: Job, fitted: Fitted, test: Examples, leaks: np.ndarray) -> TestFacts:
    """`leaks` are from `find_leaks`."""
    figures = fair = evaluate(fitted.predictor, test, job.runtime.ranks, leaks)
    on_leaks = {name: figures[name] for name in ("leaked", "accuracy_without_leaks")}
    commonest = max(each["rows"] for each in figures["per_class"]) / figures["rows"]
    facts = TestFacts(figures["accuracy"], **on_leaks, commonest=commonest)
    if facts.accuracy_without_leaks is None:
        return facts
    if facts.leaked:
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # they were given above
            fair = evaluate(fitted.predictor, test.taken(np.flatnonzero(leaks < 0)), job.runtime.ranks)
    rows, recalls = np.array([(each["rows"], each["recall"]) for each in fair["per_class"][: len(job.classes)]]).T
    counts = np.stack([rows * recalls, rows]), _held_out_counts(job, fitted)
    worse = [cell_text(job.classes[each]) for each in far_worse_classes(*counts)]
    return replace(facts, **at_equal_shares(*counts), far_worse_classes=worse)


def at_equal_shares(test: np.ndarray, held_out: np.ndarray) -> dict[str, Any]:
    """Returns both accuracies at the test set's class shares, and the standard error of their difference.

    Each array is 2×K: for each class, the rows that were predicted as labelled, and all rows.
    """
    in_both = (test[1] > 0) & (held_out[1] > 0)
    if not in_both.any():
        return {}
    hits, rows = np.stack([test, held_out], 1)[:, :, in_both]
    shares = rows[0] / rows[0].sum()
    on_test, on_held_out = ((hits / rows) @ shares).tolist()
    error = float(np.sqrt(shares**2 @ _variances(hits, rows)))
    return {"comparable_accuracy": on_test, "held_out_accuracy": on_held_out, "standard_error": error}


def far_worse_classes(test: np.ndarray, held_out: np.ndarray) -> list[int]:
    """Returns those whose test rows are missed far more often, beyond chance, the worst first."""
    from scipy.special import ndtri

    in_both = np.flatnonzero((test[1] > 0) & (held_out[1] > 0))
    hits, rows = np.stack([test, held_out], 1)[:, :, in_both]
    falls = np.diff(hits / rows, axis=0)[0] + ndtri(BY_CHANCE / max(len(in_both), 1)) * np.sqrt(_variances(hits, rows))
    return [int(in_both[each]) for each in np.argsort(-falls)[:MOST_CLASSES] if falls[each] > FAR_WORSE]


def _variances(hits: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Returns that of the difference between each class's two recalls."""
    smoothed = (hits + 1) / (rows + 2)
    return (smoothed * (1 - smoothed) / rows).sum(0)


def _held_out_counts(job: Job, fitted: Fitted) -> np.ndarray:
    """Copies count as one row, and class weights apply as they do to the test rows."""
    assert fitted.beliefs
    rows = np.arange(len(job.labels)) if fitted.held_out is None else fitted.held_out
    weights = job.given_targets.weights
    rows = rows[(job.labels[rows] >= 0) & (weights[rows] > 0)]
    beliefs, labels, count = fitted.beliefs[rows].widened(), job.labels[rows], len(job.classes)
    totals = np.bincount(beliefs.classes.ravel(), (beliefs.posterior * weights[rows, None]).ravel(), count)
    chances = beliefs.predicted * class_weights(job.options.class_weight, job.classes, totals)[beliefs.classes]
    is_hit = beliefs.classes[np.arange(len(rows)), chances.argmax(1)] == labels
    once = 1 / np.broadcast_to(job.target.copies, job.labels.shape)[rows]
    return np.stack([np.bincount(labels, once * is_hit, count), np.bincount(labels, once, count)])
