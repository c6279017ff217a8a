"""Carrying each row's position from a dataset into its batch, past a collator that knows nothing of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

ROWS = "steadfit_rows"  # the batch's key


@dataclass(frozen=True)
class NumberedDataset:
    """Each item is a pair of the position and the dataset's own item."""

    dataset: Any

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, row: int) -> tuple[int, Any]:
        return row, self.dataset[row]

    def __getitems__(self, rows: Sequence[int]) -> list[tuple[int, Any]]:
        fetch = getattr(self.dataset, "__getitems__", None)  # an Arrow table reads a batch much faster than its rows
        return list(zip(rows, fetch(rows), strict=True)) if fetch else [self[row] for row in rows]


@dataclass(frozen=True)
class NumberedCollator:
    collate: Callable[[list[Any]], Mapping[str, Any]]

    def __call__(self, pairs: Sequence[tuple[int, Any]]) -> dict[str, Any]:
        rows, items = zip(*pairs, strict=True)
        return {**self.collate(list(items)), ROWS: torch.tensor(rows)}
