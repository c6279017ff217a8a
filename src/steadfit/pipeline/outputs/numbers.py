"""The outputs of a regression: the expected value, and an interval."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from torch import Tensor

from steadfit.data.examples import Examples
from steadfit.models.corrected import uncorrected
from steadfit.models.links import LEVEL, NumberLink
from steadfit.pipeline.outcome import Fitted, TestFacts
from steadfit.pipeline.outputs.outputs import Figures, Outputs, beside, labelled, per_slice, slice_lines
from steadfit.pipeline.predictor import Predictor
from steadfit.ranks import Ranks
from steadfit.wording import amount

if TYPE_CHECKING:
    from steadfit.pipeline.job import Job

COLUMNS = ["predicted", "low", "high"]


class NumberOutputs(Outputs):
    name, measure = "values", ("r2", "R²")

    def finishing(self, predictor: Predictor) -> Callable[[Tensor], Tensor]:
        return partial(link_of(predictor).between, deviations=link_of(predictor).deviations(LEVEL))

    def notes(self, predictor: Predictor) -> dict[str, Any]:
        return {"values": COLUMNS, "level": LEVEL}

    def unit(self, predictor: Predictor, expected: np.ndarray) -> np.ndarray:
        scale = link_of(predictor).scale
        return 5 * (scale.unit + np.abs(expected - scale.origin))  # one tree's other branch moves a value further

    def table(self, predictor: Predictor, examples: Examples, ranks: Ranks, in_full: bool) -> pd.DataFrame:
        decimals = 6 - int(np.floor(np.log10(link_of(predictor).scale.unit)))
        return pd.DataFrame(self.of(predictor, examples, ranks).round(decimals), columns=COLUMNS)

    def evaluate(self, predictor: Predictor, examples: Examples, ranks: Ranks, leaks: np.ndarray | None) -> Figures:
        from sklearn.metrics import r2_score

        examples, leaks = labelled(examples, leaks)
        given, (predicted, low, high) = np.asarray(examples.labels, np.float64), self.of(predictor, examples, ranks).T
        errors = predicted - given

        def r2(rows: np.ndarray | slice) -> float:
            return float(r2_score(given[rows], predicted[rows])) if len(given[rows]) > 1 else 0.0

        def figures(rows: np.ndarray | slice) -> Figures:
            own = errors[rows]
            return {
                "rmse": float(np.sqrt(np.mean(own**2))),
                "mae": float(np.abs(own).mean()),
                "bias": float(own.mean()),
            }

        return {
            "rows": len(given),
            **figures(slice(None)),
            "r2": r2(slice(None)),
            "standard_error": float(np.std(errors**2) / np.sqrt(len(given)) / (given.var() or 1)),  # of r2
            "coverage": float(np.mean((low <= given) & (given <= high))),
            "mean_width": float(np.mean(high - low)),
            **self.without_leaks(r2, leaks),
            "per_slice": sorted(per_slice(examples, figures), key=lambda line: -line["rmse"]),
        }

    def lines(self, figures: Figures, predictor: Predictor) -> list[str]:
        rmse, mae, width = (amount(figures[name]) for name in ("rmse", "mae", "mean_width"))
        return [
            f"RMSE {rmse}, mean absolute error {mae}, R² {figures['r2']:.2%}, on {figures['rows']:,} rows.",
            f"The {LEVEL:.0%} intervals hold {figures['coverage']:.1%} of the values, and are {width} wide on average.",
            *slice_lines(
                figures["per_slice"],
                "    RMSE  too high by",
                lambda line: f"{amount(line['rmse']):>9} {amount(line['bias']):>12}",
            ),
        ]

    def on_test(self, job: Job, fitted: Fitted, test: Examples, leaks: np.ndarray, baseline: Predictor) -> TestFacts:
        """The held-out errors are set against the test values' variance, which may differ from that in training."""
        own, plain = (self.evaluate(each, test, job.runtime.ranks, leaks) for each in (fitted.predictor, baseline))
        table, variance = fitted.audit.table, np.nanvar(np.asarray(test.labels, np.float64))
        squares = ((table["given"] - table["suggested"]) ** 2)[~table["flagged"]].dropna()
        held_out = float(1 - squares.mean() / variance) if variance and fitted.audit.agreement is not None else None
        error = np.hypot(own["standard_error"], np.nan_to_num(squares.sem()) / (variance or 1))
        return beside(self.facts(own), self.facts(plain), held_out, float(error))


def link_of(predictor: Predictor) -> NumberLink:
    link = uncorrected(predictor.model).calibration
    assert isinstance(link, NumberLink)
    return link
