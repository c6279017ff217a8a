"""Our own variant of gradient switching. The GSS paper leaves it to future work to adjust the pools adaptively."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from steadfit.label_model.anchors import most_confident
from steadfit.methods.common import ROWS_AT_ONCE
from steadfit.methods.registry import register
from steadfit.nn.switching import draw_directions, opinion_of, updated_pool
from steadfit.settings import setting
from steadfit.training.batch import Batch
from steadfit.training.method import Loss, Method

ANCHORS = 0.4  # the most confident share of each predicted class, on which wrong labels are counted
PROBE_SHARE, MOST_PROBES = 0.1, 500  # the rows that it sets aside itself if none are held out


def gap_between(trained_accuracy: float, unseen_accuracy: float, unseen_rows: int) -> float:
    """How much more often the network predicts a label that it trains on, less a standard error."""
    return trained_accuracy - unseen_accuracy - math.sqrt(unseen_accuracy * (1 - unseen_accuracy) / unseen_rows)


def contradicted_share(confidence: Tensor, predicted: Tensor, labels: Tensor) -> float:
    """The noise rate, as how often the labels contradict the most confident predictions."""
    return (predicted != labels)[most_confident(predicted, confidence, ANCHORS)].float().mean().item()


@register("gss-adaptive")
class AdaptiveSwitching(Method):
    """Our variant of gss-sb, whose switching starts and grows as the network memorises wrong labels.

    The strength, gain·gap·noise rate, takes the place of the paper's e/E. It never falls, since a gap that the
    switching has closed would open again. Right labels leave a gap too, which is why the noise rate scales it.
    """

    gain: float = setting(8.0, "the switching's strength, as a multiple of the gap times the noise rate")
    predicted_weight: float = setting(2.0, "λ1, the weight of the predicted class in the pool")
    random_weight: float | None = setting(None, "λ2, the weight of a random class; by default the noise rate")

    def setup(self) -> None:
        run = self.run
        self.pool = run.class_rows("pool", start=None)
        self.opinions = run.rows("opinions", 3)  # from each row's latest visit
        self.strength = run.buffer("strength", torch.zeros(()))
        self.best_accuracy = run.buffer("best_accuracy", torch.zeros(()))  # on rows that are not trained on
        probes = 0 if run.validates else min(math.ceil(PROBE_SHARE * run.num_rows), MOST_PROBES)
        order = run.every_row[torch.randperm(run.num_rows)]
        self.probes, self.trained = order[:probes], order[probes:].sort().values

    def streams(self) -> Sequence[Tensor]:
        return [self.trained]

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        self.opinions[batch.index] = opinion_of(logits, batch.labels)
        return F.cross_entropy(logits, draw_directions(self.pool[batch.index]))

    def begin_epoch(self) -> None:
        run = self.run
        if not run.epoch:
            return
        _, last_confidence, last_predicted = self.opinions[run.every_row].T
        is_visited = last_confidence > 0
        trained_accuracy = (last_predicted == run.labels)[is_visited].float().mean().item()
        confidence, predicted, labels = self.unseen_predictions()
        # The best accuracy so far, since a high learning rate makes it dip in single epochs without any memorising.
        unseen_accuracy = self.best_accuracy.clamp_(min=(predicted == labels).float().mean().item()).item()
        gap = gap_between(trained_accuracy, unseen_accuracy, len(labels))
        noise_rate = contradicted_share(confidence, predicted, labels)
        strength = self.strength.clamp_(min=min(self.gain * gap * noise_rate, 1.0)).item()
        if not strength:
            return
        weights = self.predicted_weight, noise_rate if self.random_weight is None else self.random_weight
        for index in self.trained.split(ROWS_AT_ONCE):
            pool, opinions = self.pool[index], self.opinions[index]
            self.pool[index] = updated_pool(pool, opinions, run.labels[index], strength, *weights)

    def unseen_predictions(self) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the confidence, the predicted class and the given label of the rows that are not trained on."""
        run = self.run

        def likeliest(x: Tensor, _: Tensor | None = None) -> Tensor:
            return torch.stack(tuple(run.networks[0](x).softmax(1).max(1)), 1)

        found = run.scan_held_out(likeliest) if run.validates else run.scan(likeliest, among=self.probes)
        return found[:, 0], found[:, 1].long(), run.held_out_labels if run.validates else run.labels[self.probes]
