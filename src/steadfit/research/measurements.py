"""One training, measured against the true labels. The measurements never reach the method."""

import math
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from steadfit.models.network import Ensemble
from steadfit.nn.losses import at
from steadfit.optim.cdr import ranked
from steadfit.optim.portable import Slot, scores_of
from steadfit.pipeline.job import Job
from steadfit.research.directions import Bias, Drift
from steadfit.training.batch import Batch
from steadfit.training.context import Context, Task
from steadfit.training.engine import train

BINS = 20
SETTLED = 0.25  # share of the run after which most methods have ended their warm-up
PROBED_ROWS, ROWS_OF_A_CLASS = 100, 10
RANKED_STEPS = 4  # of each epoch
LONGEST_WINDOW = 10

Line = dict[str, Any]


def memorisation(run: Context, truth: Tensor) -> dict[str, float]:
    """Returns what the networks predict for their training rows, whose true classes are `truth`, or -1."""
    model = Ensemble(run.networks).to(truth.device)
    predicted = run.scan(lambda x, _: model(x).argmax(1))
    is_wrong = (truth >= 0) & (truth != run.labels)
    hits = {
        "clean_learned": (predicted == run.labels)[truth == run.labels],
        "wrong_memorised": (predicted == run.labels)[is_wrong],
        "wrong_corrected": (predicted == truth)[is_wrong],
    }
    return {name: hit.float().mean().item() for name, hit in hits.items()}


class Watch:
    """`truth` has a class number for each row, or -1. Every labelled row trains, without augmentation."""

    def __init__(self, job: Job, truth: np.ndarray, noise_rate: float) -> None:
        self.job, self.name, self.method = job, job.options.method, job.network.method()
        self.recipe = replace(job.network.recipe, augment="none", validation=0.0, precision="float32")
        self.window = min(LONGEST_WINDOW, math.ceil(self.recipe.epochs / 5))
        rows, device = np.flatnonzero(job.labels >= 0), job.runtime.ranks.device
        self.task = Task(job.inputs, job.labels, len(job.classes), rows, rows[:0], noise_rate)
        self.truth, self.given = (torch.tensor(labels[rows], device=device) for labels in (truth, job.labels))
        self.is_wrong = (self.truth >= 0) & (self.truth != self.given)
        self.trained_on = self.given.clone()
        # For clean and wrong rows, in each bin of confidence: visits, and the sums of confidence and of weight.
        self.bins = torch.zeros(2 * BINS, 3, dtype=torch.float64)
        self.tables: dict[str, list[Line]] = defaultdict(list)

        shuffled = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0)).to(device)
        shuffled = shuffled[(self.truth[shuffled] >= 0) & (self.truth[shuffled] < len(job.classes))]
        self.wrong = shuffled[self.is_wrong[shuffled]][:PROBED_ROWS]
        place_in_class = pd.Series(0, self.truth[shuffled].tolist()).groupby(level=0).cumcount()
        self.followed = shuffled[torch.tensor(place_in_class.to_numpy() < ROWS_OF_A_CLASS)][:PROBED_ROWS]
        switchings = {"ce": [False], "gss-sb": [False, True]}.get(self.name, [])
        self.biases = {
            switching: Bias(*self._probe(self.wrong), self.recipe.lr, self.window) for switching in switchings
        }
        self.drift = Drift(*self._probe(self.followed), self.window) if self.name == "gss-sb" else None

    def _probe(self, index: Tensor) -> tuple[Tensor, Tensor, int]:
        x = self.job.inputs.take(torch.tensor(self.task.train_rows)[index.cpu()]).to(index.device)
        return x, self.truth[index], self.task.num_classes

    def measured(self) -> dict[str, list[Line]]:
        """Train, and return the lines of each table."""
        new_network, observers = (
            self.job.network.maker(self.job.inputs.shape)[1],
            (self._after_epoch, self._before_backward),
        )
        # One name for all, so that every method starts from the same weights and sees the same batches.
        train(self.task, self.method, self.recipe, new_network, self.job.runtime, "training", *observers)
        for place, (visits, confidence, weight) in enumerate(self.bins.tolist()):
            if visits:
                line = {"label": "wrong" if place >= BINS else "clean", "visits": int(visits)}
                self._note("gradient-weight", line | {"confidence": confidence / visits, "weight": weight / visits})
        if self.drift:
            self._note_drift(self.drift.distances())
        return self.tables

    def _note(self, table: str, line: Line) -> None:
        self.tables[table].append({"method": self.name} | line)

    def _before_backward(self, run: Context, batch: Batch) -> None:
        if (logits := batch.first_logits) is not None and logits.requires_grad:
            # The hook must not hold the batch, which holds the logits: the cycle would keep both in memory.
            index, labels, p = batch.index, batch.labels, logits.detach().softmax(1)
            logits.register_hook(lambda gradient: self._on_gradient(index, labels, p, gradient * len(index)))
        if self.name == "cdr" and run.step < RANKED_STEPS:
            self._rank_weights(run, batch)

    def _on_gradient(self, index: Tensor, labels: Tensor, p: Tensor, gradient: Tensor) -> None:
        self.trained_on[index] = (p - gradient).argmax(1)  # the gradient is p - onehot(that class)
        if len(self.method.run.history) + 1 > SETTLED * self.recipe.epochs:
            confidence, is_known = at(p, labels), self.truth[index] >= 0
            place = (confidence * BINS).long().clamp(0, BINS - 1) + BINS * self.is_wrong[index]
            sums = torch.stack([torch.ones_like(confidence), confidence, -at(gradient, labels)], 1)
            self.bins.index_add_(0, place.cpu(), (sums * is_known[:, None]).cpu().double())

    def _rank_weights(self, run: Context, batch: Batch) -> None:
        """Notes each layer's share of the weights that CDR lets follow the gradient."""
        network = run.networks[0]
        weights = {name: w for name, w in network.named_parameters() if w.ndim >= 2 and w.requires_grad}
        # A pass of its own, with batch norm's statistics set aside, so that training goes on undisturbed.
        buffers = {name: buffer.clone() for name, buffer in network.named_buffers()}
        loss = self.method.loss(torch.func.functional_call(network, buffers, (batch.inputs,)), batch)
        gradients = torch.autograd.grad(loss, list(weights.values()))  # type: ignore[arg-type]
        slots = [Slot(weight.detach(), gradient) for weight, gradient in zip(weights.values(), gradients, strict=True)]
        _, threshold = ranked(slots, run.noise_rate)
        for name, scores in zip(weights, scores_of(slots), strict=True):
            layer = {"layer": name.removesuffix(".weight"), "weights": scores.numel()}
            share = (scores >= threshold).sum().item() / scores.numel()
            self._note("critical-weights", {"epoch": len(run.history) + 1} | layer | {"share": share})

    def _after_epoch(self, run: Context) -> dict[str, float]:
        epoch = {"epoch": len(run.history) + 1}
        self._note("memorisation", epoch | memorisation(run, self.truth))
        difference = self.drift.after_epoch(run.networks[0]) if self.drift else {}
        for switching, bias in self.biases.items():
            if line := bias.after_epoch(run.networks[0], (self.trained_on if switching else self.given)[self.wrong]):
                self._note("gradient-bias", {"switching": switching, "window": self.window} | epoch | line | difference)
        return {}

    def _note_drift(self, distances: dict[str, Tensor]) -> None:
        epochs, positions = range(distances["features"].shape[1]), self.task.train_rows[self.followed.cpu().numpy()]
        means = {name: values.mean(0).tolist() for name, values in distances.items()}
        for i in epochs:
            for j in epochs:
                self._note("drift", {"epoch": i + 1, "other_epoch": j + 1} | {k: v[i][j] for k, v in means.items()})
        for place, position in enumerate(positions):
            row = {"row": self.job.examples.rows[position], "wrong": bool(self.is_wrong[self.followed[place]])}
            for i in epochs[self.window :]:
                moved = {name: values[place, i, i - self.window].item() for name, values in distances.items()}
                self._note("drift-by-row", row | {"window": self.window, "epoch": i + 1} | moved)
