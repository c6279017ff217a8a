"""What a command loads, maps and starts."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import torch

from steadfit import Classifier, load
from steadfit.pipeline import fit

LABELS = np.arange(90) % 2
TABLE = pd.DataFrame({"size": np.random.default_rng(0).normal(2 * LABELS), "town": np.array(["a", "b", "c"] * 30)})


@pytest.fixture(scope="module")
def table_run(tmp_path_factory):
    run = tmp_path_factory.mktemp("start") / "run"
    Classifier().fit(TABLE, LABELS).save(run)
    assert "boosted trees" in (run / "run.json").read_text()
    return run


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "steadfit", *map(str, arguments)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_help_loads_no_numerical_library():
    imported = imported_by("fit", "--help")
    assert "typer" in imported and not imported & {"numpy", "pandas", "torch"}


def test_predicting_a_row_loads_nothing_that_trains(table_run, tmp_path):
    TABLE[:1].to_csv(tmp_path / "row.csv", index=False)
    imported = imported_by("predict", table_run, tmp_path / "row.csv", "--out", tmp_path / "out.csv")
    heavy = {"sklearn", "lightgbm", "scipy.optimize", "numba", "transformers", "timm", "matplotlib", "flask", "onnx"}
    assert "torch" in imported and not imported & heavy


@pytest.mark.skipif(sys.platform == "darwin", reason="it does not list a process's mapped files")
def test_an_open_run_maps_none_of_its_files(table_run):
    """Windows could not replace them."""
    model = load(table_run)
    model.predict(TABLE)
    assert not [each.path for each in psutil.Process().memory_maps() if Path(each.path).parent == table_run]


@pytest.mark.parametrize(("few_rows", "threads"), [(90, 1), (89, 2)])
def test_a_small_fit_takes_one_thread_and_no_fit_prints(few_rows, threads, monkeypatch, request, capfd):
    def watched(*arguments):
        seen.append(torch.get_num_threads())
        return original(*arguments)

    seen, original, before = [], fit.train_stack, torch.get_num_threads()
    monkeypatch.setattr(fit, "train_stack", watched)
    monkeypatch.setattr(fit, "FEW_ROWS", few_rows)
    request.addfinalizer(lambda: torch.set_num_threads(before))
    torch.set_num_threads(2)
    Classifier(effort="quick").fit(TABLE, LABELS)
    assert (seen, torch.get_num_threads(), capfd.readouterr().out) == ([threads], 2, "")
