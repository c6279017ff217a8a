"""A classifier's outputs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from torch import Tensor

from steadfit.data.cells import cell_text
from steadfit.data.examples import Examples
from steadfit.pipeline.outcome import Fitted, TestFacts
from steadfit.pipeline.outputs.outputs import Figures, Outputs, class_lines, slice_lines, with_probabilities
from steadfit.pipeline.predictor import Predictor
from steadfit.ranks import Ranks

if TYPE_CHECKING:
    from steadfit.pipeline.job import Job


class ClassOutputs(Outputs):
    measure = "accuracy", "accuracy"

    def finishing(self, predictor: Predictor) -> Callable[[Tensor], Tensor]:
        return lambda logits: logits.softmax(1)

    def table(self, predictor: Predictor, examples: Examples, ranks: Ranks, in_full: bool) -> pd.DataFrame:
        probabilities = predictor.probabilities(examples, ranks) if in_full else None
        if probabilities is None:
            best, confidence = predictor.best_classes(examples, ranks)
        else:
            best, confidence = probabilities.argmax(1), probabilities.max(1)
        table = pd.DataFrame({"predicted": predictor.classes[best], "confidence": confidence.round(6)})
        names = list(map(cell_text, predictor.classes.tolist()))
        return table if probabilities is None else with_probabilities(table, probabilities, names)

    def evaluate(self, predictor: Predictor, examples: Examples, ranks: Ranks, leaks: np.ndarray | None) -> Figures:
        from steadfit.pipeline.evaluation import evaluate

        return evaluate(predictor, examples, ranks, leaks)

    def lines(self, figures: Figures, predictor: Predictor) -> list[str]:
        lines = ["Accuracy {accuracy:.2%}, balanced {balanced_accuracy:.2%}, on {rows:,} rows.".format(**figures)]
        if figures["auc"] is not None:
            about = f" for {cell_text(predictor.classes[1])!r}" if len(predictor.classes) == 2 else ""
            lines.append(f"AUC {figures['auc']:.4f}, average precision{about} {figures['average_precision']:.4f}.")
        lines.append("Log loss {log_loss:.4f}, calibration error {calibration_error:.2%}.".format(**figures))
        lines += class_lines("class", [cell_text(line["class"]) for line in figures["per_class"]], figures["per_class"])
        shown = "{accuracy:9.1%}  {low:.1%} to {high:.1%}".format_map
        return lines + slice_lines(figures["per_slice"], "accuracy  95% interval", shown)

    def on_test(self, job: Job, fitted: Fitted, test: Examples, leaks: np.ndarray, baseline: Predictor) -> TestFacts:
        from steadfit.pipeline.outside_evidence import measured_on_test

        plain = self.evaluate(baseline, test, job.runtime.ranks, None)["accuracy"]
        return replace(measured_on_test(job, fitted, test, leaks), plain_accuracy=plain)
