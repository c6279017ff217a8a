"""What the losses with per-row state have in common: the rows' labels, their audit, and sharing between processes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from steadfit.nn.audit import audit_table

if TYPE_CHECKING:
    import pandas as pd

Labels = Tensor | Sequence[int] | Any  # or a NumPy array, which this package does not import


class StatefulLoss(nn.Module):
    """Holds the given class of every training row, and a sum of its predictions, in which the nth visit weighs 1/n.

    Every buffer has a line for each row. They follow the logits to their device, and stay float32.
    """

    labels: Tensor
    visits: Tensor
    predicted: Tensor

    def __init__(self, labels: Labels, num_classes: int) -> None:
        """A subclass first sets whatever its `fresh_state` needs."""
        super().__init__()
        labels = labels.clone() if isinstance(labels, Tensor) else torch.tensor(labels)
        if labels.ndim != 1 or (labels != labels.long()).any() or ((labels < 0) | (labels.long() >= num_classes)).any():
            raise ValueError(f"labels must hold one class from 0 to {num_classes - 1} for each training row.")
        self.num_classes = num_classes
        for name, state in self.fresh_state(labels.long()).items():
            self.register_buffer(name, state)
        # No buffer, since DistributedDataParallel would overwrite it with the first process's.
        self.is_unshared = torch.zeros_like(labels, dtype=torch.bool)

    def fresh_state(self, labels: Tensor) -> dict[str, Tensor]:
        """Returns the buffers' lines for rows with these labels, before any training."""
        predicted = torch.zeros(len(labels), self.num_classes, device=labels.device)
        return {"labels": labels, "visits": torch.zeros_like(labels), "predicted": predicted}

    def visit(self, logits: Tensor, index: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the logits in float32, with their rows' indices and labels. In training mode it records them."""
        index = torch.as_tensor(index, device=logits.device)
        if index.ndim != 1 or logits.shape != (len(index), self.num_classes):
            raise ValueError(
                f"Expected one index and {self.num_classes} logits for each row, "
                f"not shapes {tuple(index.shape)} and {tuple(logits.shape)}."
            )
        self.to(logits.device, torch.float32)
        logits, labels = logits.float(), self.labels[index]
        if self.training:
            self.visits[index] = visits = self.visits[index] + 1
            # Under float16 a step can overflow. The optimizer skips it, and so must the sum.
            self.predicted[index] += logits.detach().softmax(1).nan_to_num(0.0) / visits[:, None]
            self.is_unshared = self.is_unshared.to(logits.device)
            self.is_unshared[index] = True
        return logits, index, labels

    def relabel(self, index: Tensor, labels: Tensor) -> None:
        """Gives the rows at `index` new labels, and resets the state of each row whose label changes."""
        index, labels = (torch.as_tensor(each, device=self.labels.device).long() for each in (index, labels))
        changes = self.labels[index] != labels
        if changes.any():
            for name, state in self.fresh_state(labels[changes]).items():
                self.get_buffer(name)[index[changes]] = state

    def synchronize(self) -> None:
        """Gives every process the state of the rows that the others have trained on since the last call.

        All processes must call it together, at least once an epoch. In a single process it does nothing.
        """
        if not (dist.is_available() and dist.is_initialized()):
            return
        index = self.is_unshared.nonzero()[:, 0].cpu()
        shares: list[Any] = [None] * dist.get_world_size()
        dist.all_gather_object(shares, (index, [state[index].cpu() for state in self.buffers()]))
        for index, lines in shares:  # in the same order everywhere, since samplers pad an epoch by repeating rows
            for state, line in zip(self.buffers(), lines, strict=True):
                state[index] = line.to(state.device)
        self.is_unshared.zero_()

    def audit(self) -> "pd.DataFrame":
        """Returns a line for each training row, with what the network has predicted for it over the training.

        The columns are those of `Classifier.audit_`: `row`, `given`, `suggested`, `p_suggested`, `p_wrong` and
        `flagged`. The network has seen these labels, so `p_wrong` only ranks them, and its mean is no noise rate.
        """
        if not self.visits.any():
            raise ValueError("There is nothing to audit yet; train with this loss first, or load its state_dict.")
        return audit_table(self.labels.cpu(), self.predicted.cpu().double())

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        for name in ("visits", "predicted"):  # which older checkpoints lack
            state_dict.setdefault(prefix + name, torch.zeros_like(self.get_buffer(name)))
        super()._load_from_state_dict(state_dict, prefix, *rest)
