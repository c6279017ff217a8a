"""Taking out of a network's scores for its training rows what it has memorised, as far as held-out rows reveal it."""

import math
from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import brentq
from torch import Tensor

from steadfit.data.scores import Scores
from steadfit.label_model.in_sample import FEWEST_HELD_OUT

FEWEST_DISPUTED = 8  # rows
MOST_SHIFT, SHIFT_SPREAD = 100, 0.5  # of a logit; the second is a prior deviation


def without_memorisation(scores: Scores, labels: np.ndarray, train_rows: np.ndarray, held_out: np.ndarray) -> Scores:
    """Lower the label's score on training rows, until the network favours it no more than on held-out rows."""
    if len(held_out) < FEWEST_HELD_OUT:
        return scores
    logits, is_label = scores.logits[:, :, 0].clone(), scores.classes == torch.tensor(labels)[:, None]
    for lowered in (_among_runners_up, _against_all):
        logits[train_rows] = lowered(logits[train_rows], is_label[train_rows], logits[held_out], is_label[held_out])
    return replace(scores, logits=logits[:, :, None])


def _among_runners_up(logits: Tensor, is_label: Tensor, unseen: Tensor, is_unseen_label: Tensor) -> Tensor:
    """Long before a wrong label wins, it rises above the other losers, and so looks like a class that overlaps.

    A row pulls on its own label by its gradient, 1 - p, so it is lowered in proportion to that.
    """
    usual, pull = _standing(unseen, is_unseen_label), (1 - logits.softmax(1)) * is_label

    def excess(shift: float) -> float:
        return float(_standing(logits - shift * pull, is_label).mean() - usual.mean())

    if len(usual) < FEWEST_DISPUTED or not excess(0) > 0 > excess(MOST_SHIFT):
        return logits
    shift = brentq(excess, 0, MOST_SHIFT, xtol=1e-3)
    # Among right labels few are disputed, and taking so rough an estimate as it stands would get some flagged.
    error = float(usual.std()) / math.sqrt(len(usual)) * shift / excess(0)
    return logits - shift / (1 + (error / SHIFT_SPREAD) ** 2) * pull


def _standing(logits: Tensor, is_label: Tensor) -> Tensor:
    """Of each label that the network disputes, its log-probability among the classes that are not predicted."""
    is_predicted = torch.zeros_like(is_label).scatter_(1, logits.argmax(1, keepdim=True), True)
    return logits.masked_fill(is_predicted, -math.inf).log_softmax(1)[is_label & ~is_predicted]


def _against_all(logits: Tensor, is_label: Tensor, unseen: Tensor, is_unseen_label: Tensor) -> Tensor:
    """This lowers right labels as much as wrong ones, so it stops two standard errors short."""
    margins, favour = _margins(logits, is_label), _margins(unseen, is_unseen_label).sigmoid()
    ceiling = float(favour.mean() + 2 * favour.std() / math.sqrt(len(favour)))

    def excess(shift: float) -> float:
        return float((margins - shift).sigmoid().mean()) - ceiling

    return logits - brentq(excess, 0, MOST_SHIFT) * is_label if excess(0) > 0 else logits


def _margins(logits: Tensor, is_label: Tensor) -> Tensor:
    return logits.where(is_label, 0).sum(1) - logits.masked_fill(is_label, -math.inf).logsumexp(1)
