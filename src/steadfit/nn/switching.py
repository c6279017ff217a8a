"""Gradient switching: Yu, Jiang, Shi, Feng, Wang, Song and Sun, CVPR 2023 (Algorithm 1 of the supplement).

Each row has a pool D of class directions, which starts at its given label. At every visit the row is trained towards
a class drawn from its pool, so that a wrong label cannot push the network the same way epoch after epoch.
"""

import math
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from steadfit.nn.losses import at
from steadfit.nn.stateful import Labels, StatefulLoss

Confidence = Literal["predicted", "given"]
WARMUP = 15 / 200


def draw_directions(pool: Tensor) -> Tensor:
    """One class for each row, with probability D/ΣD."""
    cumulative = pool.cumsum(1)
    return (cumulative <= torch.rand_like(pool[:, :1]) * cumulative[:, -1:]).sum(1).clamp_(max=pool.shape[1] - 1)


def opinion_of(logits: Tensor, labels: Tensor) -> Tensor:
    """All that a pool takes from a prediction, in three columns: p_y, max p and argmax p."""
    probabilities = logits.detach().softmax(1)
    p_predicted, predicted = probabilities.max(1)
    return torch.stack([at(probabilities, labels), p_predicted, predicted.to(p_predicted.dtype)], 1)


def updated_pool(
    pool: Tensor,
    opinion: Tensor,
    labels: Tensor,
    progress: float,
    predicted_weight: float | Tensor,
    random_weight: float | Tensor,
    *,
    confidence: Confidence = "predicted",
    renormalise: bool = False,
    random_classes: Tensor | None = None,
) -> Tensor:
    """D + p_y·(1 - e/E)·onehot(y) + c·λ1·(e/E)·onehot(argmax p) + λ2·(e/E)·onehot(a random class).

    `progress` is e/E, the weights λ1 and λ2 are numbers or one for each row, and c is max p or p_y.
    """
    p_given, p_predicted, predicted = opinion.unbind(1)
    if random_classes is None:
        random_classes = torch.randint_like(labels, pool.shape[1])
    c = p_predicted if confidence == "predicted" else p_given
    votes = [
        p_given * (1 - progress),
        c * (predicted_weight * progress),
        torch.ones_like(c) * (random_weight * progress),
    ]
    pool = pool.scatter_add(1, torch.stack([labels, predicted.long(), random_classes], 1), torch.stack(votes, 1))
    return pool / pool.sum(1, keepdim=True) if renormalise else pool


class GradientSwitching(StatefulLoss):
    """The loss of gradient switching with one network, GSS-SB (Yu et al., 2023).

    Each training row has a pool of class weights, and is trained with cross-entropy towards a class drawn from it. The
    pools are in `state_dict()`. Draws come from PyTorch's global generator, as dropout's do. During the warm-up and in
    eval mode, the loss is cross-entropy on the given labels and the pools do not change.

    Parameters
    ----------
    labels
        The given class of every training row, as numbers from 0.
    num_classes
        The number of classes.
    epochs
        The number of epochs that you will train for. The switching grows over them.
    predicted_weight
        How much the predicted class adds to the pool at each visit (λ1).
    random_weight
        How much a random class adds (λ2).
    warmup
        The share of the epochs before the switching starts.
    confidence
        Which probability scales `predicted_weight`: that of the `"predicted"` class, or of the `"given"` label.
    renormalise
        Whether to rescale each pool after an update, so that old weights fade.
    """

    pool: Tensor

    def __init__(
        self,
        labels: Labels,
        num_classes: int,
        epochs: int,
        *,
        predicted_weight: float = 2.0,
        random_weight: float = 1.0,
        warmup: float = WARMUP,
        confidence: Confidence = "predicted",
        renormalise: bool = False,
    ) -> None:
        super().__init__(labels, num_classes)
        if epochs < 1:
            raise ValueError(f"epochs must be at least 1, not {epochs}.")
        if not 0 <= warmup <= 1:
            raise ValueError(f"warmup is a share of the epochs, from 0 to 1, not {warmup}.")
        for name, weight in (("predicted_weight", predicted_weight), ("random_weight", random_weight)):
            if not 0 <= weight < math.inf:
                raise ValueError(f"{name} must be a number of at least 0, not {weight}.")
        if confidence not in ("predicted", "given"):
            raise ValueError(f"confidence must be 'predicted' or 'given', not {confidence!r}.")
        self.epochs, self.warmup_epochs = epochs, math.ceil(warmup * epochs - 1e-9)
        self.predicted_weight, self.random_weight = predicted_weight, random_weight
        self.confidence, self.renormalise = confidence, renormalise

    def fresh_state(self, labels: Tensor) -> dict[str, Tensor]:
        return super().fresh_state(labels) | {"pool": F.one_hot(labels, self.num_classes).float()}

    def forward(self, logits: Tensor, index: Tensor, epoch: int) -> Tensor:
        """Returns the batch's mean loss. `index` has the rows' positions in `labels`, and `epoch` counts from 0."""
        logits, index, labels = self.visit(logits, index)
        if not self.training or epoch < self.warmup_epochs:
            return F.cross_entropy(logits, labels)
        pool = self.pool[index]
        self.pool[index] = updated_pool(
            pool,
            opinion_of(logits, labels),
            labels,
            min((epoch + 1) / self.epochs, 1.0),
            self.predicted_weight,
            self.random_weight,
            confidence=self.confidence,
            renormalise=self.renormalise,
        )
        return F.cross_entropy(logits, draw_directions(pool))
