"""Ma, Huang, Wang, Romano, Erfani and Bailey, "Normalized loss functions for deep learning with noisy labels",
ICML 2020.
"""

from torch import Tensor

from steadfit.methods.registry import register
from steadfit.nn.losses import LOG_ZERO, apl_loss
from steadfit.settings import setting
from steadfit.training.batch import Batch
from steadfit.training.method import Loss, Method


@register("apl")
class ActivePassive(Method):
    """Normalised plus reverse cross-entropy, both of which tolerate symmetric noise."""

    active_weight: float | None = setting(None, "α; by default the number of classes over 10, and at least 1")
    passive_weight: float = setting(1.0, "β, the weight of the reverse cross-entropy")
    log_zero: float = setting(LOG_ZERO, "A, which stands for log 0", low=-100, high=0)

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        # Normalising divides the gradient by about K·log K.
        active_weight = max(self.num_classes / 10, 1.0) if self.active_weight is None else self.active_weight
        return apl_loss(
            logits,
            batch.labels,
            active_weight=active_weight,
            passive_weight=self.passive_weight,
            log_zero=self.log_zero,
        )
