"""Li, Socher and Hoi, "DivideMix: learning with noisy labels as semi-supervised learning", ICLR 2020."""

import warnings
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from steadfit.label_model.anchors import ranks_in_class
from steadfit.methods.common import entropy, label_prior, prior_divergence, ramp, row_losses, warming_up
from steadfit.methods.mixmatch import guessed, mixed_pass, sharpened, squared_error, views_of
from steadfit.methods.registry import register
from steadfit.settings import setting
from steadfit.training.batch import Batch
from steadfit.training.method import Loss, Method

LEAST_TRUSTED = 0.25  # a class's trusted share, as a multiple of the overall one


def rescaled(losses: Tensor) -> Tensor:
    return (losses - losses.min()) / (losses.max() - losses.min()).clamp(min=1e-12)


def clean_probability(losses: Tensor) -> Tensor:
    """The posterior of the lower of two Gaussians fitted to losses from 0 to 1. Equal losses are all clean."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    if not losses.max() > losses.min():
        return torch.ones_like(losses)
    column = losses[:, None].numpy(force=True).astype(float)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the paper stops after ten rounds
        mixture = GaussianMixture(2, max_iter=10, tol=1e-2, reg_covar=5e-4, random_state=0).fit(column)
    return losses.new_tensor(mixture.predict_proba(column)[:, mixture.means_.argmin()])


def with_every_class(trust: Tensor, losses: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Full trust for each class's smallest losses, so that a rare or slow class is not given up as noise."""
    fewest = (LEAST_TRUSTED * trust.mean() * torch.bincount(labels, minlength=classes)).round()
    return trust.masked_fill(ranks_in_class(-losses, labels, classes) < fewest[labels], 1)


@register("dividemix")
class DivideMix(Method):
    """Two networks sort the rows into labelled and unlabelled for each other, and learn from both with mixup."""

    networks = 2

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
        run = self.run
        if not warming_up(run, self.warmup):
            self.divide(
                run.scan(
                    lambda x, index: torch.stack([row_losses(net(x), run.labels[index]) for net in run.networks], 1)
                )
            )

    def divide(self, losses: Tensor) -> None:
        every_row = self.run.every_row
        losses = torch.stack([rescaled(own) for own in losses.T], 1)
        self.losses[every_row] = losses = torch.lerp(losses, self.losses[every_row], self.loss_momentum)
        trust = [
            with_every_class(clean_probability(rescaled(own)), own, self.run.labels, self.num_classes)
            for own in losses.T
        ]
        self.trust[every_row] = torch.stack(trust[::-1], 1)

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
        for batch, judges in ((labelled, run.networks[own : own + 1]), (unlabelled, run.networks)):
            if len(batch):
                views = views_of(run, batch)
                guess = guessed(judges, views)
                if own == 0:
                    batch.record(guess.log())
                groups.append((views, sharpened(self.target(own, batch, guess, batch is labelled), self.temperature)))
        logits, targets = mixed_pass(run.networks[own], groups, self.mixup)
        split = len(labelled) * len(groups[0][0])
        # The squared error is a mean over the classes too.
        weight = 2.5 * self.num_classes if self.unlabelled_weight is None else self.unlabelled_weight
        weight *= ramp(run.progress - self.warmup, self.unlabelled_ramp)
        return {
            "labelled": F.cross_entropy(logits[:split], targets[:split]),
            "unlabelled": weight * squared_error(logits[split:], targets[split:]),
            "prior": self.prior_weight * prior_divergence(logits.softmax(1), self.prior),
        }

    def target(self, own: int, batch: Batch, guess: Tensor, is_labelled: bool) -> Tensor:
        """Before sharpening."""
        return self.refined(own, batch, guess, batch.labels) if is_labelled else guess

    def refined(self, own: int, batch: Batch, guess: Tensor, classes: Tensor) -> Tensor:
        """w·onehot(classes) + (1 - w)·guess, with w the clean probability."""
        return torch.lerp(guess, F.one_hot(classes, self.num_classes).float(), self.trust[batch.index][:, own, None])
