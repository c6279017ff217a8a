"""The methods that `auto` trains with. Both aim each row at the probability of its true class, not at its label."""

import torch
import torch.nn.functional as F
from torch import Tensor

from steadfit.noise.model import fit_noise_model
from steadfit.noise.shortlist import Shortlist
from steadfit.settings import setting
from steadfit.training.batch import Batch
from steadfit.training.method import Loss, Method

FIT_ROWS = 6000


class FixedTargets(Method):
    """Cross-entropy on soft targets that were worked out beforehand."""

    name = "auto"

    def aimed_at(self, classes: Tensor, probabilities: Tensor) -> "FixedTargets":
        """Candidate classes and their probabilities, for every row of the data."""
        self.classes, self.probabilities = classes, probabilities
        return self

    def setup(self) -> None:
        self.classes, self.probabilities = (t.to(self.run.labels.device) for t in (self.classes, self.probabilities))

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        return -(logits.log_softmax(1).gather(1, self.classes[batch.rows]) * self.probabilities[batch.rows]).sum(1)


class OnlinePosterior(Method):
    """Expectation-maximisation, for networks that cannot be cross-validated.

    Before each epoch a noise model is fitted to the training dynamics. In a step, the network's own probabilities and
    the given label are combined by Bayes' rule. On clean data T is the identity, and this is plain training.
    """

    name = "auto"

    warmup: float = setting(0.15, "share of the run on the given labels", high=1)
    memory: float = setting(0.5, "weight of a row's past predictions against its present one", high=1)

    def setup(self) -> None:
        self.scale = self.run.buffer("scale", torch.zeros(()))
        self.bias = self.run.buffer("bias", torch.zeros(self.num_classes))
        self.log_transition = self.run.buffer("log_transition", torch.zeros(self.num_classes, self.num_classes))

    def is_warming_up(self) -> bool:
        return self.run.epoch < max(1, round(self.warmup * self.run.stage.epochs))

    def past(self, rows: Tensor) -> Tensor:
        average = self.run.dynamics.average[rows]
        return average / average.sum(1, keepdim=True)

    def begin_epoch(self) -> None:
        if self.is_warming_up():
            return
        index = torch.randperm(self.run.num_rows)[:FIT_ROWS]
        model = fit_noise_model(
            Shortlist.of(self.past(self.run.train_rows[index]).add(1e-4).log().cpu(), self.run.labels[index].cpu())
        )
        self.scale.copy_(model.weights[0])
        self.bias.copy_(model.bias)
        self.log_transition.copy_(model.transition.log().T)

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        if self.is_warming_up():
            return F.cross_entropy(logits, batch.labels)
        belief = torch.lerp(logits.detach().softmax(1), self.past(batch.rows), self.memory).add(1e-4).log()
        posterior = (self.scale * belief + self.bias + self.log_transition[batch.labels]).softmax(1)
        return F.cross_entropy(logits, posterior)
