"""How checks decide between the posterior and its rival accounts, and which checks would decide soonest."""

from dataclasses import replace
from itertools import zip_longest

import numpy as np
from scipy.special import expit, logsumexp, softmax

from steadfit.data.annotations import Checks
from steadfit.label_model import priors
from steadfit.label_model.beliefs import Beliefs, moved_to, normalised
from steadfit.label_model.rivals import Rival

LEAST_DISPUTE = 0.1  # the probability that two accounts must place differently for an answer to be worth asking
MOST_AT_ONCE = 4.0  # answers, since the first may decide
SMALLEST_SOURCE = 0.02  # the share of the rows from which a source is tried, though nothing speaks against it


def with_rivals_weighed(beliefs: Beliefs, checks: Checks) -> tuple[Beliefs, np.ndarray]:
    """Returns the beliefs with every rival taken in that is likelier than not, and the positions to ask about first."""
    answers = np.full(len(beliefs), -1)
    answers[checks.asked.positions] = checks.asked.labels
    is_closed = np.isin(np.arange(len(beliefs)), np.r_[checks.positions, checks.dropped])
    posterior, rivals, questions = beliefs.posterior.copy(), [], []
    for rival in beliefs.rivals:
        rows, is_answered = rival.rows, answers[rival.rows] >= 0
        is_small = rival.kind == "source" and len(rows) < SMALLEST_SOURCE * len(beliefs)
        if is_small and not is_answered.any():  # there may be thousands, and nothing to weigh or to ask
            rivals.append(replace(rival, chance=0.0, is_open=False))
            continue
        so_far = replace(beliefs, posterior=posterior)
        own, elsewhere = so_far[rows], np.setdiff1d(checks.asked.positions, rows)
        accounts = _accounts(rival, own)
        usual = _distrust(so_far[elsewhere], answers[elsewhere])
        chance, shares = _weighed(rival, own[is_answered], accounts[:, is_answered], answers[rows][is_answered], usual)
        if chance > 0.5:
            posterior[rows] = normalised((1 - chance) * posterior[rows] + chance * np.tensordot(shares, accounts, 1))
        dispute = np.abs(accounts[0] - own.posterior).sum(1) / 2
        is_due = min(chance, 1 - chance) >= priors.DECIDED and not is_small
        asked = rows[_to_ask(rival, dispute, is_answered, is_closed[rows])] if is_due else rows[:0]
        questions.append(asked.tolist())
        rivals.append(replace(rival, chance=chance, is_open=bool(len(asked))))
    in_turns = dict.fromkeys(each for turn in zip_longest(*questions) for each in turn if each is not None)
    return replace(beliefs, posterior=posterior, rivals=tuple(rivals)), np.array(list(in_turns), np.int64)


def with_stand_ins(questions: np.ndarray, order: np.ndarray, beliefs: Beliefs) -> np.ndarray:
    """Returns the questions, with those on the class names replaced by the first disputed rows in `order`.

    Any disputed row tests the names. So those are taken that would be asked anyway, and useless names cost nothing.
    """
    for rival in beliefs.rivals:
        if rival.kind == "names" and rival.is_open:
            is_disputed = rival.likeliest != beliefs.classes[np.arange(len(beliefs)), beliefs.posterior.argmax(1)]
            stand_ins = order[is_disputed[order]][: is_disputed[questions].sum()]
            return np.r_[questions[~is_disputed[questions]], stand_ins]
    return questions


def _accounts(rival: Rival, own: Beliefs) -> np.ndarray:
    """Returns one or two tables of probabilities, of the candidates in `own`."""
    stored = [each for each in (rival.probabilities, rival.combined) if each.size]
    return np.stack([moved_to(own.classes, rival.classes, each) for each in stored] or [own.prior])


def _distrust(checked: Beliefs, answers: np.ndarray) -> np.ndarray:
    """Returns the chance of each degree of DISTRUST, by the checks outside a rival's rows."""
    return softmax(np.log(list(priors.DISTRUST.values())) + _evidence(_distrusted(checked), checked, answers))


def _distrusted(checked: Beliefs) -> np.ndarray:
    return np.stack([(1 - share) * checked.posterior + share * checked.prior for share in priors.DISTRUST])


def _evidence(accounts: np.ndarray, checked: Beliefs, answers: np.ndarray) -> np.ndarray:
    chances = (accounts * (checked.classes == answers[:, None])).sum(2, dtype=float)
    return np.log((1 - priors.SLIPS) * chances + priors.SLIPS / checked.num_classes).sum(1)


def _weighed(
    rival: Rival, checked: Beliefs, accounts: np.ndarray, answers: np.ndarray, distrust: np.ndarray
) -> tuple[float, np.ndarray]:
    """Returns the chance that the rival is right, and if so the share of each of its accounts."""
    ours, usual = (_evidence(each, checked, answers) for each in (accounts, _distrusted(checked)))
    lead = logsumexp(ours, b=1 / len(ours)) - logsumexp(usual, b=distrust)
    return float(expit(priors.RIVALS[rival.kind][0] + lead)), softmax(ours)


def _to_ask(rival: Rival, dispute: np.ndarray, is_answered: np.ndarray, is_closed: np.ndarray) -> np.ndarray:
    """Returns as many open rows as it still takes: a sample of the most disputed, in an order that never changes."""
    worth = dispute * (dispute >= LEAST_DISPUTE) if rival.kind in ("names", "question") else np.ones(len(dispute))
    missing = min(priors.RIVALS[rival.kind][1] - worth[is_answered].sum(), MOST_AT_ONCE)
    order = np.argsort(-(dispute**4) / np.random.default_rng(0).exponential(size=len(dispute)), kind="stable")
    order = order[~is_closed[order] & (worth[order] > 0)]
    return order[worth[order].cumsum() - worth[order] < missing]
