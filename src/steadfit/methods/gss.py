"""Yu, Jiang, Shi, Feng, Wang, Song and Sun, "How to prevent the continuous damage of noises to model training?",
CVPR 2023. Reconstructed from the abstract and the supplement's algorithms; the pool's rule is in `nn.switching`.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from steadfit.methods.co_teaching import both_networks, exchanged, small_losses
from steadfit.methods.common import ROWS_AT_ONCE, mixed, mixup_draw, prior_divergence, ramp, row_losses, warming_up
from steadfit.methods.dividemix import DivideMix
from steadfit.methods.mixmatch import FULL_MIXING, sharpened
from steadfit.methods.registry import register
from steadfit.nn.switching import WARMUP, Confidence, draw_directions, opinion_of, updated_pool
from steadfit.settings import setting
from steadfit.training.batch import Batch
from steadfit.training.method import Loss, Method

MIXING_EPOCHS = 30  # in a shorter run, mixup slows learning more than it holds back memorising


class Switching(Method):
    """A pool of directions for each network and row."""

    confidence: Confidence = setting("predicted", "whose probability scales the predicted class's weight")
    renormalise: bool = setting(False, "rescale the pool after each update, so that old evidence fades")

    def setup(self) -> None:
        super().setup()
        self.pools = [self.run.class_rows(f"pool{i}", start=None, tables=self.networks) for i in range(self.networks)]

    def voted(
        self,
        pool: Tensor,
        opinion: Tensor,
        labels: Tensor,
        predicted_weight: float | Tensor,
        random_weight: float | Tensor,
    ) -> Tensor:
        progress = (self.run.epoch + 1) / self.run.stage.epochs
        return updated_pool(
            pool,
            opinion,
            labels,
            progress,
            predicted_weight,
            random_weight,
            confidence=self.confidence,
            renormalise=self.renormalise,
        )


@register("gss-sb")
class SingleBranch(Switching):
    """Gradient switching with one network: each row is trained towards a class drawn from its own pool."""

    predicted_weight: float = setting(2.0, "λ1, the weight of the predicted class in the pool")
    random_weight: float = setting(1.0, "λ2, the weight of a random class")
    warmup: float = setting(WARMUP, "share of the run before switching starts", high=1)

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        if warming_up(self.run, self.warmup):
            return F.cross_entropy(logits, batch.labels)
        pool, opinion = self.pools[0][batch.index], opinion_of(logits, batch.labels)
        self.pools[0][batch.index] = self.voted(pool, opinion, batch.labels, self.predicted_weight, self.random_weight)
        return F.cross_entropy(logits, draw_directions(pool))


def subset_share(progress: float, noise_rate: float, turn: float, climb: float) -> float:
    """R: from 1 down to 1 - τ at `turn`, as in co-teaching, then back up with slope 1/`climb`."""
    if progress <= turn:
        return 1 - noise_rate * ramp(progress, turn)
    return min(1 - noise_rate + ramp(progress - turn, climb), 1)


@register("gss-db")
class DualBranch(Switching):
    """Gradient switching with two networks, which pick small-loss rows and fill the pools for each other."""

    networks = 2
    needs_noise_rate = True

    predicted_weight: float = setting(2.0, "λ1, the weight of the predicted class in the pool")
    random_weight: float = setting(0.5, "λ2, the weight of a random class")
    warmup: float = setting(WARMUP, "share of the run before switching starts", high=1)
    turn: float = setting(0.05, "share of the run at which the subsets are smallest", high=1)
    climb: float = setting(0.05, "they are whole again after this share of the run times the noise rate")

    def step(self, batch: Batch) -> Loss:
        logits, losses = both_networks(batch)
        picks = small_losses(losses, 1 - subset_share(batch.progress, self.run.noise_rate, self.turn, self.climb))
        if warming_up(self.run, self.warmup):
            return exchanged(losses, picks)
        switched = []
        for own, other in ((0, 1), (1, 0)):
            pool, opinion = self.pools[own][batch.index], opinion_of(logits[other], batch.labels)
            switched.append(row_losses(logits[own], draw_directions(pool)))
            voted = self.voted(pool, opinion, batch.labels, self.predicted_weight, self.random_weight)
            self.pools[own][batch.index] = torch.where(picks[other, :, None], voted, pool)
        return exchanged(torch.stack(switched), picks)


@register("gss-ssl")
class SemiSupervised(Switching, DivideMix):
    """Gradient switching on DivideMix's division: unlabelled rows learn both networks' guess and a drawn class."""

    predicted_weight: float = setting(0.1, "λ1 of labelled rows, the weight of the predicted class in the pool")
    random_weight: float = setting(0.1, "λ2 of labelled rows, the weight of a random class")
    unlabelled_predicted_weight: float = setting(0.2, "λ1 of unlabelled rows")
    unlabelled_random_weight: float = setting(0.5, "λ2 of unlabelled rows")
    direction_weight: float = setting(0.1, "the drawn class's share of an unlabelled row's target", high=1)
    unlabelled_weight: float | None = setting(
        1.0, "λ_u, an unlabelled row's weight; the paper adds the losses as they are"
    )
    unlabelled_ramp: float = setting(0.9, "share of the run over which λ_u rises after the warm-up", high=1)
    mixup: float | None = setting(  # type: ignore[assignment]
        None,
        f"concentration of the Beta distribution, or 0 for none; by default 4 from {MIXING_EPOCHS} epochs on",
    )

    def setup(self) -> None:
        super().setup()
        self.guesses = self.run.class_rows("guesses", tables=8)  # only a guess's leading classes matter

    def begin_epoch(self) -> None:
        run = self.run
        if warming_up(run, self.warmup):
            return
        self.divide(predictions := self.predictions())
        for index in run.every_row.split(ROWS_AT_ONCE):
            both = [
                own.probabilities.new_zeros(len(index), self.num_classes).scatter_(
                    1, own.classes[index], own.probabilities[index]
                )
                for own in predictions
            ]
            self.guesses[index] = (both[0] + both[1]) / 2
            for own, other in ((0, 1), (1, 0)):
                labelled = self.trust[index][:, own] > self.clean_threshold
                self.pools[own][index] = self.voted(
                    self.pools[own][index],
                    opinion_of(both[other].log(), run.labels[index]),
                    run.labels[index],
                    torch.where(labelled, self.predicted_weight, self.unlabelled_predicted_weight),
                    torch.where(labelled, self.random_weight, self.unlabelled_random_weight),
                )

    def end_epoch(self) -> None:
        self.run.refresh_norms()  # most of a batch can be strong views

    def streams(self) -> Sequence[Tensor]:
        return [self.run.every_row]

    def step(self, batch: Batch) -> Loss:
        if warming_up(self.run, self.warmup):
            return super().step(batch)
        guess = self.guesses[batch.index]
        first, second = (self.terms(own, batch, guess) for own in range(2))
        return {name: first[name] + second[name] for name in first}

    def terms(self, own: int, batch: Batch, guess: Tensor) -> dict[str, Tensor]:
        """One network's. Both sets have the same loss, a cross-entropy, in which an unlabelled row weighs λ_u."""
        labelled = self.trust[batch.index][:, own] > self.clean_threshold
        targets = self.targets(own, batch, guess, labelled)
        # The guess was made on the plain row, so it has something to teach about a strong view.
        usual = batch.view() if own else batch.inputs
        inputs = usual.where(labelled.view(-1, *[1] * (usual.ndim - 1)), batch.view(strong=True))
        mix = self.mix(labelled)
        logits = self.run.networks[own].mixed_outputs(inputs, *mix)[1]

        weights = torch.stack([labelled.float(), ~labelled * self.ramped_weight(default=1.0)])[:, :, None]
        # Cross-entropy is linear in the target, so each part of a mixed row can keep its own weight.
        losses = [F.cross_entropy(logits, mixed(targets * part, *mix), reduction="sum") for part in weights]
        total = weights.sum().clamp(min=1)
        prior = self.prior_weight * prior_divergence(logits.softmax(1), self.prior)
        return {"labelled": losses[0] / total, "unlabelled": losses[1] / total, "prior": prior}

    def targets(self, own: int, batch: Batch, guess: Tensor, labelled: Tensor) -> Tensor:
        drawn = draw_directions(self.pools[own][batch.index])
        refined = sharpened(self.refined(own, batch, guess, drawn), self.temperature)
        # Sharpened before the blend, or the drawn class, which is mostly a random one, would outweigh the guess.
        direction = F.one_hot(drawn, self.num_classes).float()
        return refined.where(
            labelled[:, None], sharpened(guess, self.temperature).lerp(direction, self.direction_weight)
        )

    def mix(self, labelled: Tensor) -> tuple[Tensor, Any]:
        """Partners, and the rows' own weight, which stays on the device."""
        concentration = 4.0 * (self.run.stage.epochs >= MIXING_EPOCHS) if self.mixup is None else self.mixup
        partners, weight = mixup_draw(labelled, concentration)
        return partners, 1 - (1 - weight) * ((~labelled).float().mean() / FULL_MIXING).clamp(max=1)
