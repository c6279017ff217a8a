"""A kernel machine: a linear head on the inputs and on their similarity to a set of random points."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from steadfit.models.network import Network

SAMPLED_ROWS, USUAL_CLUSTER, SMALLEST_CLUSTER = 6000, 25, 10
COPIES = 1e-3  # a cluster with less than this share of the rows' variance is one row, many times over


class Similarities(nn.Module):
    """x, followed by exp(-gamma·‖x - c‖²) for each centre c."""

    centres: Tensor

    def __init__(self, inputs: int, centres: int, gamma: float) -> None:
        super().__init__()
        self.gamma = gamma
        self.register_buffer("centres", torch.zeros(centres, inputs))

    def forward(self, x: Tensor) -> Tensor:
        centres = self.centres.to(x.dtype)
        distances = torch.addmm(centres.square().sum(1), x, centres.T, alpha=-2).add_(x.square().sum(1, keepdim=True))
        return torch.cat([x, distances.clamp_(min=0).mul_(-self.gamma).exp_()], 1)


class KernelMachine(Network):
    """`drawn` says that the centres come from `draw_centres`, and so are no training rows."""

    def __init__(self, shape: Sequence[int], classes: int, centres: int, gamma: float, drawn: bool = False) -> None:
        super().__init__()
        self.body = Similarities(shape[0], centres, gamma)
        self.head = nn.Linear(shape[0] + centres, classes)

    def forward(self, inputs: Tensor) -> Tensor:
        """A regression works in float64, or its last digits would depend on the other rows of the batch."""
        if self.head.out_features > 1 or not inputs.is_cpu or torch.compiler.is_compiling():
            return super().forward(inputs)
        return (self.body(inputs.double()) @ self.head.weight.double().T + self.head.bias).float()


def holds_training_rows(architecture: Mapping[str, Any]) -> bool:
    return architecture["family"] == "kernel" and not architecture.get("drawn")


def draw_centres(rows: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Random points around the means of clusters of the rows. They lie where the rows do, but give none away."""
    from sklearn.cluster import KMeans

    random, rows = np.random.default_rng(seed), np.unique(rows, axis=0)
    search = KMeans(max(1, len(rows) // USUAL_CLUSTER), init="random", n_init=1, max_iter=4, random_state=seed % 2**32)
    with warnings.catch_warnings(action="ignore"):  # that some clusters are empty
        numbers = search.fit_predict(rows)
    clusters = [rows[numbers == number] for number in np.flatnonzero(np.bincount(numbers) >= SMALLEST_CLUSTER)]
    least_variance = COPIES * rows.var(0).sum()
    clusters = [cluster for cluster in clusters if cluster.var(0).sum() > least_variance] or [rows]
    means, sizes = np.array([cluster.mean(0) for cluster in clusters]), [len(cluster) for cluster in clusters]
    spread = np.sqrt(np.average([cluster.var(0) for cluster in clusters], 0, sizes))
    points = means[np.arange(count) % len(means)] + spread * random.normal(size=(count, rows.shape[1]))
    return points.astype(np.float32)
