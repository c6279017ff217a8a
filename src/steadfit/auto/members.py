"""The cross-validated networks and trees that `auto` stacks on the ridge regression."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from steadfit.auto.job import Job
from steadfit.auto.posterior import FixedTargets
from steadfit.auto.single import network_maker, recipe_for
from steadfit.models.catalogue import Architecture, build, design
from steadfit.models.forest import Forest
from steadfit.noise.shortlist import Shortlist
from steadfit.training.context import Task
from steadfit.training.engine import train
from steadfit.training.recipe import Recipe
from steadfit.training.scoring import evaluating, scan

STEPS = {"quick": 200, "standard": 500, "best": 1500}  # of a fold's network, within the bounds on its epochs
EPOCHS = {"quick": (2, 10), "standard": (5, 20), "best": (15, 50)}
TREES, MOST_LEAVES, MOST_TREE_ROWS = 60, 1500, 40_000


@dataclass(frozen=True)
class Targets:
    """What each row is trained towards: probabilities of its candidate classes."""

    classes: Tensor
    probabilities: Tensor

    @classmethod
    def hard(cls, labels: np.ndarray) -> Self:
        return cls(torch.tensor(labels).clamp(min=0)[:, None], torch.ones(len(labels), 1))

    def dense(self, rows: np.ndarray, num_classes: int) -> Tensor:
        return torch.zeros(len(rows), num_classes).scatter_add_(1, self.classes[rows], self.probabilities[rows])


@dataclass(frozen=True)
class Member:
    """One kind of model. Its logits are the mean of its parts'."""

    name: str
    parts: Sequence[nn.Module]
    architectures: list[Architecture]
    scores: Tensor  # of the shortlisted classes, from a part that was not trained on the row
    history: list[dict[str, Any]] = field(default_factory=list)


def head_recipe(job: Job) -> Recipe:
    recipe, effort, rows = recipe_for(job), job.options.effort, int((job.labels >= 0).sum())
    batch_size = int(np.clip(rows // 24, 32, 256))
    epochs = int(np.clip(STEPS[effort] // math.ceil(rows / batch_size), *EPOCHS[effort]))
    own: dict[str, Any] = {"batch_size": batch_size, "epochs": epochs, "validation": 0.0}
    if recipe.optimizer == "sgd" and "optimizer" not in job.options.recipe_changes():
        own |= {"optimizer": "adamw", "lr": 3e-3, "weight_decay": 0.1}
    return replace(replace(recipe, **own | job.options.recipe_changes()), augment="none")


def networks(job: Job, folds: np.ndarray, shortlist: Shortlist, targets: Targets) -> Member:
    noise_rate = float(1 - targets.probabilities.max(1).values.mean())  # should the optimizer be CDR
    architecture, new_network = network_maker(job)
    labels, parts, lines = job.fixed_labels, [], []
    for fold in range(folds.max() + 1):
        rows = np.flatnonzero((folds != fold) & (labels >= 0))
        task = Task(job.inputs, labels, len(job.classes), rows, rows[:0], noise_rate)
        method = FixedTargets().aimed_at(targets.classes, targets.probabilities)
        trained = train(task, method, head_recipe(job), new_network, job.site, f"fold {fold + 1}")
        parts.append(trained.networks[0])
        lines += trained.history
    history = pd.DataFrame(lines).groupby("epoch").agg({"loss": "mean", "seconds": "sum"}).assign(stage="networks")
    scores = _out_of_fold(job, parts, folds, shortlist)
    return Member(architecture["family"], parts, [architecture] * len(parts), scores, history.to_dict("records"))


def trees(job: Job, folds: np.ndarray, shortlist: Shortlist, targets: Targets) -> Member:
    """Extremely randomised trees, for the thresholds and irrelevant columns that tables have."""
    from sklearn.ensemble import ExtraTreesRegressor

    def grown(fold: int) -> Forest:
        rows = np.flatnonzero((folds != fold) & (job.fixed_labels >= 0))
        rows = np.sort(np.random.default_rng([job.site.seed, fold]).permutation(rows)[:MOST_TREE_ROWS])
        grower = ExtraTreesRegressor(
            TREES,
            max_features=0.4,
            min_samples_leaf=max(2, len(rows) // MOST_LEAVES // 2),
            n_jobs=torch.get_num_threads(),
            random_state=(job.site.seed + fold) % 2**32,
        )
        grower.fit(job.inputs.take(torch.tensor(rows)).numpy(), targets.dense(rows, len(job.classes)).numpy())
        return Forest.from_scikit_learn(grower)

    forests = job.site.ranks.once(lambda: [grown(fold) for fold in range(folds.max() + 1)])
    return Member("trees", forests, [f.architecture for f in forests], _out_of_fold(job, forests, folds, shortlist))


def sparse_ridge(job: Job, folds: np.ndarray, shortlist: Shortlist, targets: Targets, penalty: float) -> Member:
    """Ridge regression on every column of a sparse matrix, by conjugate gradients."""
    from sklearn.linear_model import Ridge

    matrix, architecture = job.inputs.store, design("linear", job.inputs.shape, len(job.classes))

    def solved(fold: int) -> tuple[nn.Module, Tensor]:
        rows = np.flatnonzero((folds != fold) & (job.fixed_labels >= 0))
        solver = Ridge(penalty, solver="sparse_cg", tol=1e-2, max_iter=30)
        solver.fit(matrix[rows], targets.dense(rows, len(job.classes)).numpy())
        part = build(architecture)
        part.load_state_dict({"head.weight": torch.tensor(solver.coef_), "head.bias": torch.tensor(solver.intercept_)})
        return part, torch.tensor(solver.predict(matrix[folds == fold])).float()

    parts, logits = zip(*job.site.ranks.once(lambda: [solved(fold) for fold in range(folds.max() + 1)]), strict=True)
    scores = torch.empty(shortlist.classes.shape)
    for fold, own in enumerate(logits):
        scores[folds == fold] = own.gather(1, shortlist.classes[folds == fold])
    return Member("sparse ridge", parts, [architecture] * len(parts), scores)


def _out_of_fold(job: Job, parts: Sequence[nn.Module], folds: np.ndarray, shortlist: Shortlist) -> Tensor:
    ranks, scores = job.site.ranks, torch.empty(shortlist.classes.shape)
    inputs = job.inputs.to(ranks.device)

    def scored(part: nn.Module, rows: Tensor) -> Tensor:
        classes = shortlist.classes[rows].to(ranks.device)
        with evaluating(part.to(ranks.device)):
            return scan(inputs, rows.to(ranks.device), lambda x, at: part(x).gather(1, classes[at]), ranks).cpu()

    for fold, part in enumerate(parts):
        rows = torch.tensor(np.flatnonzero(folds == fold))
        scores[rows] = scored(part, rows)
    return scores
