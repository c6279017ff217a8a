"""One network, trained with a method."""

from dataclasses import asdict, replace

import numpy as np
from torch import Tensor

from steadfit.data.batches import Pixels
from steadfit.data.folds import validation_split
from steadfit.data.pixels import harmless_relighting, mirroring_keeps_classes
from steadfit.data.scores import Targets
from steadfit.label_model.beliefs import moved_to
from steadfit.label_model.inference import Inference
from steadfit.learners.learner import Member, out_of_fold
from steadfit.models.network import Ensemble, Network
from steadfit.pipeline.job import Job
from steadfit.pipeline.outcome import Trained
from steadfit.progress import log
from steadfit.training.context import Task
from steadfit.training.engine import Observer, train
from steadfit.training.method import Method

HIGHEST_RATE = 0.9  # that a method is told


def train_end_to_end(job: Job, inference: Inference | None, observer: Observer | None = None) -> Trained:
    """A method sees the given labels, as in its paper. Only checks put the likeliest classes in their place."""
    targets, noise_rate = job.given_targets, job.options.noise_rate
    if inference and len(job.annotations.checks):
        targets = inference.posterior
        noise_rate = inference.beliefs.share_wrong(targets.likeliest)
    elif inference and noise_rate is None and job.needs_noise_rate:
        noise_rate = inference.beliefs.share_wrong(job.labels)
        log.info(f"No noise rate was given; the method uses the estimate {noise_rate:.1%}.")
    noise_rate, labels = min(noise_rate or 0.0, HIGHEST_RATE), targets.likeliest
    is_held = validation_split(labels, job.fold_groups, job.network.recipe.validation, job.runtime.seed) == 1
    rows, held_out = np.flatnonzero(~is_held & (labels >= 0)), np.flatnonzero(is_held)
    member = train_network(job, targets, rows, held_out, "training", noise_rate, observer)
    member.settings.update({"noise_rate": noise_rate} if job.needs_noise_rate else {})
    model, predicted = Ensemble(member.parts), np.zeros(0)
    if inference:
        classes = inference.beliefs.classes
        scores = out_of_fold([model], job.inputs, 0 * labels, classes, len(job.classes), job.runtime.ranks)
        predicted = moved_to(classes, scores.classes.numpy(), scores.logits[:, :, 0].softmax(1).numpy())
    return Trained(model, [member], predicted, held_out)


def train_network(
    job: Job,
    targets: Targets,
    rows: np.ndarray,
    held_out: np.ndarray,
    title: str,
    noise_rate: float = 0.0,
    observer: Observer | None = None,
    *,
    method: Method | None = None,
    head: dict[str, Tensor] | None = None,
) -> Member:
    """Trains on `rows`, by default with the job's method and from a random head."""
    inputs, labels, recipe, method = job.inputs, targets.likeliest, job.network.recipe, method or job.network.method()
    if not isinstance(inputs, Pixels):
        recipe = replace(recipe, augment="none")
    elif recipe.augment == "auto":
        recipe = replace(recipe, augment="shift-flip" if mirroring_keeps_classes(inputs, labels) else "shift")
    if isinstance(inputs, Pixels) and recipe.relight:
        inputs = inputs.relighting(harmless_relighting(inputs, labels))
    architecture, build = job.network.maker(inputs.shape, recipe.augment == "shift-flip")

    def new_network() -> Network:
        network = build()
        if head:
            network.head.load_state_dict(head)
        return network

    equal_classes = job.options.general.equal_classes
    task = Task(inputs, labels, targets.num_classes, rows, held_out, noise_rate, equal_classes, targets.weights)
    networks, history = train(task, method, recipe, new_network, job.runtime, title, observer)
    settings = asdict(recipe) | asdict(method)  # type: ignore[call-overload]
    name = str(job.plan.backbone or job.network.name)
    return Member(name, networks, [architecture] * len(networks), history, settings)
