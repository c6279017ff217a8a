"""The Outputs contract."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from torch import Tensor

from steadfit.data.examples import Examples
from steadfit.errors import InputError, warn
from steadfit.pipeline.outcome import Fitted, TestFacts
from steadfit.pipeline.predictor import Predictor
from steadfit.ranks import Ranks
from steadfit.slices.candidates import FEWEST_ROWS, Slice, one_for_each_column, partitions_of
from steadfit.wording import counted

if TYPE_CHECKING:
    from steadfit.pipeline.job import Job

SLICES_SHOWN = 10
Figures = dict[str, Any]


class Outputs(ABC):
    name = "probabilities"  # of the ONNX file's output
    measure: tuple[str, str]  # the main figure: its key among those of `evaluate`, and its name

    @abstractmethod
    def finishing(self, predictor: Predictor) -> Callable[[Tensor], Tensor]:
        """Returns the function from the model's outputs to what it gives: probabilities, or values."""

    def of(self, predictor: Predictor, examples: Examples, ranks: Ranks) -> np.ndarray:
        finished = self.finishing(predictor)
        return predictor.scan(examples, ranks, lambda outputs: finished(outputs.cpu().double())).numpy()

    def notes(self, predictor: Predictor) -> dict[str, Any]:
        """Returns what the ONNX file must say for its output to be read."""
        return {"classes": predictor.classes.tolist()}

    def unit(self, predictor: Predictor, expected: np.ndarray) -> np.ndarray | float:
        """Returns the size against which a difference in these outputs is measured."""
        return 1.0

    @abstractmethod
    def table(self, predictor: Predictor, examples: Examples, ranks: Ranks, in_full: bool) -> pd.DataFrame:
        """Returns the columns that `predict` writes. `in_full` adds each class's or tag's probability."""

    @abstractmethod
    def evaluate(self, predictor: Predictor, examples: Examples, ranks: Ranks, leaks: np.ndarray | None) -> Figures:
        """`leaks` are from `find_leaks`, if they were looked for."""

    @abstractmethod
    def lines(self, figures: Figures, predictor: Predictor) -> list[str]:
        """Returns the figures for a person, the main ones in the first line."""

    @abstractmethod
    def on_test(self, job: Job, fitted: Fitted, test: Examples, leaks: np.ndarray, baseline: Predictor) -> TestFacts:
        """Returns how the fit does on a test set, beside the baseline and the held-out training labels."""

    def facts(self, figures: Figures) -> TestFacts:
        key, name = self.measure
        fair = figures[f"{key}_without_leaks"]
        return TestFacts(
            figures[key], leaked=figures["leaked"], accuracy_without_leaks=fair, measure=name, rmse=figures.get("rmse")
        )

    def without_leaks(self, figure: Callable[[np.ndarray], float], leaks: np.ndarray | None) -> Figures:
        """`figure` gives the main one for some of the rows."""
        fair = figure(np.flatnonzero(leaks < 0)) if leaks is not None and (leaks < 0).any() else None
        return {"leaked": None if leaks is None else int((leaks >= 0).sum()), f"{self.measure[0]}_without_leaks": fair}


def labelled(examples: Examples, leaks: np.ndarray | None) -> tuple[Examples, np.ndarray | None]:
    """Returns the rows that have a label, and their leaks."""
    known = np.flatnonzero(pd.notna(examples.labels))
    if not len(known):
        raise InputError(f"{examples.source or 'The data'} has no labels to evaluate against; fill some in.")
    if len(known) == len(examples):
        return examples, leaks
    warn(f"Left out {counted(len(examples) - len(known), 'row')} without a label.")
    return examples.taken(known), None if leaks is None else leaks[known]


def slices_of(examples: Examples) -> Iterator[Slice]:
    """Yields every source, and the categories and periods with enough rows."""
    for partition in one_for_each_column(partitions_of(examples)):
        yield from (each for each in partition.slices if partition.is_source or len(each.rows) >= FEWEST_ROWS)


def per_slice(examples: Examples, figures: Callable[[np.ndarray], Figures]) -> list[Figures]:
    return [
        {"column": each.column, "value": each.value, "rows": len(each.rows)} | figures(each.rows)
        for each in slices_of(examples)
    ]


def class_lines(noun: str, names: Sequence[str], lines: Sequence[Figures]) -> list[str]:
    width = max(len(noun), *map(len, names))
    return [f"\n{noun:{width}}      rows  precision  recall      F1"] + [
        f"{name:{width}} {line['rows']:9,} {line['precision']:10.1%} {line['recall']:7.1%} {line['f1']:7.1%}"
        for name, line in zip(names, lines, strict=True)
    ]


def slice_lines(lines: Sequence[Figures], heading: str, shown: Callable[[Figures], str]) -> list[str]:
    """Of the first, which are the worst."""
    names = [" ".join(f"{line['column']} = {line['value']}".split())[:60] for line in lines[:SLICES_SHOWN]]
    title = "slice" if len(names) == len(lines) else f"worst of {len(lines):,} slices"
    width = max(map(len, [title, *names]))
    rows = [f"{name:{width}} {line['rows']:9,} {shown(line)}" for name, line in zip(names, lines, strict=False)]
    return [f"\n{title:{width}}      rows  {heading}", *rows] if rows else []


def with_probabilities(table: pd.DataFrame, probabilities: np.ndarray, names: list[str]) -> pd.DataFrame:
    if set(names) & {"row", "id", *table.columns}:
        names = [f"p_{name}" for name in names]
    return pd.concat([table, pd.DataFrame(probabilities.round(8), columns=names)], axis=1)


def beside(facts: TestFacts, plain: TestFacts, held_out: float | None, error: float) -> TestFacts:
    """Returns them with the baseline's, and with the figure on held-out training labels that they should come up to."""
    facts = replace(facts, plain_accuracy=plain.accuracy, plain_rmse=plain.rmse)
    if held_out is None or facts.accuracy_without_leaks is None:
        return facts
    return replace(
        facts, comparable_accuracy=facts.accuracy_without_leaks, held_out_accuracy=held_out, standard_error=error
    )
