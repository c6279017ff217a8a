"""Xu, Cao, Kong and Wang, "L_DMI: a novel information-theoretic loss function for training deep nets robust to label
noise", NeurIPS 2019.
"""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor

from steadfit.methods.common import opening_epochs
from steadfit.methods.registry import register
from steadfit.nn.losses import dmi_loss
from steadfit.settings import setting
from steadfit.training.batch import Batch
from steadfit.training.method import Loss, Method, Stage


@register("dmi")
class DeterminantMutualInformation(Method):
    """Cross-entropy, then fine-tuning on a determinant that class-dependent noise only rescales."""

    warmup: float = setting(0.25, "share of the run given to cross-entropy", high=1)
    dmi_lr_scale: float = setting(0.03, "the second stage's learning rate, as a multiple of lr")
    dmi_batch_size: int | None = setting(None, "the second stage's batch size; by default the first's", low=2)
    ridge: float = setting(1e-2, "bounds the gradient of a batch whose matrix is nearly singular", low=1e-12)

    def stages(self, epochs: int) -> Sequence[Stage]:
        # The determinant cannot tell which output is which class, so even the shortest run begins with cross-entropy.
        warmup = max(1, opening_epochs(self.warmup, epochs))
        return [
            Stage("warm-up", warmup),
            Stage("dmi", epochs - warmup, start="best", lr_scale=self.dmi_lr_scale, batch_size=self.dmi_batch_size),
        ]

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        if self.run.stage.name == "warm-up":
            return F.cross_entropy(logits, batch.labels)
        # A mean over the determinant's rows, so that one learning rate suits any number of classes.
        return dmi_loss(logits, batch.labels, ridge=self.ridge) / min(logits.shape)
