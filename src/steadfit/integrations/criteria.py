"""The methods that fit into another library's loop, since they change only the loss."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from steadfit.nn import ELR, SOP, GradientSwitching, apl_loss, gce_loss, sl_loss
from steadfit.nn.stateful import StatefulLoss


class Audited(StatefulLoss):
    """A loss without state, whose rows are recorded for the audit."""

    def __init__(self, loss: Callable[..., Tensor], labels: Tensor, num_classes: int, **settings: Any) -> None:
        super().__init__(labels, num_classes)
        self.loss = partial(loss, **settings)

    def forward(self, logits: Tensor, index: Tensor) -> Tensor:
        logits, _, labels = self.visit(logits, index)
        return self.loss(logits, labels).mean()


def _cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(logits, labels)


_WITH_EPOCHS: dict[str, Callable[..., StatefulLoss]] = {"gss-sb": GradientSwitching, "sop": SOP}
_WITHOUT_STATE: dict[str, Callable[..., Tensor]] = {
    "ce": _cross_entropy,
    "cdr": _cross_entropy,
    "gce": gce_loss,
    "sl": sl_loss,
    "apl": apl_loss,
}
METHODS = [*_WITH_EPOCHS, "elr", *_WITHOUT_STATE]


def new_criterion(method: str, rows: int, classes: int, epochs: int, settings: Mapping[str, Any]) -> StatefulLoss:
    """Every row starts in class 0, and gets its label from `relabel` when a batch brings it."""
    labels = torch.zeros(rows, dtype=torch.long)
    if method in _WITH_EPOCHS:
        return _WITH_EPOCHS[method](labels, classes, epochs, **settings)
    if method == "elr":
        return ELR(labels, classes, **settings)
    return Audited(_WITHOUT_STATE[method], labels, classes, **settings)


def loss_of(criterion: StatefulLoss, logits: Tensor, index: Tensor, epoch: int) -> Tensor:
    return criterion(logits, index, epoch) if isinstance(criterion, GradientSwitching) else criterion(logits, index)


def check_method(method: str, settings: Mapping[str, Any]) -> None:
    """Tries the loss on one row, so that a mistake shows before any training."""
    if method not in METHODS:
        raise ValueError(
            f"method must be one of {', '.join(METHODS)}, not {method!r}. "
            "The other methods need steadfit's own loop: pass your model to steadfit.Classifier."
        )
    try:
        loss_of(new_criterion(method, 1, 2, 1, settings).eval(), torch.zeros(1, 2), torch.zeros(1).long(), 0)
    except TypeError as error:
        raise ValueError(f"The settings {dict(settings)} do not suit {method}: {error}.") from None
