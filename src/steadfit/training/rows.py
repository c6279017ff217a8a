"""Per-row state. Methods read and write it by index, so the engine is free to compress, share and save it."""

from collections.abc import Callable

import torch
from torch import Tensor

from steadfit.ranks import Ranks

BYTES_PER_ROW = 800  # for all of a method's per-class tables together
MOST_LEADING = 32


class RowState:
    """A value for each training row: `state[index]` reads, `state[index] = values` writes."""

    def __init__(self, tensors: dict[str, Tensor], ranks: Ranks) -> None:
        self.tensors, self._ranks = tensors, ranks
        rows = len(next(iter(tensors.values())))
        self._written = torch.zeros(rows, dtype=torch.bool, device=ranks.device) if ranks.size > 1 else None

    def __getitem__(self, index: Tensor) -> Tensor:
        return self.tensors["values"].index_select(0, index)

    def __setitem__(self, index: Tensor, values: Tensor) -> None:
        for name, packed in self._packed(values.detach()).items():
            self.tensors[name][index] = packed.to(self.tensors[name].dtype)
        if self._written is not None:
            self._written[index] = True

    def _packed(self, values: Tensor) -> dict[str, Tensor]:
        return {"values": values}

    def forget_writes(self) -> None:
        """For writes that every rank made alike."""
        if self._written is not None:
            self._written.zero_()

    def share_writes(self) -> None:
        """Give every rank the others' writes. Of two writes to one row, the higher rank's stands."""
        if self._written is None:
            return
        own = self._written.nonzero()[:, 0]
        lengths = self._ranks.each(len(own))
        indices = self._ranks.gathered(own).split(lengths)
        for tensor in self.tensors.values():
            for index, values in zip(indices, self._ranks.gathered(tensor[own]).split(lengths), strict=True):
                tensor[index] = values
        self.forget_writes()


class LeadingEntries(RowState):
    """Rows of one non-negative number for each class, stored as the largest few and the mean of the rest."""

    def __init__(self, rows: int, classes: int, kept: int, ranks: Ranks) -> None:
        tensors = {
            "values": torch.zeros(rows, kept, device=ranks.device),
            "classes": torch.zeros(rows, kept, dtype=torch.int32, device=ranks.device),
            "rest": torch.zeros(rows, 1, device=ranks.device),
        }
        super().__init__(tensors, ranks)
        self.classes, self.kept = classes, kept

    def __getitem__(self, index: Tensor) -> Tensor:
        values, classes, rest = (self.tensors[name][index] for name in ("values", "classes", "rest"))
        return rest.repeat(1, self.classes).scatter_(1, classes.long(), values)

    def _packed(self, values: Tensor) -> dict[str, Tensor]:
        leading, classes = values.topk(self.kept, dim=1, sorted=False)
        rest = (values.sum(1, keepdim=True) - leading.sum(1, keepdim=True)).clamp_(min=0) / (self.classes - self.kept)
        return {"values": leading, "classes": classes, "rest": rest}


def class_table(rows: int, classes: int, ranks: Ranks, budget: int = BYTES_PER_ROW) -> RowState:
    """Zeros for every row and class, in at most `budget` bytes a row."""
    if 4 * classes <= budget:
        return RowState({"values": torch.zeros(rows, classes, device=ranks.device)}, ranks)
    return LeadingEntries(rows, classes, max(1, min(MOST_LEADING, (budget - 4) // 8)), ranks)


class LearnedRows:
    """Per-row parameters with plain SGD of their own: whatever is read during a step is updated after it."""

    def __init__(self, state: RowState, lr: float, project: Callable[[Tensor], Tensor]) -> None:
        self.state, self.lr, self.project = state, lr, project
        self._read: list[tuple[Tensor, Tensor]] = []

    def __getitem__(self, index: Tensor) -> Tensor:
        values = self.state[index].requires_grad_()
        self._read.append((index, values))
        return values

    def step(self) -> None:
        for index, values in self._read:
            if values.grad is not None:
                self.state[index] = self.project(values.detach().sub(values.grad, alpha=self.lr))
        self._read.clear()
