"""The methods that `auto` trains with. A row's target is the probability of its true class, not its label."""

import torch
import torch.nn.functional as F
from torch import Tensor

from steadfit.label_model.anchors import anchored_transition
from steadfit.label_model.class_shares import bias_towards
from steadfit.methods.common import mixed, mixup_draw
from steadfit.settings import setting
from steadfit.training.batch import Batch
from steadfit.training.method import Loss, Method

CHUNK = 4096
SAMPLED_VALUES = 1 << 22


class FixedTargets(Method):
    """Cross-entropy on soft targets that were worked out beforehand."""

    name = "auto"

    def set_targets(self, classes: Tensor, probabilities: Tensor) -> "FixedTargets":
        """Candidate classes and their probabilities, for every row of the data."""
        self.classes, self.probabilities = classes, probabilities
        return self

    def setup(self) -> None:
        self.classes, self.probabilities = (t.to(self.run.labels.device) for t in (self.classes, self.probabilities))

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        return -(logits.log_softmax(1).gather(1, self.classes[batch.rows]) * self.probabilities[batch.rows]).sum(1)


class OnlinePosterior(Method):
    """Expectation-maximisation, within the training of one network.

    Before each epoch, T is counted on the network's most confident rows. In a step, a moving average of
    its probabilities and the given label are combined by Bayes' rule. On clean data T is the identity, and this is
    plain training.

    Sharpened beliefs favour the classes that the network finds easy, and over the epochs one can swallow a similar
    class whole. So each class gets a bias that holds its share of the targets in place.

    A long run has time to memorise its own wrong targets. With `mixup`, half of each batch is mixed in pairs
    (Zhang et al., 2018). The other half keeps the moving average up to date.

    The target stays a distribution: drawing one class from it, as GSS does, lost 3 points on CIFAR-10N. CDR's
    selection of weights gained nothing.
    """

    name = "auto"

    warmup: float = setting(0.15, "share of the run on the given labels", high=1)
    memory: float = setting(0.6, "how much of a row's past predictions survives a visit", high=0.99)
    anchors: float = setting(
        0.4, "share of each class's rows, the most confident, on which T is counted", low=0.01, high=1
    )
    sharpness: float = setting(1.8, "power on the network's probabilities; above 1, it resists memorising", low=0.1)
    mixup: float = setting(0.0, "concentration of the Beta distribution, or 0 for none; 1 in a long run of convnet")

    def setup(self) -> None:
        self.average = self.run.class_rows("average")
        self.log_likelihood = self.run.buffer("log_likelihood", torch.zeros(self.num_classes, self.num_classes))
        self.bias = self.run.buffer("bias", torch.zeros(self.num_classes))

    def warmup_epochs(self) -> int:
        return max(1, round(self.warmup * self.run.stage.epochs))

    def power(self) -> float:
        """From a fifth below `sharpness` to a fifth above, since early beliefs would lock in their mistakes."""
        done, length = self.run.epoch - self.warmup_epochs(), self.run.stage.epochs - self.warmup_epochs()
        return self.sharpness * (0.8 + 0.4 * (done + 0.5) / length)

    def log_belief(self, index: Tensor) -> Tensor:
        return F.normalize(self.average[index], p=1).add(1e-4).log()

    def begin_epoch(self) -> None:
        run = self.run
        if run.epoch < self.warmup_epochs():
            return
        best = [self.log_belief(index).max(1) for index in run.every_row.split(CHUNK)]
        confidence, predicted = (torch.cat(parts) for parts in zip(*best, strict=True))
        transition = anchored_transition(predicted, confidence, run.labels, self.num_classes, self.anchors)
        self.log_likelihood.copy_(transition.log().T)

        sample = run.every_row[torch.randperm(run.num_rows)[: SAMPLED_VALUES // self.num_classes]]
        belief, labels = self.log_belief(sample), run.labels[sample]
        shares = (belief + self.log_likelihood[labels]).softmax(1).mean(0)
        shares = torch.full_like(shares, 1 / self.num_classes) if run.equal_classes else shares
        self.bias.copy_(bias_towards(shares, self.power() * belief + self.log_likelihood[labels]))

    def observe(self, index: Tensor, logits: Tensor) -> None:
        self.average[index] = torch.lerp(logits.detach().softmax(1), self.average[index], self.memory)

    def targets(self, batch: Batch) -> Tensor:
        return (self.power() * self.log_belief(batch.index) + self.log_likelihood[batch.labels] + self.bias).softmax(1)

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        self.observe(batch.index, logits)
        return F.cross_entropy(logits, batch.labels if self.run.epoch < self.warmup_epochs() else self.targets(batch))

    def step(self, batch: Batch) -> Loss:
        if not self.mixup or self.run.epoch < self.warmup_epochs():
            return super().step(batch)
        half = len(batch) // 2
        partners, weight = mixup_draw(batch.index[half:], self.mixup)
        partners = torch.cat([torch.arange(half, device=partners.device), half + partners])
        logits = self.run.networks[0].mixed_outputs(batch.inputs, partners, weight)[1]
        self.observe(batch.index[:half], logits[:half])
        return F.cross_entropy(logits, mixed(self.targets(batch), partners, weight))
