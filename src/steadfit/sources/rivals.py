"""How checks decide between the posterior and its rival accounts, and which checks would decide soonest."""

from dataclasses import replace
from itertools import zip_longest

import numpy as np
from scipy.special import expit, logsumexp, softmax

from steadfit.data.annotations import Checks
from steadfit.label_model import priors
from steadfit.label_model.beliefs import Beliefs, moved_to, normalised
from steadfit.label_model.rivals import Rival

SHARES = np.array([0.5, 1.0])  # of a rival in the posterior, if it is right
DOUBT_POWER = 0
LEAST_DISPUTE = 0.1  # the probability that two accounts must place differently for an answer to be worth asking
SMALLEST_SOURCE = 0.02  # the share of the rows from which a source is tried, though nothing speaks against it


def with_rivals_weighed(beliefs: Beliefs, checks: Checks) -> tuple[Beliefs, np.ndarray]:
    """Returns the beliefs with every rival taken in that is likelier than not, and the positions to ask about first."""
    answers = np.full(len(beliefs), -1)
    answers[checks.asked.positions] = checks.asked.labels
    is_closed = np.isin(np.arange(len(beliefs)), np.r_[checks.positions, checks.dropped])
    posterior, rivals, questions = beliefs.posterior.copy(), [], []
    for rival in beliefs.rivals:
        rows, own = rival.rows, beliefs[rival.rows]
        account = moved_to(own.classes, rival.classes, rival.probabilities) if len(rival.classes) else own.prior
        is_answered = answers[rows] >= 0
        chance, share = _weighed(rival, own[is_answered], account[is_answered], answers[rows][is_answered])
        if chance > 0.5:
            posterior[rows] = normalised(posterior[rows] + chance * share * (account - posterior[rows]))
        dispute = np.abs(account - own.posterior).sum(1) / 2
        is_due = chance >= priors.DISMISSED and (rival.kind != "source" or len(rows) >= SMALLEST_SOURCE * len(beliefs))
        asked = rows[_to_ask(rival, own, dispute, is_answered, is_closed[rows])] if is_due else rows[:0]
        questions.append(asked.tolist())
        rivals.append(replace(rival, chance=chance, is_open=bool(len(asked))))
    in_turns = dict.fromkeys(each for turn in zip_longest(*questions) for each in turn if each is not None)
    return replace(beliefs, posterior=posterior, rivals=tuple(rivals)), np.array(list(in_turns), np.int64)


def _weighed(rival: Rival, checked: Beliefs, account: np.ndarray, answers: np.ndarray) -> tuple[float, float]:
    """Returns the chance that the rival is right, and if so its share.

    Labels may be worse than believed everywhere. That must not count for a rival, so half-trusted labels compete too.
    """

    def evidence(probabilities: np.ndarray) -> float:
        chances = (probabilities * (checked.classes == answers[:, None])).sum(1)
        return float(np.log((1 - priors.SLIPS) * chances + priors.SLIPS / checked.num_classes).sum())

    usual = [evidence(checked.posterior), evidence((checked.posterior + checked.prior) / 2)]
    mixed = [evidence(checked.posterior + share * (account - checked.posterior)) for share in SHARES]
    lead = logsumexp(mixed, b=1 / len(mixed)) - logsumexp(usual, b=[1 - priors.HALF_TRUSTED, priors.HALF_TRUSTED])
    return float(expit(priors.RIVALS[rival.kind][0] + lead)), float(softmax(mixed) @ SHARES)


def _to_ask(
    rival: Rival, own: Beliefs, dispute: np.ndarray, is_answered: np.ndarray, is_closed: np.ndarray
) -> np.ndarray:
    """Returns as many open rows as it still takes: a sample of the most disputed, in an order that never changes."""
    worth = dispute * (dispute >= LEAST_DISPUTE) if rival.kind in ("names", "question") else np.ones(len(dispute))
    missing = priors.RIVALS[rival.kind][1] - worth[is_answered].sum()
    second, first = np.partition((own.posterior + own.prior) / 2, -2, axis=1)[:, -2:].T
    doubt = (1 - first + second) ** DOUBT_POWER if rival.kind == "names" else 1
    order = np.argsort(-(dispute**4) * doubt / np.random.default_rng(0).exponential(size=len(dispute)), kind="stable")
    order = order[~is_closed[order] & (worth[order] > 0)]
    return order[worth[order].cumsum() - worth[order] < missing]
