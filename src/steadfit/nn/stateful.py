"""What the losses with per-row state have in common."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

Labels = Tensor | Sequence[int] | Any  # or a NumPy array, which this package does not import


class StatefulLoss(nn.Module):
    """Holds the given class of every training row. Its state follows the logits to their device and stays float32."""

    labels: Tensor

    def __init__(self, labels: Labels, num_classes: int) -> None:
        super().__init__()
        labels = labels.clone() if isinstance(labels, Tensor) else torch.tensor(labels)
        if labels.ndim != 1 or (labels != labels.long()).any() or ((labels < 0) | (labels.long() >= num_classes)).any():
            raise ValueError(f"labels must hold one class from 0 to {num_classes - 1} for each training row.")
        self.num_classes = num_classes
        self.register_buffer("labels", labels.long())

    def aligned(self, logits: Tensor, index: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The logits in float32, with their rows' indices and labels beside them."""
        index = torch.as_tensor(index, device=logits.device)
        if index.ndim != 1 or logits.shape != (len(index), self.num_classes):
            raise ValueError(
                f"Expected one index and {self.num_classes} logits for each row, "
                f"not shapes {tuple(index.shape)} and {tuple(logits.shape)}."
            )
        self.to(logits.device, torch.float32)
        return logits.float(), index, self.labels[index]
