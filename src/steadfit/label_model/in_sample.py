"""Checks on a hypothesis that was fitted to a network's scores for its own training rows.

Those scores carry traces of the labels. The network has memorised some, and taking that out again can leave a row
leaning away from its label. A rate for each pair of classes reads that as confusions, on right labels too.
"""

import math
from dataclasses import dataclass

from scipy.special import expit, logit
from torch import Tensor

from steadfit.label_model.likelihood import Fit, Rows, calibrated
from steadfit.label_model.pairs import fit_pairs

FEWEST_HELD_OUT = 20
SWAPPED_SHARE = 0.06  # of the wrong labels, at which the trust in a matrix has fallen by e


@dataclass(frozen=True)
class InSample:
    rows: Rows
    is_held_out: Tensor

    def confirmed(self, chance: float, prior: float, fit: Fit, rival: Fit) -> float:
        """`chance`, or less if the held-out rows alone, from this prior, believe less in `fit` against its rival."""
        if chance < 0.01 or self.is_held_out.sum() < FEWEST_HELD_OUT:
            return chance
        return min(chance, float(expit(logit(prior) + self._foresight(fit) - self._foresight(rival))))

    def _foresight(self, fit: Fit) -> float:
        """The log-likelihood of the held-out labels, once the hypothesis is fitted to the others alone."""
        seen, unseen, start = self.rows[~self.is_held_out], self.rows[self.is_held_out], fit.hypothesis
        hypothesis = (calibrated(seen, start) if start.pairs is None else fit_pairs(seen, start)[0]).hypothesis
        return Fit.of(unseen, hypothesis, unseen.log_prior(hypothesis)).log_likelihood

    def trust_in(self, fit: Fit) -> float:
        """Where another label outnumbers a class's own, the matrix has swapped classes rather than found mistakes."""
        transition = fit.hypothesis.pairs
        assert transition is not None
        shares = self.rows.class_means(self.rows.log_prior(fit.hypothesis).exp())
        swapped = float(shares @ (transition.amax(1) - transition.diagonal())) / max(fit.rate, 1e-9)
        return math.exp(-((swapped / SWAPPED_SHARE) ** 2))
