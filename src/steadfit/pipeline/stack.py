"""`auto` on frozen features: expectation-maximisation over cross-validated learners.

A ridge regression, and boosted trees on a table, score each row out of fold from the given labels. The label model
weighs from those scores whether there is noise. If there is, the probabilities of the true classes are the targets of
further rounds. Last, the label model weighs all scores, for the audit and for the classifier alike.
"""

import math
import time
from dataclasses import replace
from functools import reduce

import numpy as np

from steadfit.data.folds import assign_folds
from steadfit.data.scores import Scores, Targets
from steadfit.features.blocks import Features
from steadfit.label_model.model import Inference, LabelModel
from steadfit.learners import STACKED
from steadfit.learners.boosted_trees import Boosting
from steadfit.learners.learner import CrossFit, Learner, Setup
from steadfit.learners.ridge import BANDWIDTHS, KernelRidge
from steadfit.models.calibration import Stack
from steadfit.pipeline.job import Job
from steadfit.pipeline.outcome import Outcome
from steadfit.progress import progress_bar

RIDGE_FOLDS = 10
FEWEST_ROWS_TO_STACK = 60
CLEAR_LEAD, SPARE_ROWS = 2.0, 10  # standard errors; so that a handful of rows is no lead
LEAST_GAIN = 0.03  # of the errors, to be worth learners that take ten times as long


def train_stack(job: Job, own: Learner | None = None) -> Outcome:
    """`own` is the user's estimator. Our learners judge beside it, or its blind spots would pass for wrong labels."""
    setup, annotations, ranks = _setup(job), job.annotations, job.runtime.ranks
    features, effort, given = setup.features, setup.effort, job.given_targets
    groups = len(np.unique(job.fold_groups[given.weights > 0]))
    ridge_folds, folds = (
        assign_folds(given.likeliest, job.fold_groups, max(1, min(count, groups)), job.runtime.seed)
        for count in (RIDGE_FOLDS, job.options.general.folds)
    )
    can_stack = groups >= 2 and job.network.rows >= FEWEST_ROWS_TO_STACK
    boosting = Boosting(setup)
    boosts = can_stack and boosting.is_useful()
    landmarks = (
        min(effort.landmarks, effort.landmarks_per_class * (setup.num_classes - 1)) if boosts else effort.landmarks
    )
    ridge, history = KernelRidge(landmarks, job.runtime.seed), []

    def regressed(targets: Targets) -> CrossFit:
        started = time.perf_counter()
        fitted = ranks.once(lambda: ridge.cross_fit(features, targets, ridge_folds, annotations.named_classes))
        accuracy = float(_agrees(fitted.scores, given).mean())
        history.append(fitted.history[0] | {"validation_accuracy": accuracy, "seconds": time.perf_counter() - started})
        return replace(fitted, history=history, settings=fitted.settings | {"rounds": len(history)})

    def others(learners: list[Learner], targets: Targets) -> list[CrossFit]:
        return [learner.cross_fit(features, targets, folds, regression.scores.classes.numpy()) for learner in learners]

    def inferred(members: list[CrossFit], earlier: Inference | None) -> Inference:
        assumed = job.options.noise_rate == 0, job.options.general.equal_classes
        label_model = LabelModel(*assumed, job.is_perceptual and is_smooth, earlier=earlier)
        scores = reduce(Scores.joined, (member.scores for member in members))
        return ranks.once(lambda: label_model.infer(scores, annotations, features))

    regression = regressed(given)
    # On a weak table a straight line is hard to beat, and its scores do not level off where the labels do.
    line = KernelRidge(landmarks, job.runtime.seed, BANDWIDTHS[:1])
    learners: list[Learner] = [] if not boosts else [boosting] if regression.name == "ridge" else [boosting, line]
    members = [regression, *others([*learners, own] if own and groups >= 2 else learners, given)]
    # Where a kernel beats trees, or matches them on many measurements, the classes are smooth in the features.
    lead, gain = _lead(regression.scores, members[1].scores, given) if boosts else (math.inf, 1.0)
    is_smooth = lead > -CLEAR_LEAD if job.is_perceptual else lead > CLEAR_LEAD and gain > LEAST_GAIN
    inference = first = inferred(members, None)
    if first.better_than_chance:
        is_told = first.is_told or bool(job.options.general.equal_classes)
        # Trees would only learn the first round's scores back from the posterior, and with them the held-out labels.
        retrains = is_told or (is_smooth and first.kinds.get("none", 0) < 0.5)
        rounds = (effort.rounds - 1) * retrains
        if rounds and setup.num_classes > regression.scores.classes.shape[1]:
            members = members[:1]  # their candidates would not be the next round's
        with progress_bar("Cross-validating", rounds) as show:
            for number in range(rounds):
                if number:
                    inference = inferred(members, first)
                members[0] = regression = regressed(replace(inference.posterior, weights=given.weights))
                show(number + 1)

        is_promising = effort.stacks == "always" or (effort.stacks == "promising" and is_smooth and not own)
        setup = replace(setup, ridge_penalty=regression.settings["ridge_penalty"], is_promising=is_promising)
        later: list[Learner] = [learner for kind in STACKED if can_stack and (learner := kind(setup)).is_useful()]
        if later and rounds:
            inference = inferred(members, first)
        is_new = bool(first.lesson and first.lesson.is_material) or not annotations.are_votes  # trees know the votes
        later += [boosting] * (boosts and is_told and is_new)
        members += others(later, inference.posterior if retrains else given)
        if later or rounds:
            inference = inferred(members, first)
    parts = [part for member in members for part in member.parts]
    return Outcome(Stack(parts, [len(member.parts) for member in members], inference.calibration), members, inference)


def _setup(job: Job) -> Setup:
    features, network, representation = job.inputs, job.network, job.plan.representation
    width = representation.table_width if isinstance(representation, Features) else 0
    heads = network.maker(features.shape), network.head_recipe, network.is_asked_for
    return Setup(features, width, len(job.classes), job.options.preset, job.runtime, *heads)


def _agrees(scores: Scores, given: Targets) -> np.ndarray:
    best = scores.classes.gather(1, scores.logits[:, :, 0].argmax(1, keepdim=True))[:, 0].numpy()
    return (best == given.likeliest)[given.weights > 0].astype(float)


def _lead(scores: Scores, rival: Scores, given: Targets) -> tuple[float, float]:
    """In accuracy: in standard errors (McNemar's test), and as a share of the rival's errors."""
    theirs = _agrees(rival, given)
    lead = _agrees(scores, given) - theirs
    return lead.sum() / math.sqrt(np.abs(lead).sum() + SPARE_ROWS), lead.sum() / (len(theirs) - theirs.sum() + 1)
