"""Cross-validated learners on frozen features. They judge the labels, and under `auto` they are the classifier too.

A ridge regression, and boosted trees on a table, score each row out of fold. The target says what they learn, and when.
"""

import math
import time
from dataclasses import replace
from functools import reduce

import numpy as np
from torch import nn

from steadfit.data.scores import Scores, Targets
from steadfit.effort import EFFORTS
from steadfit.features.blocks import Features
from steadfit.label_model.inference import Inference
from steadfit.learners import STACKED
from steadfit.learners.boosted_trees import Boosting
from steadfit.learners.learner import CrossFit, Learner, Setup
from steadfit.learners.ridge import BANDWIDTHS, KernelRidge
from steadfit.models.boosted import BoostedTrees
from steadfit.models.calibration import Stack
from steadfit.models.forest import Forest
from steadfit.pipeline.job import Job
from steadfit.pipeline.outcome import Judges, Trained
from steadfit.targets.classes import Classes
from steadfit.targets.target import Target

RIDGE_FOLDS = 10
FEWEST_ROWS_TO_STACK = 60
CLEAR_LEAD, SPARE_ROWS = 2.0, 10  # standard errors; so that a handful of rows is no lead
LEAST_GAIN = 0.03  # of the errors, to be worth learners that take ten times as long
# What trees must take off the held-out log loss to be kept: for each megabyte beyond the free ones, and at most.
FREE_MEGABYTES, PRICE_OF_MEGABYTE, HIGHEST_PRICE = 1, 0.0005, 0.005


class Learners:
    """Those of one job. They keep what they have tuned for the rounds that follow."""

    def __init__(self, job: Job, own: Learner | None) -> None:
        self.job, self.own, self.setup = job, own, setup_of(job)
        effort, self.folds = self.setup.effort, job.folds(job.options.general.folds)
        self.can_stack = bool(self.folds.any()) and job.network.rows >= FEWEST_ROWS_TO_STACK
        self.boosting = Boosting(self.setup, job.target.grower)
        self.boosts = bool(self.can_stack and self.boosting.is_useful())
        self.ridge = KernelRidge(effort.landmarks_for(self.setup.num_classes, self.boosts), job.runtime.seed)
        self.ridge_folds = job.folds(RIDGE_FOLDS)
        self.history: list[dict[str, object]] = []
        self.is_smooth = True  # whether the classes are smooth in the features, as far as trees would show otherwise

    def first(self) -> list[CrossFit]:
        """Returns models of the given labels."""
        given = self.job.given_targets
        regression, learners = self.regressed(given), list[Learner]([self.boosting] * self.boosts)
        if self.boosts and regression.name != "ridge":
            # On a weak table a straight line is hard to beat, and its scores do not level off where the labels do.
            learners.append(KernelRidge(self.ridge.landmarks, self.job.runtime.seed, BANDWIDTHS[:1]))
        if self.own and self.folds.any():  # ours judge beside it, or its blind spots would pass for wrong labels
            learners.append(self.own)
        members = [regression, *self.beside(regression, learners, given)]
        if self.boosts:
            ours, trees = (_agrees(member.scores, given) for member in members[:2])
            lead = (ours - trees).sum()
            by_chance = CLEAR_LEAD * math.sqrt(np.abs(ours - trees).sum() + SPARE_ROWS)  # McNemar's test
            self.is_smooth = lead > max(by_chance, LEAST_GAIN * (len(trees) - trees.sum()))
        return members

    def fitted(self, ridge: KernelRidge, targets: Targets, candidates: np.ndarray) -> CrossFit:
        return self.job.runtime.ranks.once(
            lambda: ridge.cross_fit(self.job.inputs, self.counted(targets), self.ridge_folds, candidates)
        )

    def trees(self, is_quick: bool) -> Boosting:
        """Returns boosting that no earlier fit bounds."""
        return Boosting(replace(self.setup, effort=EFFORTS["quick"]) if is_quick else self.setup, self.boosting.grower)

    def regressed(self, targets: Targets) -> CrossFit:
        job, started = self.job, time.perf_counter()
        fitted = self.fitted(self.ridge, targets, job.annotations.named_classes)
        accuracy, seconds = float(_agrees(fitted.scores, job.given_targets).mean()), time.perf_counter() - started
        self.history.append(fitted.history[0] | {"validation_accuracy": accuracy, "seconds": seconds})
        return replace(fitted, history=self.history, settings=fitted.settings | {"rounds": len(self.history)})

    def further(self, regression: CrossFit, name: str = "") -> list[Learner]:
        """Returns the dearer learners that promise to pay. `name` sets their checkpoints apart."""
        stacks = self.setup.effort.stacks
        is_promising = stacks == "always" or (stacks == "promising" and self.is_smooth and not self.own)
        setup = replace(self.setup, ridge_penalty=regression.settings["ridge_penalty"], is_promising=is_promising)
        setup = replace(setup, runtime=setup.runtime.within(name)) if name else setup
        return [learner for kind in STACKED if self.can_stack and (learner := kind(setup)).is_useful()]

    def beside(self, regression: CrossFit, learners: list[Learner], targets: Targets) -> list[CrossFit]:
        candidates = regression.scores.classes.numpy()
        return [
            # The user's estimator may take no weights.
            each.cross_fit(
                self.job.inputs, targets if each is self.own else self.counted(targets), self.folds, candidates
            )
            for each in learners
        ]

    def inferred(self, members: list[CrossFit], first: Inference | None = None) -> Inference:
        return self.job.runtime.ranks.once(lambda: self.job.target.infer(_scores(members), first))

    def counted(self, targets: Targets) -> Targets:
        """Returns them with copies counted once."""
        return replace(targets, weights=targets.weights / self.job.target.copies)


def judge_by_stack(job: Job, own: Learner | None = None, first_learners_only: bool = False) -> Judges:
    learners = Learners(job, own)
    return Judges(*job.target.judge(learners, first_learners_only), lambda: job.inputs, learners)


def train_stack(job: Job, judges: Judges, inference: Inference) -> Trained:
    assert judges.learners
    job = judges.learners.job  # which knows the noisy slices
    members = job.target.train(judges.learners, judges.members, judges.inference, inference)
    places, link, predicted = job.runtime.ranks.once(lambda: _without_idle_trees(job.target, members, inference))
    kept = [members[place] for place in places]
    model = Stack([part for member in kept for part in member.parts], [len(member.parts) for member in kept], link)
    idle = [member.name for place, member in enumerate(members) if place not in places]
    reasons = [f"The {name} were left out of the model, since they add too little for their size." for name in idle]
    return Trained(model, kept, predicted, reasons=() if judges.learners.own else tuple(reasons))


def _without_idle_trees(
    target: Target, members: list[CrossFit], inference: Inference
) -> tuple[list[int], nn.Module, np.ndarray]:
    """Returns the places of the members to keep, their link, and what it predicts out of fold.

    Trees make up most of a model's size and of its time for a row, also where the link gives them no weight.
    """

    def linked(places: list[int]) -> tuple[list[int], nn.Module, np.ndarray]:
        return places, *target.link(_scores([members[place] for place in places]), inference)

    def loss(predicted: np.ndarray) -> float:
        losses = -(inference.beliefs.posterior * np.log(predicted + 1e-9)).sum(1)
        return float(np.average(losses, weights=inference.weights))

    best = linked(list(range(len(members))))
    for place, member in enumerate(members):
        if isinstance(target, Classes) and (price := _price(member)) > 0:
            fewer = linked([other for other in best[0] if other != place])
            if loss(fewer[2]) < loss(best[2]) + price:
                best = fewer
    return best


def _price(member: CrossFit) -> float:
    trees = [part for part in member.parts if isinstance(part, BoostedTrees | Forest)]
    megabytes = sum(buffer.nbytes for part in trees for buffer in part.buffers()) / 1e6
    return min(PRICE_OF_MEGABYTE * (megabytes - FREE_MEGABYTES), HIGHEST_PRICE) if trees else 0.0


def setup_of(job: Job) -> Setup:
    features, network = job.inputs, job.network
    heads = network.maker(features.shape), network.head_recipe, network.is_asked_for
    return Setup(
        features,
        job.table_width,
        job.plan.representation.table_columns if isinstance(job.plan.representation, Features) else 0,
        job.annotations.num_classes,
        job.options.preset,
        job.runtime,
        *heads,
        job.examples.schema.has_classes,
    )


def _scores(members: list[CrossFit]) -> Scores:
    return reduce(Scores.joined, (member.scores for member in members))


def _agrees(scores: Scores, given: Targets) -> np.ndarray:
    best = scores.classes.gather(1, scores.logits[:, :, 0].argmax(1, keepdim=True))[:, 0].numpy()
    return (best == given.likeliest)[given.weights > 0].astype(float)
