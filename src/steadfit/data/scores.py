"""Scores and probabilities of each row's top-k classes, its candidates, so that nothing here is N×K."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

TOP_K = 32


@dataclass(frozen=True)
class Scores:
    classes: Tensor  # N×k
    logits: Tensor  # N×k×M, of M models, none of which should have been trained on the row's label
    num_classes: int

    @classmethod
    def top(cls, logits: Tensor, include: Tensor) -> Self:
        """From N×K logits: of the classes in `include` (N×j, with -1 for none), and then of the likeliest others."""
        num_classes = logits.shape[1]
        ranked = torch.cat([logits, logits[:, :1]], 1).scatter_(1, include % (num_classes + 1), torch.inf)
        classes = ranked[:, :-1].topk(min(max(TOP_K, include.shape[1]), num_classes), dim=1).indices
        return cls(classes, logits.gather(1, classes)[:, :, None], num_classes)

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return replace(self, classes=self.classes[rows], logits=self.logits[rows])

    def in_class_order(self) -> Self:
        classes, order = self.classes.sort(1)
        return replace(self, classes=classes, logits=self.logits.take_along_dim(order[:, :, None], 1))

    def joined(self, other: "Scores") -> Self:
        """With the models of `other`, which has the same candidates in any order."""
        places = other.classes.argsort(1).gather(1, self.classes.argsort(1).argsort(1))
        return replace(self, logits=torch.cat([self.logits, other.logits.take_along_dim(places[:, :, None], 1)], 2))


@dataclass(frozen=True)
class Targets:
    """Each row's probabilities of its candidates."""

    classes: Tensor
    probabilities: Tensor
    num_classes: int
    weights: np.ndarray  # of the rows in training; 0 where nothing is known of the class

    @classmethod
    def hard(cls, labels: np.ndarray, num_classes: int, weights: np.ndarray | float = 1.0) -> Self:
        classes, ones = torch.tensor(labels).clamp(min=0)[:, None], torch.ones(len(labels), 1)
        return cls(classes, ones, num_classes, weights * (labels >= 0))

    @property
    def likeliest(self) -> np.ndarray:
        """-1 where a row has no weight."""
        best = self.classes.gather(1, self.probabilities.argmax(1, keepdim=True))[:, 0].numpy()
        return np.where(self.weights > 0, best, -1)

    @property
    def counts(self) -> np.ndarray:
        """Of each class, weighted."""
        weighted = self.probabilities.numpy() * self.weights[:, None]
        return np.bincount(self.classes.numpy().ravel(), weighted.ravel(), self.num_classes)

    def among(self, classes: np.ndarray) -> np.ndarray:
        """Returns the probabilities of other candidates."""
        if np.array_equal(own := self.classes.numpy(), classes):
            return self.probabilities.numpy()
        return sum((classes == own[:, [i]]) * self.probabilities[:, [i]].numpy() for i in range(own.shape[1]))  # type: ignore[return-value]

    def dense(self, rows: np.ndarray) -> Tensor:
        return torch.zeros(len(rows), self.num_classes).scatter_add_(1, self.classes[rows], self.probabilities[rows])
