"""A small network for each fold."""

from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd
import torch

from steadfit.data.batches import Inputs
from steadfit.data.scores import Targets
from steadfit.learners.learner import CrossFit, Setup, out_of_fold, training_rows
from steadfit.methods.posterior import FixedTargets
from steadfit.ranks import Ranks
from steadfit.training.context import Task
from steadfit.training.engine import train
from steadfit.training.scoring import evaluating, scan


@dataclass
class Networks:
    setup: Setup

    def is_useful(self) -> bool:
        """Sparse rows are too wide for them to pay."""
        setup = self.setup
        return setup.has_classes and (setup.asks_for_networks or (setup.is_promising and not setup.features.is_sparse))

    def cross_fit(self, features: Inputs, targets: Targets, folds: np.ndarray, include: np.ndarray) -> CrossFit:
        (architecture, new_network), recipe, runtime = self.setup.network, self.setup.recipe, self.setup.runtime
        noise_rate = float(1 - targets.probabilities.max(1).values.mean())  # should the optimizer be CDR
        parts, lines = [], []
        for fold, rows in enumerate(training_rows(targets, folds), 1):
            task = Task(
                features, targets.likeliest, targets.num_classes, rows, rows[:0], noise_rate, weights=targets.weights
            )
            method = FixedTargets().set_targets(targets.classes, targets.probabilities)
            trained = train(task, method, recipe, new_network, runtime, f"fold {fold}")
            parts.append(trained.networks[0])
            lines += trained.history
        history = pd.DataFrame(lines).groupby("epoch").agg({"loss": "mean", "seconds": "sum"}).assign(stage="networks")
        scores = out_of_fold(parts, features, folds, include, targets.num_classes, runtime.ranks)
        architectures = [architecture] * len(parts)
        lines = history.to_dict("records")
        return CrossFit(architecture["family"], parts, architectures, lines, asdict(recipe), scores=scores)


def hidden_features(network: torch.nn.Module, inputs: Inputs, ranks: Ranks) -> Inputs:
    """Returns what a network that was trained end to end gives its head."""
    with evaluating(network.to(ranks.device)):
        rows = torch.arange(len(inputs), device=ranks.device)
        features = scan(inputs.to(ranks.device), rows, lambda x, _: network.outputs(x)[0], ranks)  # type: ignore[operator]
    return Inputs(features.float().cpu().numpy())
