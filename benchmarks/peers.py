"""Plain training and cleanlab, on the inputs that steadfit chose."""

from typing import Any

import numpy as np
import torch
from cleanlab.classification import CleanLearning
from cleanlab.filter import find_label_issues
from common import Trial
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from steadfit.data.batches import Inputs
from steadfit.data.folds import assign_folds
from steadfit.data.labels import match_labels
from steadfit.pipeline.baseline import fit_plainly
from steadfit.pipeline.predictor import Predictor

NETWORK_FOLDS = 3


def matrix(inputs: Inputs) -> Any:
    return inputs.store if inputs.is_sparse else inputs.take(torch.arange(len(inputs))).numpy()


def tuned(family: str, x: Any, y: np.ndarray, seed: int) -> BaseEstimator:
    """The candidate with the least log-loss on a fifth of the given labels."""
    if family == "trees":
        candidates = [
            HistGradientBoostingClassifier(learning_rate=0.05, max_depth=depth, max_iter=rounds, random_state=seed)
            for depth in (2, 4, None)
            for rounds in (50, 150)
        ]
    else:
        candidates = [LogisticRegression(C=10 ** (power / 2), max_iter=300) for power in range(-7, 5)]
    x_fit, x_held, y_fit, y_held = train_test_split(x, y, test_size=0.2, random_state=seed, stratify=y)
    losses: list[float] = []
    for candidate in candidates:
        losses.append(log_loss(y_held, clone(candidate).fit(x_fit, y_fit).predict_proba(x_held)))
        if family == "linear" and losses[-1] > min(losses):
            break
    return candidates[int(np.argmin(losses))]


def on_features(trial: Trial, family: str) -> dict[str, dict[str, Any]]:
    job, seed = trial.job, trial.job.runtime.seed
    x, x_test = matrix(job.inputs), matrix(job.plan.representation.transform(trial.test, job.runtime.ranks))
    y_test = match_labels(trial.test.labels, job.classes)[0]
    model = tuned(family, x, job.labels, seed)
    cleaned = CleanLearning(clone(model), seed=seed, find_label_issues_kwargs={"n_jobs": 1}).fit(x, job.labels)
    issues = cleaned.get_label_issues()
    return {
        "plain": {"accuracy": model.fit(x, job.labels).score(x_test, y_test)},
        "cleanlab": {"accuracy": cleaned.score(x_test, y_test)}
        | trial.detection(issues.is_label_issue, 1 - issues.label_quality),
    }


def plain_network(trial: Trial) -> dict[str, Any]:
    return {"accuracy": trial.accuracy(_trained(trial, np.ones(len(trial.truth), bool)))}


def cleanlab_network(trial: Trial) -> dict[str, Any]:
    """What CleanLearning does, around the plainly trained network: cross-validate, drop the issues, train again."""
    job = trial.job
    folds = assign_folds(job.labels, job.groups, NETWORK_FOLDS, job.runtime.seed)
    probabilities = np.empty((len(folds), len(job.classes)))
    for fold in range(NETWORK_FOLDS):
        held = job.examples.taken(np.flatnonzero(folds == fold))
        probabilities[folds == fold] = _trained(trial, folds != fold).probabilities(held, job.runtime.ranks)
    is_issue = find_label_issues(job.labels, probabilities, n_jobs=1)
    quality = probabilities[np.arange(len(folds)), job.labels]
    return {"accuracy": trial.accuracy(_trained(trial, ~is_issue))} | trial.detection(is_issue, 1 - quality)


def _trained(trial: Trial, is_used: np.ndarray) -> Predictor:
    return fit_plainly(trial.relabelled(np.where(is_used, trial.job.labels, -1)))[0]
