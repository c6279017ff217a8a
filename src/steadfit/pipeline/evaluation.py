"""Measuring a classifier against a data set's labels."""

from typing import Any

from steadfit.data.examples import Examples
from steadfit.data.labels import match_labels
from steadfit.errors import InputError, warn
from steadfit.pipeline.predictor import Predictor
from steadfit.ranks import Ranks
from steadfit.wording import counted, listed


def evaluate(predictor: Predictor, examples: Examples, ranks: Ranks) -> dict[str, Any]:
    """A label that training never saw counts as wrong."""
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
    labels, predicted = labels[known], predictor.best_classes(examples, ranks)[0][known]
    figures = metrics.precision_recall_fscore_support(labels, predicted, labels=range(len(names)), zero_division=0)
    return {
        "rows": len(labels),
        "accuracy": metrics.accuracy_score(labels, predicted),
        "balanced_accuracy": float(figures[1][figures[3] > 0].mean()),
        "per_class": [
            {"class": name, "rows": int(rows), "precision": float(precision), "recall": float(recall), "f1": float(f1)}
            for name, precision, recall, f1, rows in zip(names, *figures, strict=True)
        ],
    }
