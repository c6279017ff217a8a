"""Early stopping: which epoch's weights are returned."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from torch import Tensor


@dataclass
class ChosenEpoch:
    line: int = -1  # of the history
    best_accuracy: float = -1.0
    tensors: dict[str, Tensor] = field(default_factory=dict)

    def consider(
        self, line: int, accuracy: float, rows: int, strict: bool, tensors: Callable[[], dict[str, Tensor]]
    ) -> None:
        """Strictly, an epoch must beat all before it. Otherwise it need only be within a standard error of them."""
        error = math.sqrt(accuracy * (1 - accuracy) / rows)
        if accuracy > self.best_accuracy or (not strict and accuracy >= self.best_accuracy - error):
            self.line = line
            self.tensors = {name: tensor.clone() for name, tensor in tensors().items()}
        self.best_accuracy = max(self.best_accuracy, accuracy)
