"""Liu and Guo, "Peer loss functions: learning from noisy labels without knowing noise rates", ICML 2020."""

from torch import Tensor

from steadfit.methods.common import ramp
from steadfit.methods.registry import register
from steadfit.nn.losses import peer_loss
from steadfit.settings import setting
from steadfit.training.batch import Batch
from steadfit.training.method import Loss, Method


@register("peer")
class Peer(Method):
    """Cross-entropy, less the cross-entropy of randomly paired inputs and labels."""

    peer_weight: float = setting(2.0, "α at its peak")
    warmup: float = setting(0.06, "share of the run with α = 0", high=1)
    rise: float = setting(0.2, "share of the run over which α then rises", high=1)
    floor: float = setting(1e-5, "added to probabilities, which bounds the loss", low=1e-30, high=1)

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        weight = self.peer_weight * ramp(batch.progress - self.warmup, self.rise)
        # The released code divides the learning rate instead.
        return peer_loss(logits, batch.labels, peer_weight=weight, floor=self.floor) / (1 + weight)
