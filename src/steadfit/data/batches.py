"""Prepared inputs, served by row number as tensors on the training device."""

import copy
import warnings
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, Literal, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from steadfit.data.augment import distorted, relit, shifted, thinned

Augment = Literal["none", "shift", "shift-flip"]

READ_AHEAD = 4  # sets of rows; a step of DivideMix takes four


class Inputs:
    """Rows that a network takes as they are.

    `store` is an array, a CSR matrix, or anything else with a `shape` that an array of row numbers can index.
    """

    def __init__(self, store: Any) -> None:
        if isinstance(store, np.ndarray):
            with warnings.catch_warnings(action="ignore"):  # torch objects to read-only arrays; nothing writes here
                store = torch.from_numpy(np.ascontiguousarray(store))
        self.store = store
        self.device = torch.device("cpu")

    def __len__(self) -> int:
        return self.store.shape[0]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one row, as a network sees it."""
        return tuple(self.store.shape[1:])

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.store)

    @property
    def holds_tokens(self) -> bool:
        return isinstance(self.store, Tensor) and self.store.ndim == 2 and not self.store.is_floating_point()

    def to(self, device: torch.device) -> Self:
        """The same rows, served on `device`, and held there if they take less than half of its free memory."""
        moved = copy.copy(self)
        moved.device = device
        if (
            device.type == "cuda"
            and isinstance(self.store, Tensor)
            and self.store.nbytes < torch.cuda.mem_get_info(device)[0] / 2
        ):
            moved.store = self.store.to(device)
        return moved

    def matrix(self, rows: np.ndarray) -> Any:
        """Returns these rows' features for NumPy or, if they are sparse, for SciPy."""
        return self.store[rows] if self.is_sparse else self.take(torch.tensor(rows)).cpu().numpy()

    def take(self, rows: Tensor) -> Tensor:
        return self._served(self._read(rows))

    def take_each(self, sets: Sequence[Tensor]) -> Generator[Tensor, None, None]:
        """`take` for each set of rows. Rows that must be decoded or sent to a GPU are read ahead, in a thread."""
        if len(sets) < 2 or not self._is_slow_to_read:
            yield from map(self.take, sets)
            return
        on_host = torch.cat(list(sets)).cpu().split([len(rows) for rows in sets])
        with ThreadPoolExecutor(1) as reader:
            reads = (reader.submit(self._read, rows) for rows in on_host)
            pending = deque(islice(reads, READ_AHEAD))
            while pending:
                pending.extend(islice(reads, 1))
                yield self._served(pending.popleft().result())

    @property
    def _is_slow_to_read(self) -> bool:
        if isinstance(self.store, Tensor):
            return self.store.device.type != self.device.type
        return self.device.type != "cpu" or len(self.shape) > 1

    def _read(self, rows: Tensor) -> Tensor:
        if isinstance(self.store, Tensor):
            read = self.store.index_select(0, rows.to(self.store.device))
        else:
            stored = self.store[rows.cpu().numpy()]
            read = torch.from_numpy(stored.toarray() if self.is_sparse else stored)
        return read.pin_memory() if self.device.type == "cuda" and read.is_cpu else read

    def _served(self, read: Tensor) -> Tensor:
        # Only from pinned memory can the copy overlap the GPU's work.
        return self._finished(read.to(self.device, non_blocking=self.device.type == "cuda"))

    def _finished(self, taken: Tensor) -> Tensor:
        return taken.float() if taken.is_floating_point() else taken.long()

    def view(self, taken: Tensor, augment: Augment, strong: bool = False, mirrored: Tensor | None = None) -> Tensor:
        """A random variation of rows from `take` that keeps their class. `mirrored` says which images a flip hits."""
        return thinned(taken) if strong and taken.is_floating_point() else taken


class Pixels(Inputs):
    """Images stored as N×H×W×C, and served standardised as N×C×H×W in channels-last memory."""

    def __init__(self, store: Any, mean: list[float], std: list[float]) -> None:
        super().__init__(store)
        self.mean, self.std = torch.tensor(mean), torch.tensor(std)
        self.lighting_reach: Tensor | None = None

    def relighting(self, reach: Tensor) -> Self:
        """The same images, whose augmented views also vary in their lighting."""
        varied = copy.copy(self)
        varied.lighting_reach = reach
        return varied

    @property
    def shape(self) -> tuple[int, ...]:
        height, width, channels = self.store.shape[1:]
        return channels, height, width

    def to(self, device: torch.device) -> Self:
        moved = super().to(device)
        moved.mean, moved.std = self.mean.to(device), self.std.to(device)
        if self.lighting_reach is not None:
            moved.lighting_reach = self.lighting_reach.to(device)
        return moved

    def _finished(self, taken: Tensor) -> Tensor:
        return taken.float().sub_(self.mean).div_(self.std).permute(0, 3, 1, 2)

    def view(self, taken: Tensor, augment: Augment, strong: bool = False, mirrored: Tensor | None = None) -> Tensor:
        reach = max(1, round(min(self.shape[1:]) / 16))
        if augment == "shift":
            taken = shifted(taken, reach)
        elif augment == "shift-flip":
            taken = shifted(
                taken, reach, torch.rand(len(taken), device=taken.device) < 0.5 if mirrored is None else mirrored
            )
        if augment != "none" and self.lighting_reach is not None:
            taken = relit(taken, self.lighting_reach)
        return distorted(taken) if strong else taken
