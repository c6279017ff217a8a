"""Bai, Yang, Han, Yang, Li, Mao, Niu and Liu, "Understanding and improving early stopping for learning with noisy
labels", NeurIPS 2021.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from steadfit.methods.common import epochs_in, opening_epochs, steps_per_epoch
from steadfit.methods.mixmatch import mixed_pass, own_guesses, sharpened, squared_error, views_of
from steadfit.methods.registry import register
from steadfit.settings import setting
from steadfit.training.batch import Batch
from steadfit.training.method import Loss, Method, Stage

# The paper's rate of 1e-4 over its 2,700 steps: about as far as Adam can move a renewed weight.
RENEWAL_REACH = 0.27


def class_weights(kept: Tensor, given: Tensor) -> Tensor:
    """From counts of kept and of all rows by class: weights that give the kept rows the given labels' class shares."""
    given = given * (kept > 0)
    return given / given.sum() * kept.sum() / kept.clamp(min=1)


@register("pes")
class ProgressiveEarlyStopping(Method):
    """Later layers get fewer epochs on the noisy labels; training goes on with the rows that the result agrees with."""

    unrepeated_streams = (1,)

    warmup: float = setting(0.2, "share of the run that trains the whole network on every row", high=1)
    last_part: float = setting(0.05, "share that trains a renewed last stage and head", high=1)
    head: float = setting(0.025, "share that trains a renewed head alone", high=1)
    renewal_lr: float | None = setting(None, "Adam's rate for those two; by default 1e-4, and more over few steps")
    semi_supervised: bool = setting(False, "learn from the rejected rows too, with MixMatch")
    unlabelled_weight: float | None = setting(None, "λ_u of MixMatch at the end; by default 1.5 for each class")
    mixup: float = setting(4.0, "concentration of MixMatch's Beta distribution; 0 turns mixup off")

    def setup(self) -> None:
        self.kept = self.run.rows("kept", dtype=torch.bool)
        self.weights = self.run.buffer("weights", torch.ones(self.num_classes))

    def stages(self, epochs: int) -> Sequence[Stage]:
        stages = [Stage("warm-up", max(1, opening_epochs(self.warmup, epochs)))]
        left = epochs - stages[0].epochs
        # Where the body is all one part, renewing it would undo the warm-up, or the pretraining.
        last_part = self.last_part if len(self.run.networks[0].parts()) > 2 else 0
        for name, share, parts in (("last part", last_part, 2), ("head", self.head, 1)):
            if (length := min(epochs_in(share, epochs), left - 1)) > 0:
                lr = self.renewal_lr
                if lr is None:
                    lr = min(max(RENEWAL_REACH / (length * steps_per_epoch(self.run)), 1e-4), 1e-2)
                stages.append(Stage(name, length, renew=parts, freeze=True, adam_lr=lr, schedule="constant"))
                left -= length
        return [*stages, Stage("selection", left)]

    def begin_epoch(self) -> None:
        run = self.run
        if run.stage.name != "selection":
            return
        kept = run.scan(lambda x, _: run.networks[0](x).argmax(1), augmented=True) == run.labels
        # A class with no row left could never be predicted again, so it keeps them all.
        kept |= (torch.bincount(run.labels[kept], minlength=self.num_classes) == 0)[run.labels]
        self.kept[run.every_row] = kept
        self.weights.copy_(
            class_weights(torch.bincount(run.labels[kept], minlength=self.num_classes), run.class_counts)
        )

    def streams(self) -> Sequence[Tensor]:
        every_row = self.run.every_row
        if self.run.stage.name != "selection":
            return [every_row]
        kept = self.kept[every_row]
        return [every_row[kept], every_row[~kept]] if self.semi_supervised else [every_row[kept]]

    def step(self, batch: Batch) -> Loss:
        if batch.companions:
            return self.mix_match(batch, batch.companions[0])
        return F.cross_entropy(batch.logits(), batch.labels, self.weights)

    def mix_match(self, labelled: Batch, unlabelled: Batch) -> Loss:
        run = self.run
        groups = [(views_of(run, labelled), F.one_hot(labelled.labels, self.num_classes).float())]
        if len(unlabelled):
            views = views_of(run, unlabelled)
            groups.append((views, sharpened(own_guesses(run.networks[0], [groups[0][0], views])[1], 0.5)))
        logits, targets = mixed_pass(run.networks[0], groups, self.mixup)
        split = len(labelled) * len(groups[0][0])
        weight = 1.5 * self.num_classes if self.unlabelled_weight is None else self.unlabelled_weight
        weight *= min(len(unlabelled) / len(labelled), 1)
        return {
            "labelled": F.cross_entropy(logits[:split], targets[:split], self.weights.clamp(max=3)),
            "unlabelled": weight * run.progress * squared_error(logits[split:], targets[split:]),
        }
