"""From a prepared job to a classifier and an audit."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from steadfit.audit.finding import Evidence
from steadfit.audit.summary import audit
from steadfit.data.annotations import Annotations
from steadfit.data.folds import validation_split
from steadfit.data.scores import Targets
from steadfit.data.weights import class_weights
from steadfit.features.representations import AsGiven
from steadfit.hardware import one_thread
from steadfit.label_model.beliefs import moved_to
from steadfit.label_model.given_rate import held_to_rate
from steadfit.label_model.model import Inference, LabelModel
from steadfit.learners.end_to_end import EndToEnd
from steadfit.learners.estimator import OwnEstimator
from steadfit.models.catalogue import HEADS
from steadfit.models.network import Ensemble
from steadfit.models.own import Kept
from steadfit.pipeline.correction import hidden_features
from steadfit.pipeline.job import Job
from steadfit.pipeline.options import Options
from steadfit.pipeline.outcome import DataFacts, Facts, Fitted, Outcome
from steadfit.pipeline.predictor import Predictor
from steadfit.pipeline.stack import train_stack
from steadfit.progress import log
from steadfit.training.engine import Observer
from steadfit.training.seeds import own_randomness

HIGHEST_RATE = 0.9  # that a method is told
FEW_ROWS, FEW_CELLS = 5000, 1_000_000  # a fit on features within both takes seconds on one thread


def fit(job: Job, observer: Observer | None = None, own: OwnEstimator | None = None) -> Fitted:
    with one_thread() if own is None and _is_small(job) else nullcontext():
        return _fit(job, observer, own)


def _is_small(job: Job) -> bool:
    """It depends on the data alone, and not on the machine's load, since the number of threads changes the rounding."""
    if not job.plan.has_features or job.plan.model == "own":
        return False
    return len(job.inputs) <= FEW_ROWS and len(job.inputs) * job.inputs.shape[0] <= FEW_CELLS


def _fit(job: Job, observer: Observer | None, own: OwnEstimator | None) -> Fitted:
    options, examples = job.options, job.examples
    with own_randomness(job.runtime.ranks.device):
        model, members, inference = train_stack(job, own) if job.is_cross_validated else _train_named(job, observer)
    if options.noise_rate and inference.better_than_chance:
        inference = held_to_rate(inference, job.annotations, options.noise_rate)
    evidence = Evidence(examples, job.classes, job.annotations, inference, job.features, job.likeness)
    found = audit(replace(evidence, held_out=_held_out(job, own)))
    path, skipped = str(examples.source.resolve()) if examples.source else None, list(map(vars, examples.skipped))
    facts = Facts(
        DataFacts(path, len(examples), job.fingerprint, skipped, votes=job.votes_digest),
        options.method,
        " + ".join(dict.fromkeys(member.name for member in members)),
        options.noise_rate if options.noise_rate is not None else found.noise_rate,
        found.noise_range if options.noise_rate is None else (options.noise_rate, options.noise_rate),
        [*job.plan.reasons, method_reason(job)],
        vars(options.general) | {name: value for member in members for name, value in member.settings.items()},
        options.as_json(),
    )
    architectures = [architecture for member in members for architecture in member.architectures]
    lines = (line for member in members for line in member.history)
    history = pd.DataFrame({"epoch": number} | line for number, line in enumerate(lines, 1))
    predictor = Predictor(job.classes, examples.schema, job.plan.representation, architectures, model)
    weights = class_weights(options.class_weight, job.classes, inference.posterior.counts)
    if own:
        is_corrected = found.table["flagged"].to_numpy() | (job.annotations.best_known != job.labels)
        is_corrected[job.annotations.checks.positions] = True
        kept = Kept(own.fitted_to(inference.posterior, job.labels, is_corrected, weights))
        architecture = {"family": "estimator", "estimator": type(own.estimator).__name__}
        predictor = Predictor(job.classes, examples.schema, AsGiven(), [architecture], Ensemble([kept]))
    elif options.class_weight:
        # Weighing the given labels would weigh their mistakes too. This is what weighing the true ones converges to.
        model.favour(torch.tensor(weights).clamp(min=1e-12).log().float())
    votes = None if examples.schema.votes is None else examples.votes
    history = history.drop(columns="stage_index", errors="ignore")
    return Fitted(predictor, found, history, facts, inference.beliefs.compact(), votes=votes)


def _held_out(job: Job, own: OwnEstimator | None) -> np.ndarray | None:
    if job.is_cross_validated:
        return np.zeros(0, np.int64) if own else None  # the user's estimator predicts alone, unlike the stack
    share = job.network.recipe.validation
    return np.flatnonzero(validation_split(job.given_targets.likeliest, job.fold_groups, share, job.runtime.seed))


def method_reason(job: Job) -> str:
    if job.is_cross_validated:
        return (
            "Method: cross-validated models, weighted by how well they explain the given labels; "
            "where those show noise, the models are trained again on the probable true ones."
        )
    recipe = job.network.recipe
    length = f"{recipe.epochs} epochs of {recipe.optimizer}"
    if job.options.method == "auto":
        return f"Method: {length} on the probable true labels, which are re-estimated as the network learns."
    return f"Method: {job.options.method}, {length}."


def _plain_jobs(job: Job) -> list[Job]:
    """Cross-entropy on the same inputs and the given labels. Where `auto` chooses among models, so may the baseline."""
    method_settings = job.options.method_class.__dataclass_fields__  # type: ignore[attr-defined]
    settings = {name: value for name, value in job.options.settings.items() if name not in method_settings}
    optimizer = None if job.options.optimizer == "cdr" else job.options.optimizer
    options = replace(job.options, method="ce", optimizer=optimizer, noise_rate=None, settings=settings)
    chooses = job.is_cross_validated and not job.plan.is_sparse
    return [
        job.variant(
            options=options,
            plan=replace(job.plan, model=model),
            runtime=replace(
                job.runtime, checkpoints=job.runtime.checkpoints and job.runtime.checkpoints.within(f"plain-{model}")
            ),
            annotations=replace(Annotations.single(job.labels, len(job.classes)), weights=job.annotations.weights),
        )
        for model in (HEADS if chooses else [job.plan.model])
    ]


def fit_plainly(job: Job) -> Fitted:
    """The plain training that does best on its validation labels."""
    return max(map(fit, _plain_jobs(job)), key=lambda fitted: max(fitted.history.get("validation_accuracy", [0.0])))


def _train_named(job: Job, observer: Observer | None) -> Outcome:
    noise_rate, given = _noise_rate_for_method(job), job.given_targets
    if not len(job.annotations.checks):
        outcome = _train_one(job, noise_rate, given, "training", observer)
    else:
        # The first training must not see the checks, so that they can show where it goes wrong.
        inference = _train_one(job, noise_rate, given, "audit").inference
        targets = inference.posterior
        still_wrong = float(1 - targets.probabilities.max(1).values.numpy()[targets.weights > 0].mean())
        outcome = _train_one(job, min(still_wrong, HIGHEST_RATE), targets, "training", observer)
        outcome = _with_audit(outcome, inference)
    if _needs_noise_rate(job):
        outcome.members[0].settings["noise_rate"] = noise_rate
    return outcome


def _train_one(job: Job, noise_rate: float, targets: Targets, title: str, observer: Observer | None = None) -> Outcome:
    network, equal_classes = job.network, job.options.general.equal_classes
    training = network.maker, network.method(), network.recipe, job.runtime, title
    learner = EndToEnd(str(job.plan.backbone or network.name), *training, noise_rate, equal_classes, observer)
    folds = validation_split(targets.likeliest, job.fold_groups, network.recipe.validation, job.runtime.seed)
    fitted = learner.cross_fit(job.inputs, targets, folds, job.annotations.named_classes)
    held_out = np.flatnonzero((folds == 1) & (job.labels >= 0))
    features = job.features
    if features is None and len(job.annotations.checks):
        features = hidden_features(fitted.parts[0], job.inputs, job.runtime.ranks)
    inference = LabelModel(job.options.noise_rate == 0, equal_classes, job.is_perceptual).infer(
        fitted.scores, job.annotations, features, held_out
    )
    return _with_audit(Outcome(Ensemble(fitted.parts), [fitted], inference), inference)


def _with_audit(outcome: Outcome, inference: Inference) -> Outcome:
    """One network predicts by its own logits, without the label model's calibration."""
    scores, beliefs = outcome.members[0].scores, inference.beliefs
    predicted = moved_to(beliefs.classes, scores.classes.numpy(), scores.logits[:, :, 0].softmax(1).numpy())
    return outcome._replace(inference=replace(inference, beliefs=replace(beliefs, predicted=predicted)))


def _needs_noise_rate(job: Job) -> bool:
    return job.options.method_class.needs_noise_rate or job.network.recipe.optimizer == "cdr"


def _noise_rate_for_method(job: Job) -> float:
    """The user's rate, or else the estimate of a quick fit with `auto`."""
    if job.options.noise_rate is not None or not _needs_noise_rate(job):
        return job.options.noise_rate or 0.0
    general = {name: value for name, value in job.options.settings.items() if name in ("equal_classes", "augment")}
    options = Options(model=job.options.model, effort="quick", pretrained=job.options.pretrained, settings=general)
    pilot = job.variant(
        options=options, plan=replace(job.plan, model="convnet") if "resnet" in job.plan.model else job.plan
    )
    given = job.given_targets
    outcome = train_stack(pilot) if job.plan.has_features else _train_one(pilot, 0.0, given, "estimating")
    rate = audit(Evidence(job.examples, job.classes, job.annotations, outcome.inference)).noise_rate or 0.0
    log.info(f"No noise rate was given; the method uses the estimate {rate:.1%}.")
    return min(rate, HIGHEST_RATE)
