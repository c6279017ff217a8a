"""Learning curves as coordinates for an SVG, in per cent of the plot's width and height."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from steadfit.report.row_views import clipped

MOST_POINTS, MOST_NAMED_STAGES = 400, 6
TITLES = {"validation_accuracy": "Validation accuracy, against noisy labels", "loss": "Training loss"}

Point = tuple[float, float]
Mark = tuple[float, str]


@dataclass(frozen=True)
class Chart:
    title: str
    lines: list[list[Point]]  # one for each stage, since a stage may change the loss or start afresh
    kept: list[Point]  # the epochs whose weights the model has
    x_ticks: list[Mark]
    y_ticks: list[Mark]
    stages: list[Mark]


def charts_of(history: pd.DataFrame) -> list[Chart]:
    """Returns a chart for each measure that has at least two points in one stage."""
    known = {name: np.isfinite(_numbers(history[name])).sum() for name in TITLES if name in history}
    charts = [_chart(history, name) for name, points in known.items() if points > 1]
    return [chart for chart in charts if max(map(len, chart.lines)) > 1]


def _numbers(cells: pd.Series) -> np.ndarray:
    return pd.to_numeric(cells, errors="coerce").to_numpy(dtype=float, na_value=np.nan)


def _chart(history: pd.DataFrame, name: str) -> Chart:
    count, values = len(history), _numbers(history[name])
    known = np.flatnonzero(np.isfinite(values))
    levels = round_numbers(values[known].min(), values[known].max(), least_step=0.01)
    x = np.linspace(0, 100, count).round(2)

    def y(value: float) -> float:
        return round(100 * (levels[-1] - value) / (levels[-1] - levels[0]), 2)

    def points(lines: np.ndarray) -> list[Point]:
        return [(float(x[line]), y(float(values[line]))) for line in lines]

    stages = history.get("stage", pd.Series([""] * count)).fillna("").to_numpy()
    starts = np.flatnonzero(np.r_[True, stages[1:] != stages[:-1]])
    drawn = known[np.linspace(0, len(known) - 1, min(len(known), MOST_POINTS), dtype=int)]
    chosen = np.flatnonzero(history["chosen"].isin([True])) if "chosen" in history else known[:0]
    epochs = [int(epoch) for epoch in round_numbers(1, count, least_step=1) if 1 < epoch <= count]
    return Chart(
        TITLES[name],
        [points(part) for part in np.split(drawn, np.searchsorted(drawn, starts[1:])) if len(part)],
        points(np.intersect1d(chosen, known)[:MOST_POINTS]),
        [(float(x[epoch - 1]), f"{epoch:,}") for epoch in (1, *epochs)],
        [(y(level), f"{level:g}" if name == "loss" else f"{level:.0%}") for level in levels],
        [(float(x[i]), clipped(stages[i], 24)) for i in starts] if 1 < len(starts) <= MOST_NAMED_STAGES else [],
    )


def round_numbers(low: float, high: float, least_step: float) -> list[float]:
    """Returns two or more evenly spaced numbers that reach from `low` to `high`."""
    rough = max((high - low) / 5, least_step)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
    last = math.ceil(high / step)
    return [float(f"{i * step:.12g}") for i in range(min(math.floor(low / step), last - 1), last + 1)]
