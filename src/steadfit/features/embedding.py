"""The rows' principal components in the space of a kernel (Nyström), in which an answer is carried to similar rows."""

from functools import cached_property

import numpy as np
import torch
from scipy import linalg

from steadfit.data.batches import Inputs
from steadfit.models.basis import basis_of
from steadfit.models.catalogue import Architecture
from steadfit.models.kernel import SAMPLED_ROWS, draw_centres
from steadfit.models.network import Network

MOST_VALUES, FEWEST_COMPONENTS, MOST_COMPONENTS = 10_000_000, 128, 1024
SAMPLE = 8000  # rows that the components are found on
WIDEST_FOR_KERNEL = 2048
# The directions in which rows vary most, such as topics, count for more: classes tend to follow them.
SMOOTHING = 0.5


class Embedding:
    """On the rows of `sample`, the columns of `components` are centred, orthogonal and of squared norm `spectrum`."""

    def __init__(self, features: Inputs) -> None:
        stored = features.matrix
        count, shuffled = len(features), np.random.default_rng(0).permutation(len(features))
        size = int(np.clip(MOST_VALUES // count, FEWEST_COMPONENTS, MOST_COMPONENTS))
        self.sample = np.sort(shuffled[:SAMPLE])
        if features.is_sparse or features.shape[0] > WIDEST_FOR_KERNEL:
            self._basis = basis_of(stored(np.sort(shuffled[: 3 * size // 2])), 0.0, count)
        else:
            centres = draw_centres(stored(np.sort(shuffled[:SAMPLED_ROWS])), min(size, count), 0)
            self._basis = basis_of(centres, 1.0, count)

        columns = self._basis.expand(stored(self.sample)).numpy()
        self._mean = columns.mean(0)
        columns -= self._mean
        spectrum, axes = linalg.eigh((columns.T @ columns).astype(float), self._basis.norm.numpy())
        # Scaled so that a row's squared norm is 1 on average, whatever the features' units.
        unit = max(spectrum.clip(0).sum() / len(self.sample), 1e-12)
        self.spectrum = (spectrum[-size:].clip(0) / unit).astype(np.float32)
        self._axes = (axes[:, -size:] / np.sqrt(unit)).astype(np.float32)
        parts = np.array_split(np.arange(count), 1 + count // SAMPLE)
        self.components = np.concatenate(
            [(self._basis.expand(stored(rows)).numpy() - self._mean) @ self._axes for rows in parts]
        )

    @cached_property
    def directions(self) -> np.ndarray:
        """Unit vectors, whose products say how alike two rows are."""
        weighted = self.components * self.spectrum ** (SMOOTHING / 2)
        weighted /= np.sqrt(np.einsum("ij,ij->i", weighted, weighted))[:, None] + 1e-9
        return weighted

    def regressed(self, rows: np.ndarray, targets: np.ndarray, penalty: float) -> tuple[np.ndarray, ...]:
        """Returns a ridge regression's slopes, intercept and predictions at `rows`.

        Those begin with the sample, whose rows have the targets, and are each left out of their own prediction.
        """
        components, count = self.components[rows], len(targets)
        shares, shrunk = targets.mean(0), 1 / (self.spectrum + penalty)
        slopes = components[:count].T @ (targets - shares) * shrunk[:, None]
        fitted, leverage = components @ slopes, (components[:count] ** 2 @ shrunk)[:, None]
        fitted[:count] = (fitted[:count] - leverage * (targets - shares)) / (1 - leverage).clip(1e-3)
        return slopes, shares, fitted + shares

    def network(self, weights: np.ndarray, bias: np.ndarray) -> tuple[Network, Architecture]:
        """Returns the function components·weights + bias, of any features."""
        head = self._axes @ weights
        return self._basis.network(torch.tensor(head).float(), torch.tensor(bias - self._mean @ head).float())
