"""`auto` on frozen features: expectation-maximisation over cross-validated learners.

A ridge regression on the given labels scores each row out of fold. The label model turns those scores into the
probability of each true class, and these are the targets of the next regression, then of the other learners. Last, the
label model weighs all their scores, for the audit and for the classifier alike.
"""

import time
from dataclasses import replace
from functools import reduce

import numpy as np

from steadfit.data.annotations import Annotations
from steadfit.data.batches import Inputs
from steadfit.data.folds import assign_folds
from steadfit.data.scores import Scores, Targets
from steadfit.label_model.model import Inference, LabelModel
from steadfit.learners import STACKED
from steadfit.learners.learner import CrossFit, Learner, Setup
from steadfit.learners.ridge import KernelRidge
from steadfit.models.network import Ensemble
from steadfit.pipeline.job import Job
from steadfit.pipeline.outcome import Outcome
from steadfit.progress import progress_bar

RIDGE_FOLDS = 10
FEWEST_ROWS_TO_STACK = 60


def train_stack(job: Job) -> Outcome:
    features, annotations, effort, runtime, network = (
        job.inputs,
        job.annotations,
        job.options.preset,
        job.runtime,
        job.network,
    )
    groups = len(np.unique(job.groups[job.labels >= 0]))

    def folds(count: int) -> np.ndarray:
        return assign_folds(job.labels, job.groups, max(1, min(count, groups)), runtime.seed)

    label_model = LabelModel(job.options.noise_rate, job.options.general.equal_classes)
    ridge = KernelRidge(effort.landmarks, runtime.seed)
    first, inference = runtime.ranks.once(
        lambda: _self_trained(ridge, label_model, features, annotations, folds(RIDGE_FOLDS), effort.rounds)
    )
    members, knows = [first], inference.better_than_chance
    if knows and groups >= 2 and network.rows >= FEWEST_ROWS_TO_STACK and (effort.stacks or network.joins_stack):
        heads = network.maker(features.shape), network.head_recipe, network.joins_stack
        setup = Setup(features, len(job.classes), effort, runtime, *heads, first.settings["ridge_penalty"])
        task = features, inference.posterior, folds(job.options.general.folds), first.scores.classes.numpy()
        members += [learner.cross_fit(*task) for kind in STACKED if (learner := kind(setup)).is_useful()]

    label_model = replace(label_model, equal_classes=inference.equal_classes, instance_dependent=knows)
    scores = reduce(Scores.joined, (member.scores for member in members))
    inference = runtime.ranks.once(lambda: label_model.infer(scores, annotations, features))
    weights = [
        float(w) / len(each.parts) for w, each in zip(inference.weights, members, strict=True) for _ in each.parts
    ]
    model = Ensemble([part for member in members for part in member.parts], weights, inference.bias)
    return Outcome(model, members, replace(inference, better_than_chance=knows))


def _self_trained(
    learner: Learner,
    label_model: LabelModel,
    features: Inputs,
    annotations: Annotations,
    folds: np.ndarray,
    rounds: int,
) -> tuple[CrossFit, Inference]:
    """Only the first round has seen nothing but the given labels, so it alone judges them and the classes' shares."""
    given, history = annotations.given, []
    targets = Targets.hard(given, annotations.num_classes)
    with progress_bar("Cross-validating", rounds) as show:
        for number in range(rounds):
            started = time.perf_counter()
            fitted = learner.cross_fit(features, targets, folds, annotations.named_classes)
            inference, scores = label_model.infer(fitted.scores, annotations, features), fitted.scores
            if number == 0:
                first, label_model = inference, replace(label_model, equal_classes=inference.equal_classes)
            best = (scores.logits @ inference.weights + inference.bias[scores.classes]).argmax(1, keepdim=True)
            accuracy = float((scores.classes.gather(1, best)[:, 0].numpy() == given)[given >= 0].mean())
            history.append(
                fitted.history[0] | {"validation_accuracy": accuracy, "seconds": time.perf_counter() - started}
            )
            show(number + 1)
            if not first.better_than_chance:
                break
            targets = replace(inference.posterior, weights=given >= 0)
    fitted = replace(fitted, history=history, settings=fitted.settings | {"rounds": len(history)})
    return fitted, replace(inference, better_than_chance=first.better_than_chance)
