"""Weighing hypotheses about the noise, from none at all to as much as the labels allow.

Right labels on classes that overlap can look just like wrong labels on classes that separate. So many transition
matrices are tried, each with its own calibration, and each counts as much as Bayes' rule says.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.special import softmax, xlogy

from steadfit.label_model import priors
from steadfit.label_model.anchors import anchored_transition
from steadfit.label_model.likelihood import Calibrator, Confusions, Rows

EDGES = np.linspace(0, 1, 33) ** 1.5  # of the steps in which the share of redrawn labels is tried
NEGLIGIBLE, TOLERANCE = 12.0, 0.03  # nats: below the best hypothesis; of each one's fit
MOST_CLASSES_WITH_PAIRS = 300
CLEAN = ("none", "surprises")  # the kinds under which no label is wrong


@dataclass(frozen=True)
class Hypothesis:
    kind: str
    confusions: Confusions
    parameters: np.ndarray  # of its calibration
    rate: float  # the share of wrong labels
    explained: float  # the share of the true classes' entropy that the inputs explain
    doubt: float  # how often a guess from the inputs would be wrong
    log_likelihood: float
    log_prior: float = 0.0  # of its kind and its share of redrawn labels


def weighed(calibrator: Calibrator, has_surprises: bool) -> tuple[list[Hypothesis], np.ndarray]:
    """Returns the hypotheses, with that of no noise first, and their posterior probabilities."""
    rows = calibrator.rows
    clean = _fitted(calibrator, "none", Confusions(np.zeros(rows.num_classes)), calibrator.start)
    share = priors.KINDS["none"][0] + priors.KINDS["surprises"][0] * (not has_surprises)
    hypotheses = [replace(clean, log_prior=np.log(share))]
    for kind, (confusions_at, cost) in _kinds(rows).items():
        for step, hypothesis in enumerate(_along(calibrator, kind, confusions_at, clean)):
            hypotheses.append(replace(hypothesis, log_prior=_log_prior(kind, step) - cost))
            if kind == "even" and has_surprises:
                log_prior, log_likelihood = _log_prior("surprises", step), hypothesis.log_likelihood
                hypotheses.append(replace(clean, kind="surprises", log_likelihood=log_likelihood, log_prior=log_prior))
    explained = np.clip([each.explained for each in hypotheses], 0.005, 0.995)
    powers = np.array([priors.EXPLAINED_POWERS["pairs" if each.kind == "pairs" else "others"] for each in hypotheses])
    plausibility = powers * np.log(explained) - priors.GAP_POWER * _gap(rows) * np.log(1 - explained)
    return hypotheses, softmax(plausibility + [each.log_likelihood + each.log_prior for each in hypotheses])


def _gap(rows: Rows) -> float:
    """Returns how empty the space between a middling class and the others surely is: from 0, as usual, to 1."""
    (near, usual), predicted = priors.NEAR_THE_BORDER, rows.predictions[0].numpy()
    second, first = np.partition(rows.log_label_probabilities, -2, axis=0)[-2:]
    counts = np.bincount(predicted, rows.weights, rows.num_classes) + 1e-9
    means = np.bincount(predicted, rows.weights * (first - second), rows.num_classes) / counts
    between = np.bincount(predicted, rows.weights * (first - second < near * means[predicted]), rows.num_classes)
    at_most = np.quantile((between + np.sqrt(between + 1)) / counts, 0.5, method="higher")
    return max(1 - float(at_most) / usual, 0)


def _log_prior(kind: str, step: int) -> float:
    share, b = priors.KINDS[kind]
    return float(np.log(share * ((1 - EDGES[step]) ** b - (1 - EDGES[step + 1]) ** b)))


def _kinds(rows: Rows) -> dict[str, tuple[Callable[[float], Confusions], float]]:
    """Returns for each kind its confusions at any share of redrawn labels, and what its fitted rates cost in nats."""
    count = rows.num_classes
    shares = np.bincount(rows.labels, rows.weights, count) / rows.weights.sum()
    # A default class shows as a high floor under its probability.
    floors = np.quantile(rows.label_probabilities, 0.1, axis=1) if rows.num_biases else shares
    first, second = (np.arange(count) == default for default in np.argsort(-floors, kind="stable")[:2])
    directions = {"even": np.full(count, 1 / count), "proportional": shares, "default": first, "second default": second}
    kinds = {kind: (_redrawn(direction), 0.0) for kind, direction in directions.items()}
    if 2 < count <= MOST_CLASSES_WITH_PAIRS:
        transition = anchored_transition(*rows.predictions, torch.tensor(rows.labels), count, priors.ANCHORS)
        change = transition.double().numpy() - np.eye(count)
        counts = priors.ANCHORS * rows.weights.sum() * shares[:, None] * change.clip(0)
        change /= -change.diagonal().min()
        occam = np.log1p(counts).sum() / 2  # by Laplace's approximation
        cost = occam + priors.MISFIT * rows.weights.sum()
        kinds["pairs"] = lambda share: Confusions.of_matrix(np.eye(count) + share * change), cost
    return kinds


def _redrawn(direction: np.ndarray) -> Callable[[float], Confusions]:
    return lambda share: Confusions(share * direction)


def _along(
    calibrator: Calibrator, kind: str, confusions_at: Callable[[float], Confusions], clean: Hypothesis
) -> Iterator[Hypothesis]:
    """Yields ever more noise of one kind, until the labels rule it out."""
    hypothesis, best = clean, clean.log_likelihood
    for share in ((EDGES[1:] + EDGES[:-1]) / 2)[:-2]:
        yield (hypothesis := _fitted(calibrator, kind, confusions_at(share), hypothesis.parameters))
        best = max(best, hypothesis.log_likelihood)
        if hypothesis.log_likelihood < best - NEGLIGIBLE:
            return


def _fitted(calibrator: Calibrator, kind: str, confusions: Confusions, start: np.ndarray) -> Hypothesis:
    rows, likelihood = calibrator.rows, calibrator.rows.likelihood(confusions)
    parameters, f = calibrator.fit(confusions.floor, likelihood, start, TOLERANCE)
    log_likelihoods, posterior, _ = likelihood(f)
    counts = np.bincount(rows.classes.ravel() + 1, (f * rows.weights).ravel())[1:]
    entropy = -xlogy(shares := counts / counts.sum(), shares).sum()
    explained = 1 + rows.mean((f * (np.log(f) - rows.log_counts)).sum(0)) / max(entropy, 1e-9)
    rate = rows.mean((posterior * ~rows.is_label).sum(0))
    doubt, log_likelihood = 1 - rows.mean((f**2).sum(0)), rows.mean(log_likelihoods) * rows.weights.sum()
    return Hypothesis(kind, confusions, parameters, rate, explained, doubt, log_likelihood)
