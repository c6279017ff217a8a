"""One network, trained with a method. It is too dear to cross-validate, so its training dynamics give the scores."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

import numpy as np
import torch
from torch import Tensor

from steadfit.data.batches import Inputs, Pixels
from steadfit.data.pixels import harmless_relighting, mirroring_keeps_classes
from steadfit.data.scores import Targets
from steadfit.learners.learner import CrossFit
from steadfit.learners.memorisation import without_memorisation
from steadfit.models.catalogue import Architecture
from steadfit.models.network import Ensemble, Network
from steadfit.training.context import Task
from steadfit.training.engine import Observer, Runtime, train
from steadfit.training.method import Method
from steadfit.training.recipe import Recipe
from steadfit.training.scoring import evaluating, top_scores


@dataclass(frozen=True)
class EndToEnd:
    name: str
    maker: Callable[[tuple[int, ...], bool], tuple[Architecture, Callable[[], Network]]]
    method: Method
    recipe: Recipe
    runtime: Runtime
    title: str  # of the training
    noise_rate: float  # that the method is told
    equal_classes: bool | None = None
    observer: Observer | None = None

    def cross_fit(self, features: Inputs, targets: Targets, folds: np.ndarray, include: np.ndarray) -> CrossFit:
        """It trains on fold 0, towards each row's likeliest class. Fold 1 is held out."""
        recipe, labels, classes, ranks = self.recipe, targets.likeliest, targets.num_classes, self.runtime.ranks
        if not isinstance(features, Pixels):
            recipe = replace(recipe, augment="none")
        elif recipe.augment == "auto":
            recipe = replace(recipe, augment="shift-flip" if mirroring_keeps_classes(features, labels) else "shift")
        if isinstance(features, Pixels) and recipe.relight:
            features = features.relighting(harmless_relighting(features, labels))
        train_rows, held_out = (np.flatnonzero((folds == fold) & (labels >= 0)) for fold in (0, 1))
        architecture, new_network = self.maker(features.shape, recipe.augment == "shift-flip")
        task = Task(
            features, labels, classes, train_rows, held_out, self.noise_rate, self.equal_classes, targets.weights
        )
        trained = train(task, self.method, recipe, new_network, self.runtime, self.title, self.observer)
        model, floor = Ensemble(trained.networks), 1e-3 / classes

        def logits(x: Tensor, rows: Tensor) -> Tensor:
            """The mean of the final log-probabilities and of those seen during training, where there are any."""
            final, past = model(x).softmax(1), trained.dynamics[rows]
            past = torch.where(past.sum(1, keepdim=True) > 0, past / past.sum(1, keepdim=True), final)
            return ((final + floor).log() + (past + floor).log()) / 2

        with evaluating(model.to(ranks.device)):
            scores = top_scores(features, np.arange(len(labels)), include, classes, logits, ranks)
        scores = without_memorisation(scores, labels, train_rows, held_out)
        settings = asdict(recipe) | asdict(self.method)  # type: ignore[call-overload]
        return CrossFit(
            self.name, trained.networks, [architecture] * len(trained.networks), scores, trained.history, settings
        )
