"""The one path of every fit: score out of fold, infer the true labels, train."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import torch

from steadfit.audit.finding import Evidence
from steadfit.audit.summary import Audit, audit
from steadfit.data.weights import class_weights
from steadfit.errors import warn
from steadfit.features.embedding import Embedding
from steadfit.features.representations import AsGiven
from steadfit.hardware import one_thread
from steadfit.label_model.inference import Inference
from steadfit.learners.estimator import OwnEstimator
from steadfit.pipeline.end_to_end import train_end_to_end
from steadfit.pipeline.fine_tuning import fine_tuned_if_better
from steadfit.pipeline.job import Job
from steadfit.pipeline.judging import judge, judging_reason
from steadfit.pipeline.outcome import DataFacts, Facts, Fitted, Trained
from steadfit.pipeline.predictor import Predictor
from steadfit.pipeline.stack import train_stack
from steadfit.training.engine import Observer
from steadfit.training.seeds import own_randomness

FEW_ROWS, FEW_CELLS = 5000, 1_000_000  # a fit on features within both takes seconds on one thread


def fit(job: Job, observer: Observer | None = None, own: OwnEstimator | None = None) -> Fitted:
    with nullcontext() if own else _threads_for(job), own_randomness(job.runtime.ranks.device):
        judges = judge(job, own)
        embedding = Embedding(judges.features()) if len(job.annotations.checks) else None
        directions = embedding.directions if embedding else None
        inference = _checked(job, judges.inference, directions)
        if job.is_cross_validated:
            trained = train_stack(job, judges, inference)
            if job.plan.fine_tuning:
                trained = fine_tuned_if_better(job, trained, inference)
        else:
            trained = train_end_to_end(job, inference, observer)

        # A given rate moves the audit alone. A RUN keeps the beliefs without checks, so that answers can change later.
        unchecked = _held_to_given_rate(job, judges.inference)
        unchecked = replace(unchecked, beliefs=replace(unchecked.beliefs, predicted=trained.predicted))
        inference = _checked(job, unchecked, directions)
        held_out = np.zeros(0, np.int64) if own else trained.held_out  # the user's estimator predicts without the stack
        evidence = Evidence(job.examples, job.target, inference, job.features, job.likeness)
        predictor = None if own else _predictor(job, trained, inference.posterior.counts)
        predict = partial(predictor.probabilities, ranks=job.runtime.ranks) if predictor else None
        found = audit(replace(evidence, held_out=held_out, predict=predict, directions=directions))
        if (checks := job.annotations.checks).sampled.any():
            checked = job.target.checked(unchecked.beliefs, checks, directions)
            found = job.target.measured(
                found, checked, embedding, inference.weights, job.is_cross_validated and not own
            )
        predictor = _own(job, own, inference, found) if own else predictor
    assert predictor
    facts, votes = _facts(job, trained, found), None if job.examples.schema.votes is None else job.examples.votes
    return Fitted(
        predictor, found, _history(trained), facts, unchecked.beliefs.compact(), votes=votes, held_out=held_out
    )


def fit_without_audit(job: Job, observer: Observer | None = None) -> tuple[Predictor, pd.DataFrame]:
    """Returns the classifier and its history. Folds are trained only if the training itself needs them."""
    if (
        job.is_cross_validated
        or len(job.annotations.checks)
        or (job.needs_noise_rate and job.options.noise_rate is None)
    ):
        fitted = fit(job, observer)
        return fitted.predictor, fitted.history
    with _threads_for(job), own_randomness(job.runtime.ranks.device):
        trained = train_end_to_end(job, None, observer)
    return _predictor(job, trained, job.given_targets.counts), _history(trained)


def method_reason(job: Job) -> str:
    if job.is_cross_validated:
        return (
            "Method: cross-validated models, weighted by how well they explain the given labels; "
            "where those show noise, the models are trained again on the probable true ones."
        )
    recipe = job.network.recipe
    length = f"{recipe.epochs} epochs of {recipe.optimizer}"
    if job.options.method == "auto":
        length += " on the probable true labels, which are re-estimated as the network learns"
    name = "" if job.options.method == "auto" else f"{job.options.method}, "
    return f"Method: {name}{length}. {judging_reason(job)}"


def _threads_for(job: Job) -> AbstractContextManager[object]:
    """It depends on the data alone, and not on the machine's load, since the number of threads changes the rounding."""
    if not job.plan.has_features or job.plan.model == "own" or job.plan.fine_tuning:
        return nullcontext()
    is_small = len(job.inputs) <= FEW_ROWS and len(job.inputs) * job.inputs.shape[0] <= FEW_CELLS
    return one_thread() if is_small else nullcontext()


def _checked(job: Job, inference: Inference, directions: np.ndarray | None) -> Inference:
    if not len(checks := job.annotations.checks) and not inference.beliefs.rivals:
        return inference
    weights = job.annotations.weights * (job.annotations.best_known >= 0)
    checked = job.runtime.ranks.once(lambda: job.target.checked(inference.beliefs, checks, directions))
    return replace(inference, beliefs=replace(checked.beliefs, posterior=checked.posterior), weights=weights)


def _held_to_given_rate(job: Job, inference: Inference) -> Inference:
    rate, (low, high) = job.options.noise_rate, inference.noise_range
    if not rate or not inference.better_than_chance:
        return inference
    if rate > high:
        warn(
            f"The labels show a noise rate of {low:.1%} to {high:.1%}, below the given {rate:.1%}. The audit is held "
            "to the given rate, so if that is too high, right labels are flagged."
        )
    return job.target.at_given_rate(inference, rate)


def _predictor(job: Job, trained: Trained, class_counts: np.ndarray) -> Predictor:
    if job.options.class_weight:
        # Weighing the given labels would weigh their mistakes too. This is what weighing the true ones converges to.
        weights = class_weights(job.options.class_weight, job.classes, class_counts)
        trained.model.favour(torch.tensor(weights).clamp(min=1e-12).log().float())
    architectures = [architecture for member in trained.members for architecture in member.architectures]
    representation = trained.representation or job.plan.representation
    return Predictor(job.classes, job.examples.schema, representation, architectures, trained.model)


def _own(job: Job, own: OwnEstimator, inference: Inference, found: Audit) -> Predictor:
    model = job.target.own_model(own, inference, found.table, None)
    architecture = {"family": "estimator", "estimator": type(own.estimator).__name__}
    return Predictor(job.classes, job.examples.schema, AsGiven(), [architecture], model)


def _history(trained: Trained) -> pd.DataFrame:
    lines = (line for member in trained.members for line in member.history)
    history = pd.DataFrame({"epoch": number} | line for number, line in enumerate(lines, 1))
    return history.drop(columns="stage_index", errors="ignore")


def _facts(job: Job, trained: Trained, found: Audit) -> Facts:
    options, examples = job.options, job.examples
    path, skipped = str(examples.source.resolve()) if examples.source else None, list(map(vars, examples.skipped))
    dropped = len(job.annotations.checks.dropped)
    return Facts(
        DataFacts(path, len(examples), job.fingerprint, skipped, votes=job.votes_digest, dropped=dropped),
        options.method,
        " + ".join(dict.fromkeys(member.name for member in trained.members)),
        *found.rate_and_range(options.noise_rate),
        [*job.plan.reasons, method_reason(job), *trained.reasons],
        vars(options.general) | {name: value for member in trained.members for name, value in member.settings.items()},
        options.as_json(),
    )
