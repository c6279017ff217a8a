"""Training one model with one method, and auditing the labels from its training dynamics."""

import copy
import math
from collections.abc import Callable
from dataclasses import asdict, replace

import numpy as np
import torch
from scipy.optimize import brentq
from torch import Tensor, nn

from steadfit.auto.job import Job
from steadfit.auto.outcome import Outcome
from steadfit.data.batches import Pixels
from steadfit.data.folds import validation_split
from steadfit.data.pixels import mirroring_keeps_classes
from steadfit.errors import InputError
from steadfit.models.catalogue import Architecture, build, design
from steadfit.models.network import Ensemble, Network
from steadfit.models.own import OwnModule
from steadfit.noise.model import has_skill
from steadfit.noise.shortlist import Shortlist
from steadfit.training.context import Task
from steadfit.training.engine import Observer, Trained, train
from steadfit.training.method import Method
from steadfit.training.recipe import Recipe, default_recipe
from steadfit.training.scoring import evaluating, shortlist_of

EFFORT = {"quick": 0.4, "standard": 1.0, "best": 2.5}  # times the epochs
BEST_COLOUR_EPOCHS = 68
FEW_IMAGES = 3000
AUTO_VALIDATION_ROWS = 500
FEWEST_TO_JUDGE = 100


def model_name(job: Job) -> str:
    if job.plan.model != "auto":
        return job.plan.model
    return "linear" if job.plan.is_sparse(job.examples) else "mlp"


def network_maker(job: Job, trains_on_mirrors: bool = False) -> tuple[Architecture, Callable[[], Network]]:
    general, classes, module = job.options.general, len(job.classes), job.options.model
    if isinstance(module, nn.Module):
        architecture = {"family": "own", "classes": classes, "module": type(module).__qualname__}
        return architecture, lambda: OwnModule(copy.deepcopy(module), classes)
    if job.plan.backbone:
        architecture = {"family": "fine-tuned", "classes": classes, "backbone": asdict(job.plan.backbone)}
    else:
        # Plain mlp memorises as the papers' networks do; auto has no reason to let it.
        dropout = general.dropout if general.dropout is not None else 0.2 * (job.options.method == "auto")
        architecture = design(model_name(job), job.inputs.shape, classes, general.width, dropout)
        if architecture["family"] == "convnet":
            architecture["mirrored"] = trains_on_mirrors
    return architecture, lambda: build(architecture)


def _is_colour_convnet(job: Job) -> bool:
    return model_name(job) == "convnet" and job.inputs.shape[0] > 1


def recipe_for(job: Job) -> Recipe:
    """The model's recipe, scaled to the data and the effort, with the method's and the user's changes."""
    changes, rows, name = job.options.recipe_changes(), int((job.labels >= 0).sum()), model_name(job)
    if name == "pretrained" and not job.options.pretrained:
        name = "resnet"
    if getattr(job.options.model, "name_or_path", ""):  # a Hugging Face model, which a fresh network's rate would ruin
        name = "pretrained"
    if changes.get("optimizer") == "muon" and name != "convnet":
        raise InputError("The muon optimizer is for convnet alone; choose sgd, adamw or cdr.")
    if _is_colour_convnet(job):
        name = "colour convnet"
    recipe = default_recipe(name, rows, changes.get("optimizer"))
    if name == "colour convnet" and job.options.effort == "best":
        recipe = replace(recipe, epochs=BEST_COLOUR_EPOCHS, cutout=True)  # a run this long has time to memorise
    else:
        recipe = replace(recipe, epochs=math.ceil(recipe.epochs * EFFORT[job.options.effort]))
    if job.options.method == "auto":
        recipe = replace(recipe, validation=min(recipe.validation, AUTO_VALIDATION_ROWS / rows))
    return replace(recipe, **changes)


def method_for(job: Job) -> Method:
    is_long = _is_colour_convnet(job) and recipe_for(job).epochs >= BEST_COLOUR_EPOCHS
    if job.options.method == "auto" and is_long and (job.labels >= 0).sum() < FEW_IMAGES:
        # The usual warm-up would be time enough to learn so few labels by heart.
        return job.options.new_method(warmup=0.04, sharpness=2.5)
    return job.options.new_method()


def train_single(
    job: Job, noise_rate: float, labels: np.ndarray, name: str, observer: Observer | None = None
) -> Outcome:
    """Train on `labels`, and audit the given ones."""
    recipe, method, inputs = recipe_for(job), method_for(job), job.inputs
    if not isinstance(inputs, Pixels):
        recipe = replace(recipe, augment="none")
    elif recipe.augment == "auto":
        recipe = replace(recipe, augment="shift-flip" if mirroring_keeps_classes(inputs, labels) else "shift")
    train_rows, validation_rows = validation_split(labels, job.groups, recipe.validation, job.site.seed)
    architecture, new_network = network_maker(job, recipe.augment == "shift-flip")
    task = Task(
        inputs, labels, len(job.classes), train_rows, validation_rows, noise_rate, job.options.general.equal_classes
    )
    trained = train(task, method, recipe, new_network, job.site, name, observer)

    model = Ensemble(trained.networks)
    shortlist = job.with_checked_classes(
        _without_memorisation(_evidence(job, model, trained), train_rows, validation_rows)
    )
    noise_model = job.noise_model(shortlist, job.equal_classes(shortlist))
    judged = shortlist[torch.tensor(validation_rows)] if len(validation_rows) >= FEWEST_TO_JUDGE else shortlist
    return Outcome(
        model,
        [architecture] * len(trained.networks),
        shortlist,
        job.posterior(shortlist, noise_model),
        has_skill(judged, noise_model),
        trained.history,
        asdict(recipe) | asdict(method),  # type: ignore[call-overload]
        str(job.plan.backbone or model_name(job)),
    )


def _evidence(job: Job, model: Ensemble, trained: Trained) -> Shortlist:
    """The mean of the final log-probabilities and of those seen during training, where there are any."""
    floor, ranks = 1e-3 / len(job.classes), job.site.ranks

    def logits(x: Tensor, rows: Tensor) -> Tensor:
        final, past = model(x).softmax(1), trained.dynamics[rows]
        past = torch.where(past.sum(1, keepdim=True) > 0, past / past.sum(1, keepdim=True), final)
        return ((final + floor).log() + (past + floor).log()) / 2

    with evaluating(model.to(ranks.device)):
        return shortlist_of(job.inputs.to(ranks.device), job.labels, len(job.classes), logits, ranks)


def _without_memorisation(shortlist: Shortlist, train_rows: np.ndarray, validation_rows: np.ndarray) -> Shortlist:
    """Lower the given label's score on training rows, until the network favours it no more than on held-out rows."""
    if len(validation_rows) < 20:
        return shortlist
    scores = shortlist.scores[:, :, 0]
    margins = scores[:, 0] - scores[:, 1:].logsumexp(1)
    held_out = margins[validation_rows].sigmoid()
    ceiling = float(held_out.mean() + 2 * held_out.std() / math.sqrt(len(held_out)))

    def excess(shift: float) -> float:
        return float((margins[train_rows] - shift).sigmoid().mean()) - ceiling

    if excess(0) <= 0:
        return shortlist
    lowered = shortlist.scores.clone()
    lowered[train_rows, 0] -= brentq(excess, 0, 100)
    return replace(shortlist, scores=lowered)
