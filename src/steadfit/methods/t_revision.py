"""Xia, Liu, Wang, Han, Gong, Niu and Sugiyama, "Are anchor points really indispensable in label-noise learning?",
NeurIPS 2019.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from steadfit.methods.common import opening_epochs, row_losses, steps_per_epoch
from steadfit.methods.forward import AnchoredMethod
from steadfit.methods.registry import register
from steadfit.nn.losses import forward_loss
from steadfit.settings import setting
from steadfit.training.batch import Batch
from steadfit.training.method import Loss, Stage

# The paper's rate of 5e-7 over its 70,000 steps: about as far as Adam can move an entry of T.
REVISION_REACH = 0.035


def importance_weights(logits: Tensor, labels: Tensor, transition: Tensor) -> Tensor:
    """p_y / (p·T)_y."""
    return (forward_loss(logits, labels, transition) - row_losses(logits, labels)).exp()


@register("t-revision")
class TransitionRevision(AnchoredMethod):
    """Reweights rows by an estimated confusion of the classes, then revises that estimate along with the network."""

    revision: float = setting(0.25, "share of the run given to revising the transition matrix", high=1)
    revision_lr: float | None = setting(None, "Adam's rate there; by default at most 2e-5, and less over many steps")

    def setup(self) -> None:
        super().setup()
        self.slack = self.run.attach("slack", nn.ParameterList([torch.zeros_like(self.transition)]))

    def stages(self, epochs: int) -> Sequence[Stage]:
        warmup = opening_epochs(self.warmup, epochs)
        revision = opening_epochs(self.revision, epochs - warmup)
        lr = self.revision_lr
        if lr is None:
            lr = min(2e-5, REVISION_REACH / max(revision * steps_per_epoch(self.run), 1))
        return [
            Stage("warm-up", warmup),
            Stage("reweighting", epochs - warmup - revision, start="best"),
            Stage("revision", revision, start="best", keep_best=True, adam_lr=lr, schedule="constant"),
        ]

    def revised(self) -> Tensor:
        """T + Δ, kept a transition matrix: otherwise the loss would fall just by inflating Δ."""
        return F.normalize((self.transition + self.slack[0]).clamp(min=0), p=1)

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        losses = row_losses(logits, batch.labels)
        if self.run.stage.name == "warm-up":
            return losses
        if self.run.stage.name == "reweighting":
            return losses * importance_weights(logits.detach(), batch.labels, self.transition)
        return losses * importance_weights(logits, batch.labels, self.revised())

    def as_given(self, logits: Tensor) -> Tensor:
        return logits.softmax(1) @ self.revised()
