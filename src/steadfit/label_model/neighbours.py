"""What the checks say about the rows that resemble them, such as a whole cluster that was given the wrong name."""

import numpy as np
import torch
from scipy import sparse
from sklearn.metrics.pairwise import euclidean_distances
from torch import Tensor

from steadfit.data.annotations import Checks
from steadfit.data.batches import Inputs
from steadfit.data.scores import Scores

MOST_CHECKS = 2000
BANDWIDTH = 1.0  # gamma times the mean squared distance between checked rows
PENALTY = 0.3
CHUNK = 4096


def nearby_surprise(features: Inputs, scores: Scores, posterior: Tensor, checks: Checks) -> Tensor:
    """For each candidate, by how much more often it was the answer than `posterior` expected, at similar checked rows.

    It is a kernel ridge regression. A checked row's own answer is left out of its value.
    """
    positions, answers = torch.tensor(checks.positions[:MOST_CHECKS]), torch.tensor(checks.labels[:MOST_CHECKS])
    surprise = torch.zeros(len(positions), scores.num_classes)
    surprise.scatter_add_(1, scores.classes[positions], -posterior[positions])
    surprise[torch.arange(len(positions)), answers] += 1

    def stored(rows: Tensor) -> np.ndarray | sparse.csr_matrix:
        return features.store[rows.numpy()] if features.is_sparse else features.take(rows).numpy()

    def distances(rows: Tensor) -> Tensor:
        return torch.tensor(euclidean_distances(stored(rows), checked, squared=True)).float()

    checked = stored(positions)
    gamma = BANDWIDTH / distances(positions).mean().clamp(min=1e-6)
    inverse = ((-gamma * distances(positions)).exp() + PENALTY * torch.eye(len(positions))).inverse()
    weights = inverse @ surprise
    chunks = torch.arange(len(scores)).split(CHUNK)
    expected = torch.cat([((-gamma * distances(r)).exp() @ weights).gather(1, scores.classes[r]) for r in chunks])
    expected[positions] = (surprise - weights / inverse.diagonal()[:, None]).gather(1, scores.classes[positions])
    return expected
