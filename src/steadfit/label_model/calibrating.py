"""From the models' scores to the probability of each true class, given the inputs alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from steadfit.data.scores import Scores
from steadfit.label_model import priors
from steadfit.label_model.beliefs import Beliefs, chunks, moved_to, normalised
from steadfit.label_model.likelihood import Calibrator, Confusions, Rows
from steadfit.models.calibration import Calibration

FIT_ROWS = 20_000


@dataclass(frozen=True)
class Scored:
    """Every row's scores and label, and a calibrator on a sample of the rows that count."""

    scores: Scores
    labels: np.ndarray
    sample: np.ndarray
    calibrator: Calibrator

    @classmethod
    def of(cls, scores: Scores, labels: np.ndarray, weights: np.ndarray, are_probabilities: bool = False) -> Self:
        scores, sample = scores.in_class_order(), np.random.default_rng(0).permutation(np.flatnonzero(weights))
        sample = sample[:FIT_ROWS]
        rows = Rows.of(scores[torch.tensor(sample)], labels[sample], weights[sample])
        return cls(scores, labels, sample, Calibrator.of(rows, are_probabilities))

    def under(self, confusions: Confusions) -> np.ndarray:
        """Returns the N×k probabilities that best explain the labels, if those have these confusions."""
        calibrator = self.calibrator
        parameters = calibrator.fit(confusions.floor, calibrator.rows.likelihood(confusions), calibrator.start)[0]
        return self._probabilities(parameters, confusions.floor)

    def fitted_to(self, beliefs: Beliefs, floor: np.ndarray, chance_of_none: float) -> tuple[Calibration, np.ndarray]:
        """Returns the calibration that best predicts the posterior, and what it gives the beliefs' candidates."""
        calibrator, rows = self.calibrator, self.calibrator.rows
        classes = self.scores.classes.numpy()
        targets = np.zeros(rows.classes.shape, np.float32)
        targets[: classes.shape[1]] = beliefs[self.sample].among(classes[self.sample]).posterior.T
        drawn = np.diff(targets.cumsum(0) > np.random.default_rng(0).random(len(self.sample)), axis=0, prepend=False)
        parameters, _ = calibrator.fit(
            floor, lambda f: ((targets * np.log(f)).sum(0), targets, drawn), calibrator.start
        )

        hedge_rows, power = priors.HEDGE
        hedge = chance_of_none**power * hedge_rows / (hedge_rows + len(self.sample))
        mixture = [(1 - hedge, parameters, floor), (hedge, calibrator.start, 0 * floor)]
        predicted = normalised(np.sum([share * self._probabilities(*each) for share, *each in mixture], 0))
        return self._module(*zip(*mixture, strict=True)), moved_to(beliefs.classes, classes, predicted)

    def _module(
        self, shares: Sequence[float], parameters: Sequence[np.ndarray], floors: Sequence[np.ndarray]
    ) -> Calibration:
        rows = self.calibrator.rows
        label_weights, label_bias, _ = rows.split(self.calibrator.label_parameters)
        weights, bias, slopes = zip(*map(rows.split, parameters), strict=True)
        found = {"label_weights": label_weights[:-1], "shares": shares, "weights": weights, "floor": floors}
        found |= {"label_bias": label_bias, "bias": bias, "slopes": slopes} if rows.num_biases else {}
        calibration = Calibration(len(shares), len(rows.scores), rows.num_classes)
        for name, values in found.items():
            calibration.get_buffer(name).copy_(torch.tensor(np.array(values)))
        return calibration

    def _probabilities(self, parameters: np.ndarray, floor: np.ndarray) -> np.ndarray:
        parts = []
        for at in chunks(len(self.labels)):
            rows = Rows.of(self.scores[at], self.labels[at], np.ones(1))
            rows = rows.with_label_probabilities(self.calibrator.label_parameters)
            parts.append(rows.probabilities(parameters, rows.signals(floor))[: self.scores.classes.shape[1]].T)
        return normalised(np.concatenate(parts))
