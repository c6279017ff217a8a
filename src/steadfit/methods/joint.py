"""Tanaka, Ikami, Yamasaki and Aizawa, "Joint optimization framework for learning with noisy labels", CVPR 2018."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from steadfit.methods.common import entropy, label_prior, opening_epochs, prior_divergence, warming_up
from steadfit.methods.registry import register
from steadfit.settings import setting
from steadfit.training.batch import Batch
from steadfit.training.method import Loss, Method, Stage


@register("joint")
class JointOptimisation(Method):
    """Replaces the labels with the network's recent predictions, then trains a fresh network on them."""

    relabelling: float = setting(0.625, "share of the run given to the first stage", high=1)
    warmup: float = setting(0.25, "share of that stage on the given labels", high=1)
    window: float = setting(0.05, "share of that stage over which predictions are averaged", high=1)
    prior_weight: float = setting(0.8, "α, the weight of the divergence from the labels' class shares")
    entropy_weight: float = setting(0.4, "β, the weight of the predictions' entropy")

    def setup(self) -> None:
        self.soft_labels = self.run.class_rows("soft_labels", start=None)
        self.prior = label_prior(self.run)

    def stages(self, epochs: int) -> Sequence[Stage]:
        relabelling = opening_epochs(self.relabelling, epochs)
        # A rate that stays high is what delays memorisation.
        return [
            Stage("relabelling", relabelling, schedule="constant"),
            Stage("retraining", epochs - relabelling, start="fresh"),
        ]

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        soft_labels = self.soft_labels[batch.index]
        if self.run.stage.name == "retraining":
            return {"labels": F.cross_entropy(logits, soft_labels)}
        p = logits.softmax(1)
        # A moving average as old as the paper's window of stored epochs, in the memory of one.
        window = max(self.window * self.run.stage.epochs, 3)
        self.soft_labels[batch.index] = torch.lerp(soft_labels, p.detach(), 2 / (window + 1))
        return {
            "labels": F.cross_entropy(logits, batch.labels if warming_up(self.run, self.warmup) else soft_labels),
            "prior": self.prior_weight * prior_divergence(p, self.prior),
            "entropy": self.entropy_weight * entropy(logits),
        }
