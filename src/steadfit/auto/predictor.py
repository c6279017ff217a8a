"""The part of a fit that classifies new data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from steadfit.auto.features import Features
from steadfit.auto.representations import Representation
from steadfit.data.examples import Examples, Schema
from steadfit.data.labels import match_labels
from steadfit.data.wording import counted, listed
from steadfit.errors import InputError, warn
from steadfit.models.catalogue import Architecture
from steadfit.models.network import Ensemble, Network
from steadfit.noise.shortlist import Shortlist
from steadfit.ranks import Ranks
from steadfit.training.scoring import evaluating, scan, shortlist_of


@dataclass(frozen=True)
class Predictor:
    classes: np.ndarray
    schema: Schema
    representation: Representation
    architectures: list[Architecture]  # one for each member
    model: Ensemble

    @property
    def width(self) -> int | None:
        """Of the matrix that it was trained on, if it was trained on one."""
        kinds = list(self.schema.inputs.values())
        if kinds != ["vectors"] or not isinstance(self.representation, Features):
            return None
        return self.representation.blocks[0].scaler.parts[0]["width"]  # type: ignore[union-attr]

    def _model_on(self, device: torch.device) -> Ensemble:
        """In one precision and layout, so that it predicts the same whether it was just trained or loaded."""
        for member in self.model.members:
            if isinstance(member, Network):
                member.placed_on(device).uses_bfloat16 = False
        return self.model.to(device)

    def _scan(self, examples: Examples, ranks: Ranks, reduce: Callable[[Tensor], Tensor]) -> Tensor:
        inputs, model = self.representation.inputs(examples, ranks).to(ranks.device), self._model_on(ranks.device)
        with evaluating(model):
            return scan(
                inputs, torch.arange(len(inputs), device=ranks.device), lambda x, _: reduce(model(x)), ranks
            ).cpu()

    def probabilities(self, examples: Examples, ranks: Ranks) -> np.ndarray:
        return self._scan(examples, ranks, lambda logits: logits.double().softmax(1)).numpy()

    def best_classes(self, examples: Examples, ranks: Ranks) -> tuple[np.ndarray, np.ndarray]:
        """Each row's likeliest class, by number, and its probability."""
        best = self._scan(examples, ranks, lambda logits: torch.stack(tuple(logits.double().softmax(1).max(1)), 1))
        return best[:, 1].long().numpy(), best[:, 0].numpy()

    def shortlist(self, examples: Examples, labels: np.ndarray, ranks: Ranks) -> Shortlist:
        inputs, model = self.representation.inputs(examples, ranks).to(ranks.device), self._model_on(ranks.device)
        with evaluating(model):
            return shortlist_of(inputs, labels, len(self.classes), lambda x, _: model(x), ranks)

    def evaluate(self, examples: Examples, ranks: Ranks) -> dict[str, Any]:
        """Against the examples' labels. One that training never saw counts as wrong."""
        assert examples.labels is not None
        labels, unseen = match_labels(examples.labels, self.classes)
        known = labels >= 0
        if not known.any():
            raise InputError(f"{examples.source or 'The data'} has no labels to evaluate against; fill some in.")
        if unseen:
            count = int((labels >= len(self.classes)).sum())
            warn(f"Training never saw {listed(unseen)}; {counted(count, 'row')} with such a label counted as wrong.")
        if not known.all():
            warn(f"Left out {counted(int((~known).sum()), 'row')} without a label.")
        names = [*self.classes.tolist(), *unseen]
        labels, predicted = labels[known], self.best_classes(examples, ranks)[0][known]
        rows, claimed, right = (
            np.bincount(v, minlength=len(names)) for v in (labels, predicted, labels[labels == predicted])
        )
        recall, precision, f1 = right / rows.clip(1), right / claimed.clip(1), 2 * right / (rows + claimed).clip(1)
        return {
            "rows": len(labels),
            "accuracy": float(right.sum() / len(labels)),
            "balanced_accuracy": float(recall[rows > 0].mean()),
            "per_class": [
                {
                    "class": name,
                    "rows": int(rows[i]),
                    "precision": float(precision[i]),
                    "recall": float(recall[i]),
                    "f1": float(f1[i]),
                }
                for i, name in enumerate(names)
            ],
        }
