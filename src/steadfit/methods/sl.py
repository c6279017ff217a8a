"""Wang, Ma, Chen, Luo, Yi and Bailey, "Symmetric cross entropy for robust learning with noisy labels", ICCV 2019."""

from torch import Tensor

from steadfit.methods.registry import register
from steadfit.nn.losses import LOG_ZERO, sl_loss
from steadfit.settings import setting
from steadfit.training.batch import Batch
from steadfit.training.method import Loss, Method


@register("sl")
class SymmetricLearning(Method):
    """A little cross-entropy plus its bounded reverse."""

    ce_weight: float | None = setting(None, "α; by default the number of classes over 100, from 0.1 to 1")
    reverse_weight: float = setting(1.0, "β, the weight of the reverse cross-entropy")
    log_zero: float = setting(LOG_ZERO, "A, which stands for log 0", low=-100, high=0)

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        # The reverse term's gradient starts at about 1/K, so many classes need more cross-entropy to get going.
        ce_weight = min(max(self.num_classes / 100, 0.1), 1.0) if self.ce_weight is None else self.ce_weight
        return sl_loss(
            logits, batch.labels, ce_weight=ce_weight, reverse_weight=self.reverse_weight, log_zero=self.log_zero
        )
