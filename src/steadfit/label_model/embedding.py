"""The rows' principal components in the space of a kernel (Nyström), in which an answer is carried to similar rows."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import linalg, sparse

from steadfit.data.batches import Inputs
from steadfit.label_model.beliefs import chunks
from steadfit.models.catalogue import Architecture, build
from steadfit.models.kernel import SAMPLED_ROWS, Similarities, draw_centres
from steadfit.models.network import Network

MOST_VALUES, FEWEST_COMPONENTS, MOST_COMPONENTS = 10_000_000, 128, 1024
SAMPLE = 8000  # rows that the components are found on
LANDMARKS, WIDEST_FOR_KERNEL = 1024, 2048
# The directions in which rows vary most, such as topics, count for more: classes tend to follow them.
SMOOTHING = 0.5


class Embedding:
    """On the rows of `sample`, the columns of `components` are centred, orthogonal and of squared norm `spectrum`."""

    def __init__(self, features: Inputs) -> None:
        def stored(rows: np.ndarray) -> Any:
            return features.store[rows] if features.is_sparse else features.take(torch.tensor(rows)).cpu().numpy()

        count, self._width = len(features), features.shape[0]
        size = int(np.clip(MOST_VALUES // count, FEWEST_COMPONENTS, MOST_COMPONENTS))
        shuffled = np.random.default_rng(0).permutation(count)
        self.sample, self._kernel = np.sort(shuffled[:SAMPLE]), None
        if features.is_sparse or self._width > WIDEST_FOR_KERNEL:  # a linear model, in the span of some rows
            landmarks = stored(np.sort(shuffled[: 3 * size // 2]))
            self._span = landmarks.T.tocsr() if features.is_sparse else landmarks.T
            norm = self._columns(landmarks).astype(float)
            norm += 1e-3 * max(norm.diagonal().mean(), 1e-9) * np.eye(len(norm))
        else:
            landmarks = draw_centres(stored(np.sort(shuffled[:SAMPLED_ROWS])), min(size, LANDMARKS, count), 0)
            distance = max(2 * float(landmarks.var(0).sum()), 1e-6)
            self._kernel = Similarities(self._width, len(landmarks), 1 / distance)
            self._kernel.centres.copy_(torch.tensor(landmarks))
            similar = self._columns(landmarks)[:, self._width :] + 1e-3 * np.eye(len(landmarks))
            norm = linalg.block_diag(4 * distance * np.eye(self._width), similar)

        columns = self._columns(stored(self.sample))
        self._mean = columns.mean(0)
        columns -= self._mean
        spectrum, axes = linalg.eigh((columns.T @ columns).astype(float), norm)
        # Scaled so that a row's squared norm is 1 on average, whatever the features' units.
        unit = max(spectrum.clip(0).sum() / len(self.sample), 1e-12)
        self.spectrum = (spectrum[-size:].clip(0) / unit).astype(np.float32)
        self._axes = (axes[:, -size:] / np.sqrt(unit)).astype(np.float32)
        self.components = np.empty((count, len(self.spectrum)), np.float32)
        for rows in chunks(count):
            self.components[rows] = (self._columns(stored(np.arange(count)[rows])) - self._mean) @ self._axes

    @cached_property
    def directions(self) -> np.ndarray:
        """Unit vectors, whose products say how alike two rows are."""
        weighted = self.components * self.spectrum ** (SMOOTHING / 2)
        weighted /= np.sqrt(np.einsum("ij,ij->i", weighted, weighted))[:, None] + 1e-9
        return weighted

    def network(self, weights: np.ndarray, bias: np.ndarray) -> tuple[Network, Architecture]:
        """The function components·weights + bias, of any features."""
        head, state = (self._axes @ weights).astype(np.float32), {}
        architecture: Architecture = {"family": "linear", "shape": [self._width], "classes": len(bias)}
        state["head.bias"] = torch.tensor(bias - self._mean @ head)
        if self._kernel:
            architecture |= {"family": "kernel", "centres": len(self._kernel.centres), "gamma": self._kernel.gamma}
            architecture["drawn"] = True
            state["body.centres"] = self._kernel.centres
        state["head.weight"] = torch.tensor(head if self._kernel else self._span @ head).T
        with torch.random.fork_rng([]):
            network = build(architecture)
        network.load_state_dict(state)
        return network, architecture

    def _columns(self, rows: Any) -> np.ndarray:
        if self._kernel:
            return self._kernel(torch.tensor(rows)).numpy()
        products = rows @ self._span
        return np.asarray(products.toarray() if sparse.issparse(products) else products, np.float32)
