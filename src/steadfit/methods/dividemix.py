"""Li, Socher and Hoi, "DivideMix: learning with noisy labels as semi-supervised learning", ICLR 2020."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from steadfit.data.scores import Scores
from steadfit.methods.common import entropy, label_prior, prior_divergence, ramp, warming_up
from steadfit.methods.division import LEAST_PROBABILITY, balanced, most_noise, rescaled, trust_in
from steadfit.methods.mixmatch import guessed, mixed_pass, own_guesses, sharpened, squared_error, views_of
from steadfit.methods.registry import register
from steadfit.models.network import Ensemble
from steadfit.settings import setting
from steadfit.training.batch import Batch
from steadfit.training.method import Loss, Method


class Prediction(NamedTuple):
    """One network's, for all rows: their candidate classes, of which the label is the first, and the probabilities."""

    classes: Tensor
    probabilities: Tensor


@register("dividemix")
class DivideMix(Method):
    """Two networks sort the rows into labelled and unlabelled for each other, and learn from both with mixup."""

    networks = 2
    unrepeated_streams = (1, 3)  # or a few doubtful rows would weigh as much as all the others

    warmup: float = setting(0.1, "share of the run given to cross-entropy", high=1)
    entropy_bonus: float = setting(
        0.0, "reward for unsure predictions in the warm-up; the paper's 1 for asymmetric noise"
    )
    clean_threshold: float = setting(0.5, "a row keeps its label if it is clean with a higher probability", high=1)
    loss_momentum: float = setting(
        0.0, "how much of a row's earlier losses the mixture sees; for extreme noise", high=0.99
    )
    temperature: float = setting(0.5, "sharpens the targets", low=0.01)
    mixup: float = setting(4.0, "concentration of the Beta distribution; 0 turns mixup off")
    unlabelled_weight: float | None = setting(None, "λ_u; by default 2.5 for each class")
    unlabelled_ramp: float = setting(0.05, "share of the run over which λ_u rises after the warm-up", high=1)
    prior_weight: float = setting(1.0, "weight of the divergence from the labels' class shares")

    def setup(self) -> None:
        self.losses = self.run.rows("losses", 2)
        self.trust = self.run.rows("trust", 2)  # a network's column holds the other's clean probabilities
        self.prior = label_prior(self.run)

    def begin_epoch(self) -> None:
        if not warming_up(self.run, self.warmup):
            self.divide(self.predictions())

    def predictions(self) -> list[Prediction]:
        run = self.run

        def leading(x: Tensor, index: Tensor) -> Tensor:
            tops = [Scores.top(network(x), run.labels[index, None]) for network in run.networks]
            return torch.stack([torch.stack([top.classes.float(), top.logits[:, :, 0]], 2) for top in tops], 1)

        scores = [Scores(own[:, :, 0].long(), own[:, :, 1:], self.num_classes) for own in run.scan(leading).unbind(1)]
        return [Prediction(own.classes, balanced(own, self.prior)) for own in scores]

    def divide(self, predictions: Sequence[Prediction]) -> None:
        every_row, labels = self.run.every_row, self.run.labels
        losses = [rescaled(-own.probabilities[:, 0].clamp(min=LEAST_PROBABILITY).log()) for own in predictions]
        self.losses[every_row] = smoothed = torch.stack(losses, 1).lerp(self.losses[every_row], self.loss_momentum)
        bound = self.noise_bound()
        trust = [
            trust_in(own, prediction.probabilities.argmax(1) == 0, labels, self.num_classes, bound)
            for own, prediction in zip(smoothed.T, predictions, strict=True)
        ]
        self.trust[every_row] = torch.stack(trust[::-1], 1)

    def noise_bound(self) -> float:
        if not self.run.validates:
            return 1.0
        model = Ensemble(self.run.networks)
        confidence, predicted = self.run.scan_held_out(lambda x: torch.stack(tuple(model(x).softmax(1).max(1)), 1)).T
        return most_noise(confidence, predicted.long(), self.run.held_out_labels)

    def streams(self) -> Sequence[Tensor]:
        """The first network's labelled and unlabelled rows, then the second's."""
        every_row = self.run.every_row
        if warming_up(self.run, self.warmup):
            return [every_row]
        labelled = self.trust[every_row] > self.clean_threshold
        labelled |= ~labelled.any(0)  # with no row trusted, every label counts as far as its clean probability
        return [every_row[mask] for own in labelled.T for mask in (own, ~own)]

    def step(self, batch: Batch) -> Loss:
        if warming_up(self.run, self.warmup):
            losses = [
                F.cross_entropy(logits := batch.logits(i), batch.labels) - self.entropy_bonus * entropy(logits).mean()
                for i in range(2)
            ]
            return {"labelled": losses[0] + losses[1]}
        first, second = self.mix_match(0, batch, batch.companions[0]), self.mix_match(1, *batch.companions[1:])
        return {name: first[name] + second[name] for name in first}

    def mix_match(self, own: int, labelled: Batch, unlabelled: Batch) -> dict[str, Tensor]:
        run, groups = self.run, []
        batches = [batch for batch in (labelled, unlabelled) if len(batch)]
        all_views = [views_of(run, batch) for batch in batches]
        for batch, views, guess in zip(batches, all_views, own_guesses(run.networks[own], all_views), strict=True):
            if batch is unlabelled:
                guess = (guess + guessed(run.networks[1 - own], views)) / 2
            target = self.refined(own, batch, guess, batch.labels) if batch is labelled else guess
            groups.append((views, sharpened(target, self.temperature)))
        logits, targets = mixed_pass(run.networks[own], groups, self.mixup)
        split = len(labelled) * len(groups[0][0])
        # The squared error is a mean over the classes too.
        weight = self.ramped_weight(default=2.5 * self.num_classes) * min(len(unlabelled) / len(labelled), 1)
        return {
            "labelled": F.cross_entropy(logits[:split], targets[:split]),
            "unlabelled": weight * squared_error(logits[split:], targets[split:]),
            "prior": self.prior_weight * prior_divergence(logits.softmax(1), self.prior),
        }

    def ramped_weight(self, default: float) -> float:
        """λ_u at this step."""
        weight = default if self.unlabelled_weight is None else self.unlabelled_weight
        return weight * ramp(self.run.progress - self.warmup, self.unlabelled_ramp)

    def refined(self, own: int, batch: Batch, guess: Tensor, classes: Tensor) -> Tensor:
        """w·onehot(classes) + (1 - w)·guess, with w the clean probability."""
        return torch.lerp(guess, F.one_hot(classes, self.num_classes).float(), self.trust[batch.index][:, own, None])
