"""`auto` on frozen features: expectation-maximisation over cross-validated models.

A ridge regression on the given labels scores each row out of fold. A noise model turns those scores into the
probability of each true class, and these are the targets of the next regression, then of networks and trees. A last
noise model weighs all their scores, for the audit and for the classifier alike.
"""

import time
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from steadfit.auto import members
from steadfit.auto.job import Job
from steadfit.auto.members import Member, Targets
from steadfit.auto.outcome import Outcome
from steadfit.auto.probe import Ridge, tuned_ridge
from steadfit.data.folds import assign_folds
from steadfit.models.network import Ensemble
from steadfit.noise.minimise import minimise
from steadfit.noise.model import FIT_ROWS, NoiseModel, has_skill
from steadfit.noise.shortlist import Shortlist
from steadfit.progress import progress_bar

CENTRES = {"quick": 512, "standard": 2048, "best": 4096}
ROUNDS = {"quick": 2, "standard": 4, "best": 4}
RIDGE_FOLDS = 10
FEWEST_ROWS_TO_STACK = 60
MOST_TREE_COLUMNS = 300
FEW_CLASSES = 50  # trees and sparse solvers work class by class


@dataclass(frozen=True)
class _Regressed:
    member: Member
    shortlist: Shortlist
    model: NoiseModel
    penalty: float
    # As the first round found them, which alone has seen nothing but the given labels.
    informed: bool
    equal_classes: float


def train_stack(job: Job) -> Outcome:
    first = job.site.ranks.once(lambda: _regressions(job))
    ridge, shortlist, informed = first.member, first.shortlist, first.informed
    stack, settings = [ridge], {"centres": CENTRES[job.options.effort], "rounds": len(ridge.history)}
    if informed and _has_more_members(job):
        targets = Targets(shortlist.classes, job.posterior(shortlist, first.model))
        folds = _folds(job, job.options.general.folds)
        if has_networks(job):
            stack.append(members.networks(job, folds, shortlist, targets))
            settings |= asdict(members.head_recipe(job))
        if _has_trees(job):
            stack.append(members.trees(job, folds, shortlist, targets))
        if _has_sparse_ridge(job):
            stack.append(members.sparse_ridge(job, folds, shortlist, targets, first.penalty))
        for member in stack[1:]:
            shortlist = shortlist.with_model(member.scores)

    model = job.site.ranks.once(lambda: job.noise_model(shortlist, first.equal_classes, may_pull=informed))
    posterior = job.posterior(shortlist, model)
    weights, bias = _fitted_to(posterior, shortlist, model) if len(job.checks) else (model.weights, model.bias)
    shares = [float(w) / len(member.parts) for w, member in zip(weights, stack, strict=True) for _ in member.parts]
    history = [line for member in stack for line in member.history]
    return Outcome(
        Ensemble([part for member in stack for part in member.parts], shares, bias),
        [architecture for member in stack for architecture in member.architectures],
        shortlist,
        posterior,
        informed,
        [{"epoch": number} | line for number, line in enumerate(history, 1)],
        settings,
        " + ".join(member.name for member in stack),
    )


def _has_more_members(job: Job) -> bool:
    groups = len(np.unique(job.groups[job.labels >= 0]))
    is_large = groups >= 2 and (job.labels >= 0).sum() >= FEWEST_ROWS_TO_STACK
    return bool(is_large) and (job.options.effort != "quick" or has_networks(job))


def has_networks(job: Job) -> bool:
    """Sparse rows are too wide for them to pay, unless the user asks for them by setting their recipe."""
    return bool(job.options.recipe_changes()) or (
        job.options.effort != "quick" and not job.plan.is_sparse(job.examples)
    )


def _has_trees(job: Job) -> bool:
    return not job.inputs.is_sparse and job.inputs.shape[0] <= MOST_TREE_COLUMNS and len(job.classes) <= FEW_CLASSES


def _has_sparse_ridge(job: Job) -> bool:
    """Where the centres do not span all the rows."""
    return job.inputs.is_sparse and len(job.labels) > CENTRES[job.options.effort] and len(job.classes) <= FEW_CLASSES


def _folds(job: Job, count: int) -> np.ndarray:
    labelled_groups = len(np.unique(job.groups[job.labels >= 0]))
    return assign_folds(job.labels, job.groups, max(1, min(count, labelled_groups)), job.site.seed)


def _regressions(job: Job) -> _Regressed:
    rounds, history = ROUNDS[job.options.effort], []
    with progress_bar("Cross-validating", rounds + 2) as show:
        started = time.perf_counter()
        store = job.inputs.store
        matrix = store.numpy() if isinstance(store, Tensor) else store
        folds, centres = _folds(job, RIDGE_FOLDS), CENTRES[job.options.effort]
        ridge = tuned_ridge(matrix, job.labels, len(job.classes), folds, centres, job.site.seed)
        for number in range(rounds):
            shortlist = job.with_checked_classes(ridge.shortlist())
            if number == 0:
                equal_classes = job.equal_classes(shortlist)
            model = job.noise_model(shortlist, equal_classes)
            history.append(_history_line(ridge, shortlist, model, time.perf_counter() - started))
            started = time.perf_counter()
            show(number + 3)
            if number == 0:
                informed = has_skill(shortlist, model)
            if number == rounds - 1 or not informed:
                break
            ridge.aim_at(Targets(shortlist.classes, job.posterior(shortlist, model)))
    network, architecture = ridge.network()
    name = "kernel ridge" if architecture["family"] == "kernel" else "ridge"
    member = Member(name, [network], [architecture], shortlist.scores[:, :, 0], history)
    return _Regressed(member, shortlist, model, ridge.unit * 2.0**ridge.power, informed, equal_classes)


def _history_line(ridge: Ridge, shortlist: Shortlist, model: NoiseModel, seconds: float) -> dict[str, Any]:
    agrees = (model.log_prior(shortlist).argmax(1) == 0)[shortlist.labels >= 0]
    accuracy = float(agrees.double().mean())
    return {"stage": "ridge", "loss": ridge.loss(), "validation_accuracy": accuracy, "seconds": seconds}


def _fitted_to(posterior: Tensor, shortlist: Shortlist, start: NoiseModel) -> tuple[Tensor, Tensor]:
    """The models' weights and the classes' biases that best predict the posterior."""
    chosen = torch.randperm(len(shortlist), generator=torch.Generator().manual_seed(0))[:FIT_ROWS]
    rows, targets = shortlist[chosen], posterior[chosen]
    log_factors, bias = torch.zeros_like(start.weights), start.bias.clone()

    def objective() -> Tensor:
        logits = rows.scores @ (start.weights * log_factors.exp()) + bias[rows.classes]
        prior = log_factors.square().sum() + bias.square().sum()
        return (prior / 2 - (targets * logits.log_softmax(1)).sum()) / len(rows)

    # A class that is seldom a candidate could take any bias here, and would then win rows where it is none.
    minimise(objective, [log_factors] if rows.is_partial else [log_factors, bias])
    return start.weights * log_factors.exp(), bias
