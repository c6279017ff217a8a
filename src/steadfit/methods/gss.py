"""Yu, Jiang, Shi, Feng, Wang, Song and Sun, "How to prevent the continuous damage of noises to model training?",
CVPR 2023. Reconstructed from the abstract and the supplement's algorithms; the pool's rule is in `nn.switching`.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from steadfit.methods.co_teaching import both_networks, exchanged, small_losses
from steadfit.methods.common import ROWS_AT_ONCE, ramp, row_losses, warming_up
from steadfit.methods.dividemix import DivideMix
from steadfit.methods.registry import register
from steadfit.nn.switching import WARMUP, Confidence, draw_directions, opinion_of, updated_pool
from steadfit.settings import setting
from steadfit.training.batch import Batch
from steadfit.training.method import Loss, Method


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
    """Gradient switching inside DivideMix: a class drawn from the row's pool stands in for its label."""

    predicted_weight: float = setting(0.1, "λ1 of labelled rows, the weight of the predicted class in the pool")
    random_weight: float = setting(0.1, "λ2 of labelled rows, the weight of a random class")
    unlabelled_predicted_weight: float = setting(0.2, "λ1 of unlabelled rows")
    unlabelled_random_weight: float = setting(0.5, "λ2 of unlabelled rows")
    direction_weight: float = setting(0.5, "the drawn class's share of an unlabelled row's target", high=1)
    unlabelled_weight: float | None = setting(1.0, "λ_u; the paper adds the two losses as they are")

    def begin_epoch(self) -> None:
        run = self.run
        if warming_up(run, self.warmup):
            return
        opinions = run.scan(
            lambda x, index: torch.stack([opinion_of(net(x), run.labels[index]) for net in run.networks], 1)
        )
        self.divide(-opinions[:, :, 0].clamp(min=1e-37).log())
        # Here every row gets one vote an epoch; the steps visit the rows of the smaller set more often.
        for index in run.every_row.split(ROWS_AT_ONCE):
            for own, other in ((0, 1), (1, 0)):
                labelled = self.trust[index][:, own] > self.clean_threshold
                self.pools[own][index] = self.voted(
                    self.pools[own][index],
                    opinions[index, other],
                    run.labels[index],
                    torch.where(labelled, self.predicted_weight, self.unlabelled_predicted_weight),
                    torch.where(labelled, self.random_weight, self.unlabelled_random_weight),
                )

    def target(self, own: int, batch: Batch, guess: Tensor, is_labelled: bool) -> Tensor:
        drawn = draw_directions(self.pools[own][batch.index])
        if is_labelled:
            return self.refined(own, batch, guess, drawn)
        return torch.lerp(guess, F.one_hot(drawn, self.num_classes).float(), self.direction_weight)
