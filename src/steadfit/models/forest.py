"""Decision trees as tensors, so that they are stored and run like any other model."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

BYTE = 255


class Forest(nn.Module):
    """The log of the trees' mean class shares. All trees' nodes lie in one table, and a leaf is its own child."""

    roots: Tensor
    columns: Tensor
    thresholds: Tensor
    branches: Tensor
    shares: Tensor

    def __init__(
        self, classes: int, trees: int, nodes: int, depth: int, compact: bool = False, leaves: int | None = None
    ) -> None:
        """A compact one keeps each share in a byte, which is still far finer than a leaf's few rows can tell it.

        With a count of `leaves`, only those have shares.
        """
        super().__init__()
        sizes = {"classes": classes, "trees": trees, "nodes": nodes, "depth": depth}
        self.architecture = {"family": "forest", **sizes, "compact": compact, "leaves": leaves}
        self.depth, self.whole = depth, BYTE if compact else 1
        index, share = (torch.int32, torch.uint8) if compact else (torch.int64, torch.float32)
        self.register_buffer("roots", torch.zeros(trees, dtype=index))
        self.register_buffer("columns", torch.zeros(nodes, dtype=index))
        self.register_buffer("thresholds", torch.zeros(nodes))
        self.register_buffer("branches", torch.zeros(nodes, 2, dtype=index))
        self.register_buffer("shares", torch.zeros(leaves or nodes, classes, dtype=share))

    @classmethod
    def from_scikit_learn(cls, fitted: Any) -> Self:
        """Copies the trees of a regressor whose targets were class shares."""
        trees: Sequence[Any] = [estimator.tree_ for estimator in fitted.estimators_]
        starts = np.cumsum([0, *(tree.node_count for tree in trees)])
        shares = np.concatenate([tree.value[tree.children_left < 0, :, 0] for tree in trees])
        depth = max(tree.max_depth for tree in trees)
        forest = cls(fitted.n_outputs_, len(trees), int(starts[-1]), depth, compact=True, leaves=len(shares))
        forest.shares.copy_(torch.tensor(shares * BYTE).round())
        forest.roots.copy_(torch.from_numpy(starts[:-1]))
        for tree, start in zip(trees, starts, strict=False):
            nodes, children = slice(start, start + tree.node_count), np.c_[tree.children_left, tree.children_right]
            children = np.where(children < 0, np.arange(tree.node_count)[:, None], children)
            forest.branches[nodes] = torch.from_numpy(start + children)
            forest.columns[nodes] = torch.from_numpy(tree.feature.clip(0))
            forest.thresholds[nodes] = torch.tensor(tree.threshold)
        return forest

    @property
    def lines(self) -> Tensor:
        """Each leaf's line in `shares`, by node."""
        nodes = torch.arange(len(self.branches), device=self.branches.device)
        return (self.branches[:, 0] == nodes).cumsum(0) - 1 if len(self.shares) < len(nodes) else nodes

    def forward(self, x: Tensor) -> Tensor:
        nodes = self.roots.expand(len(x), -1)
        for _ in range(self.depth):
            nodes = self.branches[nodes, (x.gather(1, self.columns[nodes].long()) > self.thresholds[nodes]).long()]
        return (self.shares[self.lines[nodes]].float().mean(1) / self.whole + 0.1 / self.shares.shape[1]).log()
