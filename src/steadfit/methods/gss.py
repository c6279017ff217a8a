"""Yu, Jiang, Shi, Feng, Wang, Song and Sun, "How to prevent the continuous damage of noises to model training?",
CVPR 2023. Reconstructed from the abstract and the supplement's algorithms; the pool's rule is in `nn.switching`.
"""

import math

import torch.nn.functional as F
from torch import Tensor

from steadfit.methods.registry import register
from steadfit.nn.switching import WARMUP, Confidence, draw_directions, updated_pool
from steadfit.settings import setting
from steadfit.training.batch import Batch
from steadfit.training.method import Loss, Method


@register("gss-sb")
class SingleBranch(Method):
    """Gradient switching with one network: each row is trained towards a class drawn from its own pool."""

    predicted_weight: float = setting(2.0, "λ1, the weight of the predicted class in the pool")
    random_weight: float = setting(1.0, "λ2, the weight of a random class")
    warmup: float = setting(WARMUP, "share of the run before switching starts", high=1)
    confidence: Confidence = setting("predicted", "whose probability scales the predicted class's weight")
    renormalise: bool = setting(False, "rescale the pool after each update, so that old evidence fades")

    def setup(self) -> None:
        self.pool = self.run.class_rows("pool", start=None)

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        epoch, epochs = self.run.epoch, self.run.stage.epochs
        if epoch < math.ceil(self.warmup * epochs - 1e-9):
            return F.cross_entropy(logits, batch.labels)
        pool = self.pool[batch.index]
        self.pool[batch.index] = updated_pool(
            pool,
            logits.detach().softmax(1),
            batch.labels,
            (epoch + 1) / epochs,
            self.predicted_weight,
            self.random_weight,
            confidence=self.confidence,
            renormalise=self.renormalise,
        )
        return F.cross_entropy(logits, draw_directions(pool))
