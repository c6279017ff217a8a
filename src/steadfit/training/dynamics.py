"""What the network said about each row as training went on."""

import torch
from torch import Tensor

from steadfit.ranks import Ranks
from steadfit.training.rows import RowState, class_table

DECAY = 0.8
PENDING_VALUES = 1 << 21


class Dynamics:
    """A moving average of each row's probabilities, taken just before the network trains on it.

    Visits are booked many steps at a time, which keeps the cost of a step at one list append.
    """

    def __init__(self, rows: int, classes: int, ranks: Ranks) -> None:
        self.average = class_table(rows, classes, ranks, budget=100)
        self.is_recorded = RowState({"values": torch.zeros(rows, dtype=torch.bool, device=ranks.device)}, ranks)
        self._pending: list[tuple[Tensor, Tensor]] = []
        self._pending_values = 0

    def record(self, rows: Tensor, logits: Tensor) -> None:
        self._pending.append((rows, logits.detach()))
        self._pending_values += logits.numel()
        if self._pending_values > PENDING_VALUES:
            self.flush()

    def flush(self) -> None:
        if self._pending:
            booked = torch.cat([rows for rows, _ in self._pending])
            self.is_recorded[booked] = torch.ones_like(booked)
            scored = [(rows[: len(logits)], logits) for rows, logits in self._pending]
            rows, logits = (torch.cat(parts) for parts in zip(*scored, strict=True))
            # Of two writes to a row one would be lost, and which visits meet here depends on when a run was resumed.
            visits = [(rows, logits)] if len(rows.unique()) == len(rows) else scored
            for rows, logits in visits:
                self.average[rows] = torch.lerp(logits.softmax(1), self.average[rows], DECAY)
        self._pending, self._pending_values = [], 0
