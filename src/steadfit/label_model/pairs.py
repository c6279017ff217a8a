"""The hypothesis that each pair of classes is confused at a rate of its own."""

import math

import torch
from torch import Tensor

from steadfit.label_model.anchors import anchored_transition, most_confident
from steadfit.label_model.likelihood import Fit, Hypothesis, Rows
from steadfit.label_model.minimise import minimise

MOST_CLASSES_WITH_PAIRS = 300
PAIR_SPREAD = 1.5  # prior deviation of log T[i, j] from symmetric noise
MOST_DEPENDENCE, CONFIDENT_SHARE = 0.2, 0.25
MOST_HIDDEN = 7  # the noise rate, as a multiple of that among the most confident rows
SHARPNESS = 0.04


def fit_pairs(
    rows: Rows,
    start: Hypothesis,
    sharpness: float = 0.0,
    dependence: float = 0.0,
    rates: tuple[float, float] | None = None,
) -> tuple[Fit, float]:
    """With what its parameters cost in marginal likelihood, by Laplace's approximation.

    `sharpness` weighs a penalty on f's entropy, and `rates` bound the share of wrong labels.
    """
    classes, signals, free = rows.num_classes, rows.signals(start.floor), float(not rows.is_partial)
    # Each pair's data is thin; scaling its parameter evens out the curvature, and L-BFGS needs far fewer steps.
    scale = math.sqrt(classes)
    log_weights, bias, slopes = start.weights.log(), start.bias.clone(), start.slopes.clone()
    # From the confusions among the most confident rows, since "no noise" is a local optimum.
    predicted, confidence = _predictions(rows, start)
    anchored = anchored_transition(predicted, confidence, rows.labels, classes, 0.5).log()
    is_pair = 1 - torch.eye(classes)
    level = ((anchored - anchored.diagonal()[:, None]) * is_pair).sum() / is_pair.sum()
    log_odds = -level - math.log(classes - 1)  # of a label's being right
    pairs = (anchored - anchored.diagonal()[:, None] - level) * is_pair / scale

    def hypothesis() -> Hypothesis:
        transition = ((log_odds + math.log(classes - 1)) * torch.eye(classes) + scale * pairs).softmax(1) + 1e-12
        weights = log_weights.clamp(max=12).exp()
        return Hypothesis(start.floor, weights, free * bias, free * slopes, transition, dependence)

    def pair_penalty() -> Tensor:
        """Student's t with three degrees of freedom, since a few pairs often stand far above the rest."""
        return 2 * ((scale * pairs / PAIR_SPREAD).square() / 3).log1p().sum() + (log_odds / 6) ** 2 / 2

    def objective() -> Tensor:
        log_f = rows.log_prior(current := hypothesis(), signals)
        joint = log_f.exp() * rows.likelihood(current, log_f)
        chances = joint.sum(0) + 1e-30
        loss = (rows.penalty(current) + pair_penalty()) / len(rows) - chances.log().mean()
        if sharpness:
            loss = loss - sharpness * (log_f.exp() * log_f).sum(0).mean()
        if rates:
            rate = 1 - ((joint * rows.is_given).sum(0) / chances).mean()
            loss = loss + 100 * (rate - rate.clamp(*rates)) ** 2
        return loss

    minimise(objective, [log_weights, bias, slopes, log_odds, pairs])
    found = hypothesis()
    assert found.pairs is not None
    counts = len(rows) * rows.class_means((log_f := rows.log_prior(found, signals)).exp())[:, None] * found.pairs
    occam = (PAIR_SPREAD**2 * counts.fill_diagonal_(0)).log1p().sum() / 2
    return Fit.of(rows, found, log_f), float(pair_penalty() + occam)


def _predictions(rows: Rows, hypothesis: Hypothesis) -> tuple[Tensor, Tensor]:
    confidence, best = rows.log_prior(hypothesis).max(0)
    return rows.classes.gather(0, best[None])[0], confidence


def plateau(rows: Rows, fit: Fit) -> tuple[float, float]:
    """The share of each class's most confident rows that carry another label, and its standard error."""
    predicted, confidence = _predictions(rows, fit.hypothesis)
    anchors = most_confident(predicted, confidence, CONFIDENT_SHARE)
    share = float((predicted != rows.labels)[anchors].float().mean())
    return share, math.sqrt((share * (1 - share) + 1 / len(anchors)) / len(anchors))


def on_hard_rows(rows: Rows, fit: Fit) -> Fit | None:
    """The same confusions as instance-dependent noise, of which only a part shows as a plateau.

    The likelihood barely tells that from right labels on hard rows. So there may be only as much as the evidence for it
    allows: that the most confident rows are mislabelled, though less often than T says all rows are.
    """
    share, error = plateau(rows, fit)
    shortfall = fit.rate - share - 2 * error
    most = min(fit.rate + 2 * shortfall, MOST_HIDDEN * share)
    if most <= 1.05 * fit.rate:
        return None
    return fit_pairs(rows, fit.hypothesis, SHARPNESS, min(MOST_DEPENDENCE, shortfall / fit.rate), (fit.rate, most))[0]
