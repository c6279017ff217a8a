"""One training under the benchmark protocol. True labels are used here to score it, and reach nothing else."""

import time
from typing import Any

import numpy as np
import torch
from sklearn.metrics import f1_score

from steadfit.data.examples import Examples
from steadfit.data.labels import match_labels
from steadfit.models.network import Ensemble
from steadfit.pipeline.evaluation import evaluate
from steadfit.pipeline.fit import fit, fit_without_audit
from steadfit.pipeline.job import prepare
from steadfit.pipeline.options import Options
from steadfit.research.datasets import sample_rows
from steadfit.training.context import Context
from steadfit.training.engine import Observer, Runtime
from steadfit.training.scoring import scan

CURVE_ROWS = 2000  # of each test set; scoring all of it after every epoch can cost more than the training


def run_trial(
    train: Examples,
    truth: np.ndarray | None,
    tests: dict[str, Examples],
    options: Options,
    runtime: Runtime,
    audits: bool = False,
    observer: Observer | None = None,
) -> dict[str, Any]:
    """Returns the test accuracy at the chosen and the last epoch, the time, the learning curves, and any audit's F1."""
    job = prepare(train, options, runtime)
    ranks, _ = runtime.ranks, job.inputs  # the training data must be the first that the representation sees
    prepared = {
        name: (
            job.plan.representation.transform(test, ranks).to(ranks.device),
            torch.tensor(match_labels(np.asarray(test.labels), job.classes)[0]),
        )
        for name, test in tests.items()
    }

    last: dict[str, float] = {}
    started, resumed = time.perf_counter(), time.process_time()

    def test_accuracies(run: Context) -> dict[str, float]:
        nonlocal resumed
        measured = {"cpu_seconds": time.process_time() - resumed}
        model = Ensemble(run.networks).to(ranks.device)
        is_last = len(run.history) + 1 == sum(stage.epochs for stage in run.stages)
        for name, (inputs, labels) in prepared.items():
            rows, sample = torch.arange(len(labels)), sample_rows(len(labels), CURVE_ROWS)
            rows = rows if is_last else rows[sample]
            predicted = scan(inputs, rows.to(ranks.device), lambda x, _: model(x).argmax(1), ranks)
            is_right = (predicted.cpu() == labels[rows]).double()
            measured[f"{name}_accuracy"] = (is_right[sample] if is_last else is_right).mean().item()
            last[name] = is_right.mean().item()
        measured |= observer(run) if observer else {}
        resumed = time.process_time()
        return measured

    fitted = fit(job, test_accuracies) if audits or job.is_cross_validated else None
    predictor, history = (fitted.predictor, fitted.history) if fitted else fit_without_audit(job, test_accuracies)
    result: dict[str, Any] = {"seconds": time.perf_counter() - started, "cpu_seconds": time.process_time() - resumed}
    if not job.is_cross_validated:
        result = {name: float(history[name].sum()) for name in result}
    for name, test in tests.items():
        result[f"{name}_accuracy"] = chosen = evaluate(predictor, test, ranks)["accuracy"]
        result[f"{name}_accuracy_last"] = last.get(name, chosen)
    if truth is not None:
        true_classes = match_labels(truth, job.classes)[0]
        known = (true_classes >= 0) & (job.labels >= 0)
        is_wrong = (true_classes != job.labels)[known]
        result["wrong_share"] = float(is_wrong.mean())
        if fitted:
            result["f1"] = float(f1_score(is_wrong, fitted.audit.table["flagged"][known], zero_division=0))
    curves = history.astype(object).where(history.notna(), None).to_dict("list")  # JSON has no NaN
    return result | {"estimated_rate": fitted and fitted.audit.noise_rate, "history": curves}
