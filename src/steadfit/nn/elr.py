"""Early-learning regularisation: Liu, Niles-Weed, Razavian and Fernandez-Granda, NeurIPS 2020."""

import torch
import torch.nn.functional as F
from torch import Tensor

from steadfit.nn.stateful import Labels, StatefulLoss


def _clamped(logits: Tensor) -> Tensor:
    return logits.softmax(1).clamp(1e-4, 1 - 1e-4)


def updated_targets(targets: Tensor, logits: Tensor, momentum: float) -> Tensor:
    """β·t + (1 - β)·p. Targets start at zero and are not rescaled: their growth is the warm-up."""
    p = _clamped(logits.detach())
    return torch.lerp(p / p.sum(1, keepdim=True), targets, momentum)


def early_learning_term(logits: Tensor, targets: Tensor) -> Tensor:
    """log(1 - ⟨t, p⟩) for each row, which falls as the prediction returns to its earlier ones."""
    return torch.log1p(-(targets * _clamped(logits)).sum(1))


class ELR(StatefulLoss):
    """The mean of -log p_y + λ·log(1 - ⟨t, p⟩), where t is a moving average of the row's predictions.

    Call it as `criterion(logits, index)`. `labels` holds the given class of every training row, and `index` says which
    rows the logits belong to. λ is `regulariser_weight`; negative losses are normal. The targets are in `state_dict()`.
    In eval mode it is cross-entropy on the given labels and no state changes.
    """

    targets: Tensor

    def __init__(
        self, labels: Labels, num_classes: int, *, target_momentum: float = 0.7, regulariser_weight: float = 3.0
    ) -> None:
        super().__init__(labels, num_classes)
        if not 0 <= target_momentum <= 1:
            raise ValueError(f"target_momentum must be from 0 to 1, not {target_momentum}.")
        self.target_momentum, self.regulariser_weight = target_momentum, regulariser_weight

    def fresh_state(self, labels: Tensor) -> dict[str, Tensor]:
        targets = torch.zeros(len(labels), self.num_classes, device=labels.device)
        return super().fresh_state(labels) | {"targets": targets}

    def forward(self, logits: Tensor, index: Tensor) -> Tensor:
        logits, index, labels = self.visit(logits, index)
        loss = F.cross_entropy(logits, labels)
        if not self.training:
            return loss
        self.targets[index] = targets = updated_targets(self.targets[index], logits, self.target_momentum)
        return loss + self.regulariser_weight * early_learning_term(logits, targets).mean()
