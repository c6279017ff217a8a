"""Ridge regression on every column of a sparse matrix, by conjugate gradients."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from steadfit.data.batches import Inputs
from steadfit.data.scores import Scores, Targets
from steadfit.learners.learner import FEW_CLASSES, CrossFit, Setup, gathered, training_rows
from steadfit.models.catalogue import build, design


@dataclass
class SparseRidge:
    setup: Setup

    def is_useful(self) -> bool:
        """Where the landmarks do not span all the rows."""
        features, landmarks = self.setup.features, self.setup.effort.landmarks
        is_beyond = features.is_sparse and len(features) > landmarks
        return self.setup.is_promising and is_beyond and self.setup.num_classes <= FEW_CLASSES

    def cross_fit(self, features: Inputs, targets: Targets, folds: np.ndarray, include: np.ndarray) -> CrossFit:
        from sklearn.linear_model import Ridge

        matrix, architecture = features.store, design("linear", features.shape, targets.num_classes)

        def solved(fold: int, rows: np.ndarray) -> tuple[nn.Module, Scores]:
            solver, part = (
                Ridge(self.setup.ridge_penalty, solver="sparse_cg", tol=1e-2, max_iter=30),
                build(architecture),
            )
            solver.fit(matrix[rows], targets.dense(rows).numpy(), targets.weights[rows] / targets.weights[rows].mean())
            part.load_state_dict(
                {"head.weight": torch.tensor(solver.coef_), "head.bias": torch.tensor(solver.intercept_)}
            )
            logits = torch.tensor(solver.predict(matrix[folds == fold])).float()
            return part, Scores.top(logits, torch.tensor(include[folds == fold]))

        each_fold = self.setup.runtime.ranks.once(
            lambda: [solved(*each) for each in enumerate(training_rows(targets, folds))]
        )
        parts, scores = zip(*each_fold, strict=True)
        return CrossFit("sparse ridge", parts, [architecture] * len(parts), scores=gathered(scores, folds))
