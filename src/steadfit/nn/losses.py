"""Losses without state. `logits` are B×K, `labels` hold B classes, p = softmax(logits) and y is the given label."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

LOG_ZERO = math.log(1e-4)  # what the reverse cross-entropy takes for log 0


def at(values: Tensor, labels: Tensor) -> Tensor:
    """Each row's entry for its label."""
    return values.gather(1, labels[:, None])[:, 0]


def _log_p(logits: Tensor) -> Tensor:
    return logits.log_softmax(1, dtype=torch.promote_types(logits.dtype, torch.float32))


def gce_loss(logits: Tensor, labels: Tensor, *, exponent: float = 0.7) -> Tensor:
    """Generalised cross-entropy (Zhang and Sabuncu, 2018): (1 - p_y^γ)/γ for each row.

    The `exponent` γ leads from cross-entropy at 0 to the mean absolute error at 1.
    """
    log_p_given = at(_log_p(logits), labels)
    return -torch.expm1(exponent * log_p_given) / exponent if exponent else -log_p_given


def sl_loss(
    logits: Tensor, labels: Tensor, *, ce_weight: float = 0.1, reverse_weight: float = 1.0, log_zero: float = LOG_ZERO
) -> Tensor:
    """Symmetric cross-entropy (Wang et al., 2019): -α·log p_y - β·A·(1 - p_y) for each row.

    α is `ce_weight`, β is `reverse_weight`, and A is `log_zero`, the negative number that stands for log 0.
    """
    log_p_given = at(_log_p(logits), labels)
    return -ce_weight * log_p_given + reverse_weight * log_zero * torch.expm1(log_p_given)


def apl_loss(
    logits: Tensor,
    labels: Tensor,
    *,
    active_weight: float = 1.0,
    passive_weight: float = 1.0,
    log_zero: float = LOG_ZERO,
) -> Tensor:
    """The active-passive loss NCE+RCE (Ma et al., 2020): α·log p_y / Σ_k log p_k - β·A·(1 - p_y) for each row.

    α is `active_weight`, β is `passive_weight`, and A is `log_zero`, the negative number that stands for log 0.
    """
    log_p = _log_p(logits)
    log_p_given = at(log_p, labels)
    return active_weight * log_p_given / log_p.sum(1) + passive_weight * log_zero * torch.expm1(log_p_given)


def dmi_loss(logits: Tensor, labels: Tensor, *, ridge: float = 1e-8) -> Tensor:
    """Determinant-based mutual information (Xu et al., 2019): -log|det M|, one value for the whole batch.

    M = onehot(y)ᵀ·p / B is the joint distribution of labels and predictions. It is evaluated as -½·log det(M·Mᵀ) over
    the labels that occur, so a batch may lack a class. That matrix's diagonal is raised by the share `ridge`, which
    bounds the gradient where M is nearly singular. The loss cannot tell a permutation of the classes from the truth, so
    start from a network trained with cross-entropy.
    """
    rows, classes = logits.shape
    if classes <= rows:
        members = F.one_hot(labels, classes).T
    else:  # a label's first row stands for it, which keeps the determinant B×B
        same = labels[:, None] == labels
        members = same & ~same.tril(-1).any(1, keepdim=True)
    device = logits.device
    if device.type == "mps":  # which has no float64
        members, logits = members.cpu(), logits.cpu()
    joint = members.double() @ logits.double().softmax(1) / rows
    gram = joint @ joint.T
    padding = torch.where(members.bool().any(1), ridge * gram.diagonal(), 1.0)
    return -torch.linalg.slogdet(gram + padding.diag()).logabsdet.float().to(device) / 2


def peer_loss(logits: Tensor, labels: Tensor, *, peer_weight: float = 1.0, floor: float = 1e-5) -> Tensor:
    """Peer loss (Liu and Guo, 2020): -log(p_y + ε) + α·log(p'_y' + ε) for each row.

    p' and y' come from two rows of the batch, drawn independently with torch's global generator. α is `peer_weight`,
    and ε is `floor`, without which the loss has no lower bound.
    """
    log_p = _log_p(logits)
    if floor:
        log_p = torch.logaddexp(log_p, log_p.new_full((), math.log(floor)))
    peers, peer_labels = (torch.randperm(len(labels), device=labels.device) for _ in range(2))
    return peer_weight * at(log_p[peers], labels[peer_labels]) - at(log_p, labels)


def forward_loss(logits: Tensor, labels: Tensor, transition: Tensor) -> Tensor:
    """Forward correction (Patrini et al., 2017): -log (p·T)_y for each row, where T[i, j] = P(given j | true i)."""
    log_p = _log_p(logits)
    to_given = transition.to(log_p).T[labels].clamp(min=torch.finfo(log_p.dtype).tiny)
    return -(log_p + to_given.log()).logsumexp(1)
