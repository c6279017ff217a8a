"""Patrini, Rozza, Menon, Nock and Qu, "Making deep neural networks robust to label noise: a loss correction approach",
CVPR 2017. T[i, j] is P(given j | true i).
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from steadfit.label_model.anchors import ranks_in_class
from steadfit.methods.common import opening_epochs
from steadfit.methods.registry import register
from steadfit.nn.losses import forward_loss
from steadfit.settings import setting
from steadfit.training.batch import Batch
from steadfit.training.method import Loss, Method, Stage


def anchor_rows(confidence: Tensor, predicted: Tensor, num_classes: int, skip: float, most: int) -> Tensor:
    """For each class, up to `most` of the rows predicted as it: the most confident after skipping the share `skip`."""
    counts = torch.bincount(predicted, minlength=num_classes)
    skipped = torch.minimum((skip * counts).long(), counts - 1)
    places = ranks_in_class(confidence, predicted, num_classes) - skipped[predicted]
    return ((places >= 0) & (places < most)).nonzero()[:, 0]


def transition_from(probabilities: Tensor, classes: Tensor) -> Tensor:
    """Row i is the mean prediction on class i's anchors. A class without one is taken to be labelled correctly."""
    sums = F.one_hot(classes, probabilities.shape[1]).T.to(probabilities.dtype) @ probabilities
    return F.normalize(sums + (sums.sum(1) == 0).diag(), p=1)


class AnchoredMethod(Method):
    """Starts with cross-entropy, and reads T from what that network says about each class's clearest rows."""

    stops_early = True

    warmup: float = setting(0.25, "share of the run given to the network that estimates the transition matrix", high=1)
    anchor_skip: float = setting(0.3, "share of each class's most confident rows passed over as memorised", high=1)
    anchors: int = setting(8, "rows averaged for each class", low=1)

    def setup(self) -> None:
        self.transition = self.run.buffer("transition", torch.eye(self.num_classes))

    def begin_stage(self, stage: Stage) -> None:
        run, network = self.run, self.run.networks[0]
        if not run.stage_index or run.stages[run.stage_index - 1].name != "warm-up":
            return
        confidence, predicted = run.scan(lambda x, _: torch.stack(network(x).softmax(1).max(1), 1)).unbind(1)
        anchors = anchor_rows(confidence, predicted.long(), self.num_classes, self.anchor_skip, self.anchors)
        probabilities = run.scan(lambda x, _: network(x).softmax(1), among=anchors)
        self.transition.copy_(transition_from(probabilities, predicted[anchors].long()))


@register("forward")
class ForwardCorrection(AnchoredMethod):
    """Estimates how classes get confused, then trains a fresh network through that confusion."""

    def stages(self, epochs: int) -> Sequence[Stage]:
        warmup = opening_epochs(self.warmup, epochs)
        return [Stage("warm-up", warmup), Stage("corrected", epochs - warmup, start="fresh")]

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        # During the warm-up T is the identity, which makes this cross-entropy.
        return forward_loss(logits, batch.labels, self.transition)

    def as_given(self, logits: Tensor) -> Tensor:
        return logits.softmax(1) @ self.transition
