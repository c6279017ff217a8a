"""Liu, Niles-Weed, Razavian and Fernandez-Granda, "Early-learning regularization prevents memorization of noisy
labels", NeurIPS 2020. The regulariser is in `nn.elr`.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from steadfit.methods.common import mixed, mixup_draw, ramp, row_losses, steps_per_epoch
from steadfit.methods.registry import register
from steadfit.nn.elr import early_learning_term, updated_targets
from steadfit.settings import setting
from steadfit.training.batch import Batch
from steadfit.training.method import Loss, Method


@register("elr")
class EarlyLearning(Method):
    """Cross-entropy, with each row's prediction held close to its earlier ones."""

    target_momentum: float = setting(0.7, "β, how much of a row's target survives a visit", high=1)
    regulariser_weight: float = setting(3.0, "λ")

    def setup(self) -> None:
        self.targets = self.run.class_rows("targets")

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        self.targets[batch.index] = targets = updated_targets(self.targets[batch.index], logits, self.target_momentum)
        return {
            "labels": F.cross_entropy(logits, batch.labels),
            "early": self.regulariser_weight * early_learning_term(logits, targets),
        }


def sigmoid_ramp(progress: float, length: float) -> float:
    return math.exp(-5 * (1 - ramp(progress, length)) ** 2)


def mixed_terms(logits: Tensor, labels: Tensor, targets: Tensor, correct_labels: bool = False) -> tuple[Tensor, Tensor]:
    """Cross-entropy and the regulariser for each row, given soft labels and targets that were mixed like the inputs."""
    if correct_labels:
        labels = F.normalize(labels * targets.clamp(min=1e-8), p=1)
    return row_losses(logits, labels), early_learning_term(logits, targets)


@register("elr+")
class EarlyLearningPlus(EarlyLearning):
    """ELR with mixup and two networks, each taking its targets from the other's averaged weights."""

    networks = 2

    mixup: float = setting(1.0, "concentration of the Beta distribution; 0 turns mixup off")
    average_epochs: float = setting(0.85, "how far back the averaged weights reach, in epochs")
    average_ramp: float = setting(0.5, "share of the run over which that reach grows", high=1)
    regulariser_ramp: float = setting(0.0, "share of the run over which λ grows", high=1)
    correct_labels: bool = setting(False, "multiply the mixed labels by the mixed targets")

    def setup(self) -> None:
        self.own_targets = [self.run.class_rows(f"targets{i}", tables=2) for i in range(2)]
        self.averages = [self.run.shadow(f"average{i}", network) for i, network in enumerate(self.run.networks)]

    @torch.no_grad()
    def update_averages(self, progress: float) -> None:
        reach = max(self.average_epochs * steps_per_epoch(self.run), 1)
        decay = (1 - 1 / reach) * sigmoid_ramp(progress, self.average_ramp)
        # Parameters only: the averages run in train mode and gather their own batch-norm statistics.
        for average, network in zip(self.averages, self.run.networks, strict=True):
            torch._foreach_lerp_(list(average.parameters()), list(network.parameters()), 1 - decay)

    def step(self, batch: Batch) -> Loss:
        self.update_averages(batch.progress)
        guides = [average(batch.inputs) for average in reversed(self.averages)]
        given = F.one_hot(batch.labels, self.num_classes).float()
        terms = []
        for network, state, guide in zip(self.run.networks, self.own_targets, guides, strict=True):
            state[batch.index] = targets = updated_targets(state[batch.index], guide, self.target_momentum)
            mix = mixup_draw(batch.index, self.mixup)
            logits = network.mixed_outputs(batch.inputs, *mix)[1]
            terms.append(
                torch.stack(mixed_terms(logits, mixed(given, *mix), mixed(targets, *mix), self.correct_labels))
            )
        labels, early = terms[0] + terms[1]
        weight = self.regulariser_weight * sigmoid_ramp(batch.progress, self.regulariser_ramp)
        return {"labels": labels, "early": weight * early}
