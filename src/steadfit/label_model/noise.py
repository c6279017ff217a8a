"""What out-of-fold scores reveal of the noise in one label a row."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from steadfit.label_model import priors
from steadfit.label_model.anchors import most_confident
from steadfit.label_model.hypotheses import CLEAN, Hypothesis, weighed
from steadfit.label_model.likelihood import Calibrator, Confusions, Rows


@dataclass(frozen=True)
class Noise:
    """The posterior mean over the hypotheses."""

    confusions: Confusions
    rate: float = 0.0
    rate_range: tuple[float, float] = (0.0, 0.0)
    chance_of_none: float = 1.0
    guessing: float = 0.0  # the chance that a label is only a guess from the inputs
    better_than_chance: bool = True  # whether the scores say anything about the labels

    @classmethod
    def inferred(cls, calibrator: Calibrator, is_clean: bool, inputs_fix_class: bool) -> Self:
        rows = calibrator.rows
        none = Confusions(np.zeros(rows.num_classes))
        if not _is_better_than_chance(rows):
            return cls(none, rate_range=(0.0, 1.0), better_than_chance=False)
        if is_clean:
            return cls(none)
        hypotheses, shares = weighed(calibrator, has_surprises=rows.num_classes == 2 and not inputs_fix_class)
        low, high = _range(hypotheses, shares, rows.weights.sum())
        if inputs_fix_class:  # any label that the models disagree with may be a mistake
            high = max(high, rows.mean(rows.predictions[0].numpy() != rows.labels))
        chance_of_none = shares @ [each.kind in CLEAN for each in hypotheses]
        shares = shares * (priors.UNLIKELY_NOISE_KEPT if chance_of_none > 0.5 else 1)
        mean = Confusions.mean_of([each.confusions for each in hypotheses], shares)
        guessing = shares @ list(_guessing(rows, hypotheses, inputs_fix_class))
        return cls(mean, shares @ [each.rate for each in hypotheses], (low, high), chance_of_none, guessing)


def _range(hypotheses: list[Hypothesis], shares: np.ndarray, rows: float) -> tuple[float, float]:
    rates, tail = np.array([each.rate for each in hypotheses]), (1 - priors.CREDIBLE) / 2
    errors = np.sqrt(rows * rates * (1 - rates) + 1) / rows + priors.MARGIN  # at least one row's worth
    low = np.quantile(rates - errors, tail, weights=shares, method="inverted_cdf")
    # However unlikely noise is, the range says how much of it the labels leave room for.
    noisy = shares * [each.kind not in CLEAN for each in hypotheses] + 1e-300
    high = np.quantile(rates + errors, 1 - tail, weights=noisy, method="inverted_cdf")
    return max(float(low), 0.0), min(float(high), 1.0)


def chance_of_guessing(mistakes: float, doubt: float, case: str) -> float:
    """`mistakes` is the share of the rows that betray it, and `doubt` how often a guess is wrong."""
    hidden, most = priors.GUESSING[case]
    return float(np.clip(hidden * mistakes / max(doubt, 1e-6), 0, most))


def _guessing(rows: Rows, hypotheses: list[Hypothesis], inputs_fix_class: bool) -> Iterator[float]:
    easy = most_confident(*rows.predictions, priors.EASY).numpy()
    classes = rows.predictions[0].numpy()[easy]
    wrong = (classes != rows.labels[easy]).sum()
    at_most = (wrong + np.sqrt(wrong + 1)) / len(easy)
    for each in hypotheses:
        if each.kind == "pairs":  # easy rows that are mislabelled less often than it says
            trace = 1 - float(each.confusions.at(classes, classes).mean()) - at_most
        else:  # two classes have no pairs that could show how people err, so the kind of input decides
            trace = each.rate * (inputs_fix_class and rows.num_classes == 2)
        yield chance_of_guessing(trace, each.doubt, "easy rows")


def _is_better_than_chance(rows: Rows) -> bool:
    """Whether the models agree with the labels more often than they would with shuffled ones."""
    # Only its likeliest class is surely a row's candidate for another reason than being its label.
    said = rows.label_probabilities if rows.num_biases else rows.classes == rows.predictions[0].numpy()
    total, classes = rows.weights.sum(), rows.classes % (rows.num_classes + 1)
    shares = np.bincount(rows.labels, rows.weights, rows.num_classes + 1)[classes] / total
    centred = said - np.bincount(classes.ravel(), (said * rows.weights).ravel())[classes] / total
    expected = (centred * shares).sum(0)
    variance = rows.mean((centred**2 * shares).sum(0) - expected**2)
    lead = rows.mean((centred * rows.is_label).sum(0) - expected)
    return bool(lead > priors.SIGNIFICANT * np.sqrt(max(variance, 1e-12) / total))
