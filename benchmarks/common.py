"""What the benchmarks share: their flags, the prepared data sets, and a record that lets a stopped benchmark go on."""

import argparse
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, f1_score

from steadfit.data.annotations import Annotations
from steadfit.data.examples import Columns, Examples
from steadfit.data.labels import encode_labels, match_labels
from steadfit.pipeline.evaluation import evaluate
from steadfit.pipeline.job import Job, prepare
from steadfit.pipeline.options import Options
from steadfit.pipeline.outcome import Fitted
from steadfit.pipeline.predictor import Predictor
from steadfit.ranks import Ranks
from steadfit.research.corruption import Noise
from steadfit.research.datasets import DataSet, locate
from steadfit.training.engine import Runtime

CLEAN = ":true"  # after a data set's name: train on its true labels


def arguments(about: str | None, parts: Sequence[str], *, data: bool = False, seeds: int = 0) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=about, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, metavar="PART", help=", ".join(parts))
    parser.add_argument("--out", type=Path, default=Path("results"), help="the folder for the record")
    parser.add_argument("--device", help="by default a GPU if there is one")
    if data:
        parser.add_argument("--data", type=Path, required=True, help="the folder of prepared data sets")
    if seeds:
        parser.add_argument("--seeds", type=int, nargs="+", default=range(seeds))
    return parser.parse_args()


class Record:
    """One JSON line for each measurement. Several processes may add to it."""

    def __init__(self, out: Path, name: str) -> None:
        out.mkdir(parents=True, exist_ok=True)
        self.path = out / f"{name}.jsonl"
        self.path.touch()

    def lines(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.path.read_text().splitlines()]

    def measure(self, work: Callable[..., dict[str, Any]], *inputs: Any, **key: Any) -> dict[str, Any]:
        """`work(*inputs)`, unless a line with this key exists."""
        for line in self.lines():
            if key.items() <= line.items():
                return line
        line = key | work(*inputs)
        with self.path.open("a") as file:
            print(json.dumps(line), file=file)
        print({name: value for name, value in line.items() if not isinstance(value, list)}, flush=True)
        return line

    def print_means(self, by: list[str], figures: list[str]) -> None:
        groups = pd.DataFrame(self.lines()).reindex(columns=by + figures).groupby(by, sort=False)
        table = groups.agg(["mean", "sem"]).assign(runs=groups.size())
        print(table.to_string(float_format="{:.4f}".format, na_rep=""))


@dataclass(frozen=True)
class Trial:
    """A job, and what only its evaluation may see."""

    job: Job
    truth: np.ndarray  # by class number
    test: Examples

    @property
    def is_wrong(self) -> np.ndarray:
        return self.truth != self.job.labels

    def detection(self, flagged: Any, suspicion: Any, among: Any = slice(None)) -> dict[str, Any]:
        is_wrong, flagged, suspicion = (np.asarray(each)[among] for each in (self.is_wrong, flagged, suspicion))
        figures = {"flagged": float(flagged.mean())}
        if is_wrong.any():
            figures |= {"f1": f1_score(is_wrong, flagged), "ap": average_precision_score(is_wrong, suspicion)}
        return figures

    def relabelled(self, labels: np.ndarray) -> Job:
        return replace(self.job, annotations=Annotations.single(labels, len(self.job.classes)))

    def accuracy(self, predictor: Predictor) -> float:
        return evaluate(predictor, self.test, self.job.runtime.ranks)["accuracy"]

    def scores(self, fitted: Fitted, among: Any = slice(None)) -> dict[str, Any]:
        table = fitted.audit.table
        return self.detection(table["flagged"], table["p_wrong"], among) | {
            "accuracy": self.accuracy(fitted.predictor),
            "rate": fitted.audit.noise_rate,
            "true_rate": self.is_wrong.mean(),
        }


@lru_cache(maxsize=1)
def _data_set(folder: Path, name: str) -> DataSet:
    return locate(folder, name, ("test",), Columns()).read()


def trial(
    flags: argparse.Namespace,
    name: str,
    options: Options,
    answers: pd.DataFrame | None = None,
    noise: Noise | None = None,
) -> Trial:
    data = _data_set(flags.data, name.removesuffix(CLEAN))
    truth = data.train.labels if data.truth is None else data.truth
    train = replace(data.train, labels=truth) if name.endswith(CLEAN) else data.train
    if noise:
        classes, labels = encode_labels(truth)
        train = replace(train, labels=classes[noise.applied(train, classes, labels, options.seed)])
    job = prepare(train, options, Runtime(Ranks.alone(flags.device), options.seed), answers)
    return Trial(job, match_labels(truth, job.classes)[0], data.tests["test"])
