"""Fine-tuning an encoder under `auto`, as a challenger to the models on its frozen features.

It starts from a trained head, since a random head's gradients spoil the features before it has learned anything. It
learns the posterior, not the labels. And it is kept only if it clearly agrees with more held-out labels.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from steadfit.data.batches import Inputs
from steadfit.data.folds import validation_split
from steadfit.data.scores import Targets
from steadfit.label_model.beliefs import moved_to
from steadfit.label_model.inference import Inference
from steadfit.learners.networks import hidden_features
from steadfit.methods.posterior import FixedTargets
from steadfit.models.network import Ensemble
from steadfit.models.simple import Linear
from steadfit.pipeline.end_to_end import train_network
from steadfit.pipeline.job import Job
from steadfit.pipeline.outcome import Trained
from steadfit.progress import log
from steadfit.training.context import Task
from steadfit.training.engine import train
from steadfit.training.scoring import top_scores
from steadfit.wording import counted

HELD_OUT_SHARE, MOST_HELD_OUT = 0.2, 2000
CLEAR_LEAD, SPARE_ROWS = 1.645, 10  # standard errors, for a one-sided test at 5%; so that a handful of rows is no lead


def fine_tuning_job(job: Job) -> Job:
    """Returns the job of the encoder, which the user's settings for a network are meant for."""
    assert job.plan.fine_tuning
    settings = {"validation": min(HELD_OUT_SHARE, MOST_HELD_OUT / job.network.rows), **job.options.settings}
    return replace(job, plan=job.plan.fine_tuning, options=replace(job.options, settings=settings))


def fine_tuned_if_better(job: Job, frozen: Trained, inference: Inference) -> Trained:
    """Returns one of the two, with the reason. The frozen models' predictions are out of fold."""
    tuning, targets, candidates = fine_tuning_job(job), inference.posterior, inference.beliefs.classes
    labels = np.where(job.annotations.weights > 0, job.annotations.best_known, -1)
    is_held = validation_split(labels, job.fold_groups, tuning.network.recipe.validation, job.runtime.seed) == 1
    rows, held_out = np.flatnonzero(~is_held & (targets.weights > 0)), np.flatnonzero(is_held)
    groups, held_rows = job.fold_groups[held_out], counted(len(held_out), "held-out label")

    def agrees(predicted: np.ndarray) -> np.ndarray:
        return (candidates[held_out, predicted[held_out].argmax(1)] == labels[held_out]).astype(float)

    before = agrees(frozen.predicted)
    if not is_clear_lead(1 - before, groups):
        reason = f"the frozen features agree with {before.sum():,.0f} of {held_rows}, so no gain could be shown"
        return _explained(frozen, f"Fine-tuning was skipped: {reason}.")

    head, noise_rate = _trained_head(job, tuning, targets, rows), inference.beliefs.share_wrong(targets.likeliest)
    member = train_network(
        tuning, targets, rows, rows[:0], "fine-tuning", noise_rate, method=_towards(targets), head=head
    )
    model, predicted = Ensemble(member.parts).eval(), frozen.predicted.copy()
    with torch.no_grad():
        scores = top_scores(
            tuning.inputs, held_out, candidates, len(job.classes), lambda x, _: model(x), job.runtime.ranks
        )
    probabilities = scores.logits[:, :, 0].softmax(1).numpy()
    predicted[held_out] = moved_to(candidates[held_out], scores.classes.numpy(), probabilities)
    after = agrees(predicted)
    member.history[-1]["validation_accuracy"] = float(after.mean())
    figures = f"it agrees with {after.mean():.1%} of {held_rows}, and the frozen features with {before.mean():.1%}"
    if not is_clear_lead(after - before, groups):
        return _explained(frozen, f"The fine-tuned encoder is not kept, since it is not clearly better: {figures}.")
    tuned = Trained(model, [member], predicted, held_out, tuning.plan.representation)
    return _explained(tuned, f"The fine-tuned encoder is kept: {figures}.")


def is_clear_lead(gains: np.ndarray, groups: np.ndarray) -> bool:
    """McNemar's test on each row's gain of 1, 0 or -1. A group's rows succeed or fail together, so they are summed."""
    by_group = np.bincount(groups, gains)
    return bool(by_group.sum() > CLEAR_LEAD * math.sqrt(np.square(by_group).sum() + SPARE_ROWS))


def _trained_head(job: Job, tuning: Job, targets: Targets, rows: np.ndarray) -> dict[str, Tensor]:
    """Returns the weights of a linear head on the encoder's own output, which has seen only `rows`."""
    network = tuning.network.maker(tuning.inputs.shape)[1]()
    features = hidden_features(network, tuning.inputs, job.runtime.ranks).take(torch.arange(len(tuning.inputs)))
    mean, spread = features.mean(0), features.var(0).mean().sqrt().clamp(min=1e-6)
    standard = Inputs(((features - mean) / spread).numpy())
    task = Task(standard, targets.likeliest, targets.num_classes, rows, rows[:0], weights=targets.weights)

    def new_head() -> Linear:
        linear = Linear(list(standard.shape), targets.num_classes)
        torch.nn.init.zeros_(linear.head.weight)  # on few rows, the steps would not outweigh a random start
        return linear

    head = train(task, _towards(targets), job.network.head_recipe, new_head, job.runtime, "head").networks[0].head.cpu()
    weight = head.weight.detach() / spread
    return {"weight": weight, "bias": head.bias.detach() - weight @ mean}


def _towards(targets: Targets) -> FixedTargets:
    return FixedTargets().set_targets(targets.classes, targets.probabilities)


def _explained(trained: Trained, reason: str) -> Trained:
    log.info(reason)
    return trained._replace(reasons=(reason,))
