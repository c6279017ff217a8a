"""Whether a slice's values are mistaken more often than the others, or only run higher or lower."""

from collections.abc import Callable

import numpy as np

from steadfit.label_model.residuals import ZERO, Mixture
from steadfit.targets.numbers.issues import KIND_NAMES
from steadfit.targets.values import Oddness

ROUNDS = 25


def oddness(
    mixture: Mixture,
    bent: np.ndarray,
    is_judged: np.ndarray,
    plain: Callable[[np.ndarray], np.ndarray],
    rows: np.ndarray,
    is_source: bool,
) -> Oddness:
    """The values of a category may simply scatter more than others, so there only slips and zeros count as mistakes."""
    own, usual = rows[is_judged[rows]], mixture.rates
    wrong = np.zeros((len(rows), 1), np.float32)
    if len(own) < 3:
        return Oddness(0.0, 0.0, wrong, "")
    ratios, rates, free = (
        mixture.chances[own] / usual,
        0.8 * usual + 0.2 / len(usual),
        len(usual) if is_source else ZERO + 1,
    )
    for _ in range(ROUNDS):
        rates[free:] = usual[free:] * rates[0] / usual[0]
        chances = ratios * (rates := rates / rates.sum())
        rates = (chances := chances / (totals := chances.sum(1, keepdims=True))).mean(0)
    has_more = 1 - rates[0] > 1.5 * (1 - usual[0])
    mistakes = (np.log(totals).sum() - np.log1p(len(own) * rates[1:free]).sum() / 2 - 3) * has_more

    # A real difference moves the right values, and is of the size of their scatter.
    deviations = ((bent - mixture.centres) / mixture.spreads).clip(-4, 4)
    weights = mixture.chances[:, 0] * is_judged + 1e-9
    mean, count = np.average(deviations, weights=weights), weights[own].sum()
    variance = np.average((deviations - mean) ** 2, weights=weights) + 1e-9
    lead = np.average(deviations[own], weights=weights[own]) - mean
    difference = (count * lead**2 / variance - np.log1p(count)) / 2 * is_source
    if mistakes > difference:
        wrong[is_judged[rows], 0] = 1 - chances[:, 0]
        odd = f"{1 - rates[0]:.0%} of its values look wrong; most often they are {KIND_NAMES[rates[1:].argmax() + 1]}."
        return Oddness(float(mistakes), float(difference), wrong, odd)
    gap = np.median(plain(bent[own]) - plain(mixture.centres[own]))
    odd = f"Its values are typically {abs(gap):,.3g} {'above' if gap > 0 else 'below'} those expected of similar rows."
    return Oddness(float(mistakes), float(difference), wrong + 0.9, odd)
