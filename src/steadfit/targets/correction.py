"""From what checks have taught to a model, without training: a ridge regression beside the fitted one."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax

from steadfit.data.annotations import Checks
from steadfit.features.embedding import Embedding
from steadfit.label_model.beliefs import Beliefs, normalised
from steadfit.label_model.optimise import softmax_regression
from steadfit.models.calibration import Model
from steadfit.models.corrected import FLOOR, Corrected
from steadfit.sources.checks import CheckedPosterior, CheckedRows

PENALTY = 0.5
LEAST_GAIN = 0.08  # of the expected errors or log loss; for less, the fitted model stays as it is
MOST_WEIGHING, MOST_CLASSES_WITH_BIAS = 3000, 32
FOLDS = 5


@dataclass(frozen=True)
class Correction:
    """The logits are trust·log p + components·weights + bias."""

    trust: float
    weights: np.ndarray
    bias: np.ndarray
    logits: np.ndarray | None  # of the classes of the rows that it was made on, each left out of the regression
    link: dict[str, Any] = field(default_factory=dict)  # as Corrected takes it

    def applied(self, model: Model, embedding: Embedding, hidden: bool, favour: np.ndarray | float) -> Corrected:
        """`favour` is added to the logits."""
        return Corrected(model, *embedding.network(self.weights, self.bias + favour), self.trust, hidden, **self.link)


def correction_for(
    checked: CheckedPosterior, rows: np.ndarray, embedding: Embedding, weights: np.ndarray
) -> Correction | None:
    """`checked` and `weights` are of `rows`, which begin with the embedding's sample. None if nothing needs mending."""
    if not checked.is_surprising:
        return None
    beliefs, count = checked.beliefs, len(embedding.sample)
    classes, weights = beliefs.num_classes, weights[:count, None]
    targets = beliefs[:count].dense(np.where(weights > 0, checked.posterior[:count], beliefs.predicted[:count]))
    slopes, shares, fitted = embedding.regressed(rows, targets, PENALTY)

    biases = classes * (classes <= MOST_CLASSES_WITH_BIAS)
    signals = np.stack([np.log(beliefs.predicted + FLOOR), np.take_along_axis(fitted, beliefs.classes, 1)], 2)
    some = slice(0, count, -(-count // MOST_WEIGHING))
    known = np.concatenate([signals[some], beliefs.classes[some, :, None] == np.arange(biases)], 2)
    wanted = checked.posterior[some] * weights[some] / max(weights.mean(), 1e-12)
    found = softmax_regression(known, wanted, np.r_[1, np.zeros(1 + biases)], np.r_[1, 10, np.ones(biases)])[0]
    bias = found[2:] if biases else np.zeros(classes)
    logits = signals @ found[:2] + bias[beliefs.classes]
    enough = (1 - LEAST_GAIN) * _losses(signals[some, :, 0], wanted)
    if _losses(logits[some], wanted)[0] < enough[0]:
        return Correction(float(found[0]), found[1] * slopes, found[1] * shares + bias, logits)
    # A temperature mends the confidence, and risks no prediction.
    trust = float(softmax_regression(known[:, :, :1], wanted, np.ones(1), np.ones(1))[0][0])
    logits = trust * signals[:, :, 0]
    is_better = trust > 0 and _losses(logits[some], wanted)[1] < enough[1]
    return Correction(trust, 0 * slopes, np.zeros(classes), logits) if is_better else None


def _losses(logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The expected errors and log loss."""
    errors = targets.sum() - np.take_along_axis(targets, logits.argmax(1)[:, None], 1).sum()
    return np.array([errors, -(targets * log_softmax(logits, 1)).sum()])


def with_own_prior(beliefs: Beliefs, embedding: Embedding, given: np.ndarray, was_checked: np.ndarray) -> Beliefs:
    """For a RUN that stored a posterior alone: a regression on that stands in for what the inputs said."""
    sample = embedding.sample
    slopes, shares, left_out = embedding.regressed(sample, beliefs[sample].dense(beliefs.posterior[sample]), PENALTY)
    fitted = embedding.components @ slopes + shares
    fitted[sample] = left_out
    signals = np.take_along_axis(fitted, beliefs.classes, 1)[:, :, None]
    scale = softmax_regression(signals[sample], beliefs.posterior[sample], np.zeros(1), np.array([10.0]))[0]
    prior = normalised(softmax(signals @ scale, 1))
    # The stored posterior of a checked row is its answer, from which nothing could be learned.
    guess = normalised(prior * (0.1 + (beliefs.classes == given[:, None])))
    return replace(
        beliefs, prior=prior, predicted=prior, posterior=np.where(was_checked[:, None], guess, beliefs.posterior)
    )


def held_out_hits(
    checked: CheckedPosterior, checks: Checks, embedding: Embedding | None, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Whether the model is right on each randomly drawn row: without any checks, and with all but a fifth of the draws.

    That fifth holds the row, whose answer would otherwise come back to it by way of its neighbours.
    """
    assert checked.kernel
    given, checks = checked.kernel.given, checks[checks.labels < checked.beliefs.num_classes].asked
    drawn = np.flatnonzero(checks.sampled & (given[checks.positions] >= 0))
    unchecked = checked.beliefs[checks.positions[drawn]]
    before = unchecked.classes[np.arange(len(drawn)), unchecked.prior.argmax(1)] == checks.labels[drawn]
    after = before.copy()
    if embedding is None or not checked.is_surprising:
        return before, after
    rows = np.r_[embedding.sample, np.setdiff1d(checks.positions, embedding.sample)]
    checks = replace(checks, positions=np.argsort(rows)[np.searchsorted(np.sort(rows), checks.positions)])
    # A model that was refitted has seen the answers, so the one without checks stands in for it.
    rivals = tuple(each.among(rows) for each in checked.beliefs.rivals)
    beliefs = replace(checked.beliefs[rows], predicted=checked.beliefs.prior[rows], rivals=rivals)
    directions = embedding.directions[rows]
    for fold in range(min(FOLDS, len(drawn))):
        held, others = checks[drawn[fold::FOLDS]], checks[np.delete(np.arange(len(checks)), drawn[fold::FOLDS])]
        taught = CheckedRows(given[rows], others, directions).posterior(beliefs)
        if correction := correction_for(taught, rows, embedding, weights[rows]):
            assert correction.logits is not None
            best = correction.logits[held.positions].argmax(1)
            after[fold::FOLDS] = beliefs.classes[held.positions, best] == held.labels
    return before, after
