"""The columns on which a kernel machine or a linear model is fitted by least squares (Nyström's method)."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from scipy import sparse
from torch import Tensor

from steadfit.models.catalogue import Architecture, build
from steadfit.models.kernel import Similarities
from steadfit.models.network import Network


@dataclass(frozen=True)
class Basis:
    """`expand` makes columns of rows. Weights w on the columns make a function of squared norm wᵀ·norm·w."""

    expand: Callable[[Any], Tensor]
    norm: Tensor
    architecture: Architecture
    state: dict[str, Tensor] = field(default_factory=dict)
    to_head: Callable[[Tensor], Tensor] = lambda weights: weights

    def network(self, weights: Tensor, bias: Tensor) -> tuple[Network, Architecture]:
        """Returns the function expand(x)·weights + bias."""
        architecture = self.architecture | {"classes": len(bias)}
        with torch.random.fork_rng([]):
            network = build(architecture)
        network.load_state_dict(self.state | {"head.weight": self.to_head(weights).T, "head.bias": bias})
        return network, architecture


def _dense(rows: Any) -> Tensor:
    return torch.tensor(rows.toarray() if sparse.issparse(rows) else rows, dtype=torch.float32)


def _definite(similarities: Tensor) -> Tensor:
    jitter = 1e-3 * max(float(similarities.diagonal().mean()), 1e-9)
    return similarities.double() + jitter * torch.eye(len(similarities))


def basis_of(landmarks: Any, bandwidth: float, rows: int) -> Basis:
    """`bandwidth` is gamma times the mean squared distance between rows, or 0 for a linear model."""
    count, width = landmarks.shape
    linear = {"family": "linear", "shape": [width]}
    if not bandwidth and width <= max(count, min(rows, 1024)):
        return Basis(_dense, torch.eye(width).double(), linear)
    if not bandwidth:  # more columns than rows: work in the span of the rows
        transposed = landmarks.T.tocsr() if sparse.issparse(landmarks) else landmarks.T

        def expand(rows: Any) -> Tensor:
            return _dense(rows @ transposed)

        return Basis(expand, _definite(expand(landmarks)), linear, to_head=lambda w: _dense(transposed @ w.numpy()))
    distance = max(2 * float(_dense(landmarks).var(0, correction=0).sum()), 1e-6)
    similarities = Similarities(width, count, bandwidth / distance)
    similarities.centres.copy_(_dense(landmarks))
    norm = torch.block_diag(
        4 * distance * torch.eye(width).double(), _definite(similarities(similarities.centres)[:, width:])
    )
    architecture = {"family": "kernel", "shape": [width], "centres": count, "gamma": similarities.gamma, "drawn": True}
    return Basis(lambda rows: similarities(_dense(rows)), norm, architecture, {"body.centres": similarities.centres})
