"""The methods that `auto` trains with. Both aim each row at the probability of its true class, not at its label."""

import torch
import torch.nn.functional as F
from torch import Tensor

from steadfit.noise.anchors import anchored_transition
from steadfit.settings import setting
from steadfit.training.batch import Batch
from steadfit.training.method import Loss, Method

CHUNK = 4096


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

    Before each epoch, T is counted on the rows of which the network has been surest. In a step, the network's own
    probabilities and the given label are combined by Bayes' rule. On clean data T is the identity, and this is plain
    training.
    """

    name = "auto"

    warmup: float = setting(0.15, "share of the run on the given labels", high=1)
    memory: float = setting(0.5, "weight of a row's past predictions against its present one", high=1)
    anchors: float = setting(0.4, "share of each class's rows, the surest, on which T is counted", low=0.01, high=1)
    sharpness: float = setting(1.8, "power on the network's probabilities; above 1, it resists memorising", low=0.1)

    def setup(self) -> None:
        self.log_likelihood = self.run.buffer("log_likelihood", torch.zeros(self.num_classes, self.num_classes))

    def is_warming_up(self) -> bool:
        return self.run.epoch < max(1, round(self.warmup * self.run.stage.epochs))

    def past(self, rows: Tensor) -> Tensor:
        average = self.run.dynamics.average[rows]
        return average / average.sum(1, keepdim=True).clamp(min=1e-12)

    def begin_epoch(self) -> None:
        if not self.is_warming_up():
            surest = [self.past(rows).max(1) for rows in self.run.train_rows.split(CHUNK)]
            confidence, predicted = (torch.cat(parts) for parts in zip(*surest, strict=True))
            transition = anchored_transition(predicted, confidence, self.run.labels, self.num_classes, self.anchors)
            self.log_likelihood.copy_(transition.log().T)

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        if self.is_warming_up():
            return F.cross_entropy(logits, batch.labels)
        belief = torch.lerp(logits.detach().softmax(1), self.past(batch.rows), self.memory).add(1e-4).log()
        return F.cross_entropy(logits, (self.sharpness * belief + self.log_likelihood[batch.labels]).softmax(1))
