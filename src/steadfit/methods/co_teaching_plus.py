"""Yu, Han, Yao, Niu, Tsang and Sugiyama, "How does disagreement help generalization against label corruption?",
ICML 2019.
"""

from torch import Tensor

from steadfit.methods.co_teaching import CoTeaching, both_networks, exchanged, small_losses
from steadfit.methods.common import warming_up
from steadfit.methods.registry import register
from steadfit.settings import setting
from steadfit.training.batch import Batch
from steadfit.training.method import Loss


def disputed(first: Tensor, second: Tensor) -> Tensor:
    """A mask of the rows on which two lists of predicted classes differ; of all rows if there is none."""
    differ = first != second
    return differ | ~differ.any()


@register("co-teaching+")
class CoTeachingPlus(CoTeaching):
    """Co-teaching on the rows about which the two networks disagree."""

    warmup: float = setting(0.1, "share of the run given to plain co-teaching", high=1)

    def step(self, batch: Batch) -> Loss:
        if warming_up(self.run, self.warmup):
            return super().step(batch)
        (first, second), losses = both_networks(batch)
        among = disputed(first.argmax(1), second.argmax(1))
        return exchanged(losses, small_losses(losses, self.forget_rate(batch.progress), among))
