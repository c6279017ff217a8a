"""Models' scores for the few classes that each row could plausibly have, so that nothing here is N×K."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

WIDTH = 24


@dataclass(frozen=True)
class Shortlist:
    """A row's first candidate is its given label, if it has one."""

    labels: Tensor  # N; -1 where missing
    classes: Tensor  # N×k
    scores: Tensor  # N×k×M: the logits of M models, none of which should have been trained on the row's label
    num_classes: int

    @classmethod
    def of(cls, logits: Tensor, labels: Tensor) -> Self:
        classes = candidates(logits, labels)
        return cls(labels, classes, logits.gather(1, classes)[:, :, None], logits.shape[1])

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Tensor) -> Self:
        return replace(self, labels=self.labels[rows], classes=self.classes[rows], scores=self.scores[rows])

    @property
    def is_partial(self) -> bool:
        """Whether some classes are no candidates. The given label is then favoured merely by always being one."""
        return self.classes.shape[1] < self.num_classes

    def with_model(self, scores: Tensor) -> Self:
        return replace(self, scores=torch.cat([self.scores, scores[:, :, None]], 2))

    def including(self, rows: Tensor, classes: Tensor) -> Self:
        """With each of `classes` among its row's candidates, if need be in the place of the last."""
        absent = (self.classes[rows] != classes[:, None]).all(1)
        changed = self.classes.clone()
        changed[rows[absent], -1] = classes[absent]
        return replace(self, classes=changed)

    def per_class(self, values: Tensor) -> Tensor:
        """The sum of N×k values over the rows, for each class."""
        return values.new_zeros(self.num_classes).index_add(0, self.classes.flatten(), values.flatten())


def candidates(logits: Tensor, labels: Tensor) -> Tensor:
    is_given = torch.arange(logits.shape[1], device=logits.device) == labels[:, None]
    return logits.masked_fill(is_given, torch.inf).topk(min(WIDTH, logits.shape[1]), dim=1).indices
