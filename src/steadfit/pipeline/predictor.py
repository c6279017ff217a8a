"""The part of a fit that classifies new data."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from steadfit.data.examples import Examples, Schema
from steadfit.data.scores import Scores
from steadfit.features.blocks import Features
from steadfit.features.representations import Representation
from steadfit.hardware import computing_on
from steadfit.models.calibration import Model
from steadfit.models.catalogue import Architecture
from steadfit.models.corrected import Corrected
from steadfit.models.network import Network
from steadfit.ranks import Ranks
from steadfit.training.scoring import evaluating, scan, top_scores


@dataclass(frozen=True)
class Predictor:
    classes: np.ndarray
    schema: Schema
    representation: Representation
    architectures: list[Architecture]  # one for each member
    model: Model | Corrected

    def __getstate__(self) -> dict[str, Any]:
        """A pickle must load without a GPU. The model is moved, not copied, since `module_` is a part of it."""
        self.model.cpu()
        return vars(self)

    @property
    def width(self) -> int | None:
        """The number of columns of the matrix that it was trained on, or None if that was no matrix."""
        kinds = list(self.schema.inputs.values())
        if kinds != ["vectors"] or not isinstance(self.representation, Features):
            return None
        return self.representation.blocks[0].scaler.parts[0].width  # type: ignore[union-attr]

    @contextmanager
    def _model_on(self, device: torch.device) -> Iterator[Model | Corrected]:
        """Yields the model in float32 and the device's layout, so that a loaded one predicts as a trained one does."""
        with computing_on(device), evaluating(self.model):
            for member in self.model.members:
                if isinstance(member, Network):
                    member.placed_on(device).uses_bfloat16 = False
            yield self.model.to(device)

    def scan(self, examples: Examples, ranks: Ranks, reduce: Callable[[Tensor], Tensor]) -> Tensor:
        """Returns the model's outputs, which are reduced a batch at a time."""
        if isinstance(self.representation, Features):
            inputs = self.representation.transform(examples, ranks, to_predict=True)
        else:
            inputs = self.representation.transform(examples, ranks)
        with self._model_on(ranks.device) as model:
            rows = torch.arange(len(inputs), device=ranks.device)

            def measured(x: Tensor, _: Tensor) -> Tensor:
                # A product's rounding depends on a row's place in memory, so the rows take an order of their own.
                order = x.flatten(1).sum(1).argsort()
                return reduce(model(x[order])[order.argsort()])

            return scan(inputs.to(ranks.device), rows, measured, ranks).cpu()

    def probabilities(self, examples: Examples, ranks: Ranks) -> np.ndarray:
        return self.scan(examples, ranks, lambda logits: logits.cpu().double().softmax(1)).numpy()

    def best_classes(self, examples: Examples, ranks: Ranks) -> tuple[np.ndarray, np.ndarray]:
        """Returns each row's likeliest class, by number, and its probability."""
        best = self.scan(examples, ranks, lambda logits: torch.stack(tuple(logits.cpu().double().softmax(1).max(1)), 1))
        return best[:, 1].long().numpy(), best[:, 0].numpy()

    def log_probabilities(self, examples: Examples, labels: np.ndarray, ranks: Ranks) -> Scores:
        """Returns the log-probability of each row's label, if it has one, and those of its likeliest classes."""
        inputs = self.representation.transform(examples, ranks)
        with self._model_on(ranks.device) as model:
            return top_scores(
                inputs,
                np.arange(len(inputs)),
                labels[:, None],
                len(self.classes),
                lambda x, _: model(x).log_softmax(1),
                ranks,
            )
