"""Extremely randomised trees, for the thresholds and irrelevant columns that tables have."""

from dataclasses import dataclass

import numpy as np
import torch

from steadfit.data.batches import Inputs
from steadfit.data.scores import Targets
from steadfit.learners.learner import FEW_CLASSES, CrossFit, Setup, out_of_fold, training_rows
from steadfit.models.forest import Forest

TREES, MOST_LEAVES, MOST_ROWS, MOST_COLUMNS = 60, 1500, 40_000, 300


@dataclass
class ExtraTrees:
    setup: Setup

    def is_useful(self) -> bool:
        features = self.setup.features
        is_narrow = not features.is_sparse and features.shape[0] <= MOST_COLUMNS
        return self.setup.is_promising and is_narrow and self.setup.num_classes <= FEW_CLASSES

    def cross_fit(self, features: Inputs, targets: Targets, folds: np.ndarray, include: np.ndarray) -> CrossFit:
        """The folds' forests only score. The model is one more, of all rows: a fifth of their size, and no worse."""
        from sklearn.ensemble import ExtraTreesRegressor

        ranks, seed = self.setup.runtime.ranks, self.setup.runtime.seed

        def grown(fold: int, rows: np.ndarray) -> Forest:
            rows = np.sort(np.random.default_rng([seed, fold]).permutation(rows)[:MOST_ROWS])
            # The most useful splits come first. No leaf is a single row, which it would give away.
            grower = ExtraTreesRegressor(TREES, max_features=0.4, min_samples_leaf=2, max_leaf_nodes=MOST_LEAVES)
            grower.set_params(n_jobs=torch.get_num_threads(), random_state=(seed + fold) % 2**32)
            grower.fit(features.take(torch.tensor(rows)).numpy(), targets.dense(rows).numpy(), targets.weights[rows])
            return Forest.from_scikit_learn(grower)

        rows = [*training_rows(targets, folds), np.flatnonzero(targets.weights)]
        *forests, whole = ranks.once(lambda: [grown(*each) for each in enumerate(rows)])
        scores = out_of_fold(forests, features, folds, include, targets.num_classes, ranks)
        return CrossFit("extra trees", [whole], [whole.architecture], scores=scores)
