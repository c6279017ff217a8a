"""The outputs of a model of tags: a probability for each, and those that reach its threshold."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from steadfit.data.cells import cell_text, object_array
from steadfit.data.examples import Examples
from steadfit.data.tag_sets import matrix_of, texts_of
from steadfit.errors import warn
from steadfit.io.spellings import spelling_of
from steadfit.models.corrected import Corrected
from steadfit.pipeline.outcome import Fitted, TestFacts
from steadfit.pipeline.outputs.outputs import (
    Figures,
    Outputs,
    beside,
    class_lines,
    labelled,
    per_slice,
    slice_lines,
    with_probabilities,
)
from steadfit.pipeline.predictor import Predictor
from steadfit.ranks import Ranks
from steadfit.wording import counted, listed

if TYPE_CHECKING:
    from steadfit.pipeline.job import Job


class TagOutputs(Outputs):
    measure = "micro_f1", "micro F1"

    def finishing(self, predictor: Predictor) -> Callable[[Tensor], Tensor]:
        return lambda log_odds: log_odds.clamp(-30, 30).sigmoid()

    def notes(self, predictor: Predictor) -> dict[str, Any]:
        return super().notes(predictor) | {"threshold": threshold_of(predictor)}

    def marks(self, predictor: Predictor, examples: Examples, ranks: Ranks) -> sparse.csr_matrix:
        finished, threshold = self.finishing(predictor), threshold_of(predictor)
        marks = predictor.scan(
            examples, ranks, lambda outputs: (finished(outputs.cpu().double()) >= threshold).to(torch.uint8)
        )
        return sparse.csr_matrix(marks.numpy())

    def table(self, predictor: Predictor, examples: Examples, ranks: Ranks, in_full: bool) -> pd.DataFrame:
        table = pd.DataFrame({"predicted": texts_of(self.marks(predictor, examples, ranks), predictor.classes)})
        names = list(map(cell_text, predictor.classes.tolist()))
        return with_probabilities(table, self.of(predictor, examples, ranks), names) if in_full else table

    def evaluate(self, predictor: Predictor, examples: Examples, ranks: Ranks, leaks: np.ndarray | None) -> Figures:
        """A tag that training never saw counts as missed."""
        examples, leaks = labelled(examples, leaks)
        assert examples.labels is not None
        unseen, count = spelling_of(predictor.schema, predictor.classes).unknown(examples.labels)
        if unseen:
            warn(f"Training never saw {listed(unseen)}; in {counted(count, 'row')}, such a tag counted as missed.")
        names = [*predictor.classes.tolist(), *unseen]
        given, predicted = (
            matrix_of(examples.labels, object_array(names)),
            self.marks(predictor, examples, ranks).astype("d"),
        )
        predicted.resize(given.shape)
        matrices = given.multiply(predicted), given, predicted
        hits, true, said = (np.asarray(each.sum(0), float).ravel() for each in matrices)
        right, *sizes = (np.asarray(each.sum(1), float).ravel() for each in matrices)
        total = sizes[0] + sizes[1]

        def micro_f1(rows: np.ndarray | slice) -> float:
            return float(2 * right[rows].sum() / max(total[rows].sum(), 1))

        each = names, true, hits / said.clip(1), hits / true.clip(1), (f1 := 2 * hits / (true + said).clip(1))
        micro = micro_f1(slice(None))
        return {
            "rows": len(examples),
            "micro_f1": micro,
            "standard_error": float(np.sqrt(np.square(2 * right - micro * total).sum()) / max(total.sum(), 1)),
            "macro_f1": float(f1[true + said > 0].mean()) if total.any() else 0.0,
            "precision": float(hits.sum() / max(said.sum(), 1)),
            "recall": float(hits.sum() / max(true.sum(), 1)),
            "exact_match": float(np.mean(2 * right == total)),
            "threshold": threshold_of(predictor),
            **self.without_leaks(micro_f1, leaks),
            "per_tag": [
                {
                    "tag": name,
                    "rows": int(rows),
                    "precision": float(precision),
                    "recall": float(recall),
                    "f1": float(f1),
                }
                for name, rows, precision, recall, f1 in zip(*each, strict=True)
            ],
            "per_slice": sorted(
                per_slice(examples, lambda rows: {"micro_f1": micro_f1(rows)}), key=lambda line: line["micro_f1"]
            ),
        }

    def lines(self, figures: Figures, predictor: Predictor) -> list[str]:
        return [
            "Micro F1 {micro_f1:.2%}, macro F1 {macro_f1:.2%}, on {rows:,} rows.".format(**figures),
            "Precision {precision:.2%}, recall {recall:.2%}; {exact_match:.2%} of the rows have no mistake.".format(
                **figures
            ),
            *class_lines("tag", [cell_text(line["tag"]) for line in figures["per_tag"]], figures["per_tag"]),
            *slice_lines(figures["per_slice"], "micro F1", "{micro_f1:9.1%}".format_map),
        ]

    def on_test(self, job: Job, fitted: Fitted, test: Examples, leaks: np.ndarray, baseline: Predictor) -> TestFacts:
        own, plain = (self.evaluate(each, test, job.runtime.ranks, leaks) for each in (fitted.predictor, baseline))
        error = own["standard_error"] * np.sqrt(1 + own["rows"] / len(job.examples))
        return beside(self.facts(own), self.facts(plain), fitted.audit.agreement, float(error))


def threshold_of(predictor: Predictor) -> float:
    model = predictor.model
    return round(float(model.threshold if isinstance(model, Corrected) else model.calibration.threshold), 6)  # type: ignore[arg-type, union-attr]
