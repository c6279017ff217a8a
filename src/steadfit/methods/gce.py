"""Zhang and Sabuncu, "Generalized cross entropy loss for training deep neural networks with noisy labels",
NeurIPS 2018.
"""

from torch import Tensor

from steadfit.methods.registry import register
from steadfit.nn.losses import gce_loss
from steadfit.settings import setting
from steadfit.training.batch import Batch
from steadfit.training.method import Loss, Method


@register("gce")
class GeneralisedCrossEntropy(Method):
    """A loss between cross-entropy and the absolute error: rows whose label looks unlikely pull less."""

    exponent: float = setting(0.7, "γ; 0 is cross-entropy, 1 the absolute error", high=1)

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        return gce_loss(logits, batch.labels, exponent=self.exponent)
