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
    """Early-learning regularisation (Liu et al., 2020), which keeps each prediction close to the row's earlier ones.

    A row's loss is -log p_y + λ·log(1 - ⟨t, p⟩). Here p holds the predicted probabilities, y is the given label, and t
    is a moving average of the row's predictions, which is in `state_dict()`. Negative losses are normal. In eval mode
    the loss is cross-entropy on the given labels, and no state changes.

    Parameters
    ----------
    labels
        The given class of every training row, as numbers from 0.
    num_classes
        The number of classes.
    target_momentum
        The share of t that is kept at each visit.
    regulariser_weight
        The weight λ of the second term.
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
        """Returns the batch's mean loss. `index` has the rows' positions in `labels`."""
        logits, index, labels = self.visit(logits, index)
        loss = F.cross_entropy(logits, labels)
        if not self.training:
            return loss
        self.targets[index] = targets = updated_targets(self.targets[index], logits, self.target_momentum)
        return loss + self.regulariser_weight * early_learning_term(logits, targets).mean()
