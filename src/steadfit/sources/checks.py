"""Checked rows, and what they show of the others that the given labels cannot (after Hendrycks et al., 2018).

They first decide on the rivals. Then three accounts of them are weighed by their evidence, so that checks which reveal
nothing change nothing:

1. The posterior without checks is right.
2. It trusts the labels too much or too little, perhaps between certain classes.
3. The mistakes follow the inputs, and the answers at similar rows say more than the labels do.

The third can only point to classes that it has met, as a checked row's label or answer. Any other class, such as one
that came with a later batch, keeps the mean probability of the first two.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.special import softmax

from steadfit.data.annotations import Checks
from steadfit.label_model import priors
from steadfit.label_model.beliefs import Beliefs, normalised
from steadfit.label_model.gaussian_process import Kernel, expected_answers
from steadfit.label_model.inference import Source
from steadfit.label_model.optimise import softmax_regression
from steadfit.sources.rivals import with_rivals_weighed

MOST_CHECKS = 2000  # that teach; any others are still certain
MOST_CLASSES_WITH_PAIRS = 16


@dataclass(frozen=True)
class CheckedPosterior:
    beliefs: Beliefs  # without the checks, but with their classes among the candidates, and the rivals weighed
    posterior: np.ndarray
    kernel: Kernel | None  # of classes
    surprise: float = 0.0  # the belief in a rival, or in the second or third account
    systematic: float = 0.0  # in the third
    questions: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # the positions to ask about first

    @property
    def is_surprising(self) -> bool:
        """Whether the answers show more than the labels did."""
        return self.surprise > priors.CREDIBLE

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, beliefs=self.beliefs[rows], posterior=self.posterior[rows])


@dataclass(frozen=True)
class CheckedRows(Source):
    labels: np.ndarray  # the given ones
    checks: Checks
    directions: np.ndarray | None = None  # of the rows' features, in which an answer carries over to similar rows

    def log_likelihood(self, beliefs: Beliefs) -> np.ndarray:
        """The answers must be among the candidates."""
        with np.errstate(divide="ignore"):  # an answer rules the other classes out
            return np.log(self.posterior(beliefs).posterior) - beliefs.log_posterior

    def observed_by(self, beliefs: Beliefs) -> Beliefs:
        checked = self.posterior(beliefs)
        return replace(checked.beliefs, posterior=checked.posterior)

    def posterior(self, beliefs: Beliefs) -> CheckedPosterior:
        unchecked = beliefs.including(self.checks.positions, self.checks.labels, self.labels)
        weighed, questions = with_rivals_weighed(unchecked, self.checks)
        names = max((each.chance for each in weighed.rivals if each.kind == "names"), default=0.0)
        found = self._by_accounts(weighed, names * (names > 0.5))
        surprise = max([found.surprise, *(each.chance for each in weighed.rivals)])
        beliefs = replace(unchecked, rivals=weighed.rivals)
        return CheckedPosterior(
            beliefs, found.posterior, found.kernel, surprise, max(found.systematic, names), questions
        )

    def _by_accounts(self, beliefs: Beliefs, names: float) -> CheckedPosterior:
        """`names` is the chance that the class names are right.

        If so, mistakes are known to follow the inputs: no account is unlikely, and the third builds on the names.
        """
        given, checks, classes = self.labels, self.checks, beliefs.num_classes
        kernel = Kernel(beliefs, given, self.directions)
        if not len(checks):
            return CheckedPosterior(beliefs, beliefs.posterior, kernel)
        at, labels = checks.asked.positions[-MOST_CHECKS:], checks.asked.labels[-MOST_CHECKS:]
        answers = (beliefs.classes[at] == labels[:, None]).astype(float)
        expected, kernel = expected_answers(kernel, at, labels)
        believed = np.log((1 - priors.SLIPS) * beliefs.posterior + priors.SLIPS / classes)
        signals = np.stack([believed, np.log(beliefs.prior + 0.01), beliefs.classes == given[:, None], expected], 2)

        # Each pair of a label and a class has a weight of its own, under a standard normal prior.
        pairs, usual = (given[:, None] + 1) * classes + beliefs.classes, priors.ACCOUNT_WEIGHTS["recalibrated"]
        count = (classes + 1) * classes * (classes <= MOST_CLASSES_WITH_PAIRS)
        known = np.concatenate([signals[at, :, :3], pairs[at, :, None] == np.arange(count)], 2)
        weights, second = softmax_regression(known, answers, *np.c_[usual, np.tile([[0], [1]], count)])
        change = signals[:, :, :3] @ (weights[:3] - usual[0]).astype("f") + (weights[3:][pairs] if count else 0)
        recalibrated = softmax(believed + change, 1)
        means, spreads = priors.ACCOUNT_WEIGHTS["systematic"]
        weights, third = softmax_regression(signals[at], answers, means + names * np.eye(4)[0], spreads)
        is_met = np.isin(np.arange(classes), np.r_[labels, given[at]])[beliefs.classes]
        systematic = _among(is_met, signals @ weights.astype("f"), (beliefs.posterior + recalibrated) / 2)

        shares = softmax(
            (1 - names) * priors.ACCOUNT_LOG_ODDS + np.array([(believed[at] * answers).sum(), second, third])
        )
        shares[1:] *= min(len(at) / priors.FEWEST_CHECKS, 1) ** 2
        shares[0] = 1 - shares[1:].sum()
        posterior = normalised(shares[0] * beliefs.posterior + shares[1] * recalibrated + shares[2] * systematic)
        posterior[checks.positions] = beliefs.classes[checks.positions] == checks.labels[:, None]
        return CheckedPosterior(beliefs, posterior, kernel, float(1 - shares[0]), float(shares[2]))


def _among(is_met: np.ndarray, logits: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    """Returns `otherwise`, with the probability of the classes that are met shared out among them by the logits."""
    return np.where(is_met, softmax(logits - 1e4 * ~is_met, 1) * (otherwise * is_met).sum(1, keepdims=True), otherwise)
