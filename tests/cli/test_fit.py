import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import refusal, steadfit

from steadfit.pipeline import job
from steadfit.run import storage

FIT = ("fit", "pets.csv", "--effort", "quick", "--out")


def contents(run):
    return {path.name: path.read_bytes() for path in Path(run).iterdir() if path.suffix != ".lock"}


def facts(run):
    return json.loads(Path(run, "run.json").read_text())


def test_results_go_to_stdout_and_the_rest_to_stderr(truth):
    out, err = steadfit(*FIT, "my run")
    assert out.startswith("Unverified: 9 of 90 labels are flagged") and out.endswith("steadfit review 'my run'\n")
    assert out.count("\n") == 3
    assert "Warning: Column 'id' was left out" in err and "Data: 90 rows, 3 classes." in err
    assert set(contents("my run")) == {
        "run.json",
        "model.safetensors",
        "labels.csv",
        "slices.csv",
        "history.csv",
        "report.html",
    }
    labels = pd.read_csv("my run/labels.csv")
    assert labels["p_wrong"].is_monotonic_decreasing and labels["flagged"].tolist() == [True] * 9 + [False] * 81
    assert set(labels["id"][:9]) == {f"P-{row}" for row in range(0, 90, 10)}
    assert labels.sort_values("row")["suggested"].tolist() == truth
    for name in ("labels.csv", "model.safetensors"):
        assert contents("my run")[name] == contents("run")[name]


def test_options_reach_the_run():
    options = ["--method", "gce", "--model", "mlp", "--optimizer", "cdr", "--noise-rate", 0.25, "--epochs", 2]
    steadfit(*FIT, "new", *options, "--seed", 7, "--set", "batch-size=45", "--set", "exponent=0.5", "--keep", "id")
    run = facts("new")
    assert (run["method"], run["model"], run["noise_rate"], run["options"]["seed"]) == ("gce", "mlp", 0.25, 7)
    assert [run["settings"][name] for name in ("optimizer", "batch_size", "exponent")] == ["cdr", 45, 0.5]
    assert list(run["schema"]["inputs"]) == ["id", "size", "weight"]
    assert pd.read_csv("new/history.csv")["epoch"].tolist() == [1, 2]


def test_a_dry_run_writes_nothing():
    out, _ = steadfit(*FIT, "new", "--dry-run", "--ignore", "weight")
    for line in ("  size: numbers", "  label: the label", "  id: the id", "  weight: left out", "Method:", "Time: "):
        assert f"\n{line}" in out
    assert not Path("new").exists()


def test_a_test_set_is_reported_and_influences_nothing(pets, truth):
    pets.assign(label=truth).to_csv("test.csv", index=False)
    assert "Test accuracy: 100.0%, against " in steadfit(*FIT, "new", "--test", "test.csv").out
    assert facts("new")["test"]["plain_accuracy"] > 0.8
    assert contents("new")["model.safetensors"] == contents("run")["model.safetensors"]


def test_a_useless_test_set_is_refused_before_training(pets):
    pets.assign(label="").to_csv("test.csv", index=False)
    assert "test.csv has no labels" in refusal(*FIT, "new", "--test", "test.csv")
    np.savez("a.npz", x_train=np.eye(6), y_train=np.arange(6) % 2, x_test=np.eye(4), y_test=np.arange(4) % 2)
    assert "4 features and the data 6" in refusal("fit", "a.npz", "--out", "new", "--test", "a.npz")
    assert not Path("new").exists()


def test_groups_and_identical_rows_stay_in_one_fold(pets, monkeypatch):
    def watched(*arguments):
        folds.append(assign_folds(*arguments))
        return folds[-1]

    folds, assign_folds = [], job.assign_folds
    monkeypatch.setattr(job, "assign_folds", watched)
    pets.loc[89, ["size", "weight"]] = pets.loc[1, ["size", "weight"]]
    pets.assign(home=np.arange(90) // 5).to_csv("pets.csv", index=False)
    steadfit(*FIT, "new", "--group", "home")
    by_home = folds[0].reshape(18, 5)
    assert (by_home == by_home[:, :1]).all() and by_home[0, 0] == by_home[-1, 0] and len(set(folds[0])) > 4
    assert "home" not in facts("new")["schema"]["inputs"]
    assert "In 1 group the labels disagree" in Path("new/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method", "gs-sb"], "gss-sb"),
        (["--model", "resnet"], "no model called 'resnet'"),
        (["--model", "convnet"], "convnet takes images"),
        (["--optimizer", "adam"], "sgd, adamw, cdr"),
        (["--effort", "low"], "quick, standard, best"),
        (["--noise-rate", "20"], "from 0 to 0.99"),
        (["--epochs", "0"], "at least 1"),
        (["--epochs", "many"], "--epochs"),
        (["--set", "lr"], "KEY=VALUE"),
        (["--set", "batchsize=3"], "did you mean batch_size"),
        (["--device", "gpu"], "'gpu' is not available"),
        (["--label", "kind"], "no column 'kind' for --label"),
        (["--label", "label", "--keep", "label"], "is the label"),
        (["--checked", "none.csv"], "none.csv is not a file"),
        (["--checked", "pets.csv"], "no column 'row'"),
        (["--colour"], "--colour"),
    ],
)
def test_a_wrong_flag_gets_a_message_and_writes_nothing(options, message):
    assert message in refusal(*FIT, "new", *options)
    assert not Path("new").exists()


def test_results_are_replaced_only_on_request_and_the_checks_never():
    Path("run/checked.csv").write_text("row,label\n0,cat\n")
    before = contents("run")
    assert "--overwrite" in refusal(*FIT, "run", "--seed", 1)
    assert "already complete" in steadfit(*FIT, "run", "--resume").out
    assert contents("run") == before
    assert "kept but not used" in steadfit(*FIT, "run", "--seed", 1, "--overwrite").err
    assert facts("run")["options"]["seed"] == 1 and contents("run")["checked.csv"] == before["checked.csv"]

    Path("more.csv").write_text("row,label\n10,dog\n")
    steadfit(*FIT, "run", "--overwrite", "--checked", "more.csv")
    assert pd.read_csv("run/checked.csv")[["row", "label"]].to_numpy().tolist() == [[0, "cat"], [10, "dog"]]


def test_the_data_is_never_replaced():
    Path("pets.csv").rename("labels.csv")
    assert "would replace labels.csv" in refusal("fit", "labels.csv", "--out", ".", "--overwrite")
    assert "cannot be written" in refusal("fit", "labels.csv", "--out", "labels.csv")
    assert len(pd.read_csv("labels.csv")) == 90


def test_a_second_fit_into_the_same_run_is_refused():
    before = contents("run")
    with storage.claimed(Path("run")):
        assert "Another fit" in refusal(*FIT, "run", "--overwrite")
        assert "Another fit" in refusal("refit", "run")
    assert contents("run") == before


@pytest.mark.parametrize("files_that_fit", [0, 3])
def test_a_full_disk_damages_nothing(files_that_fit, monkeypatch):
    def fsync(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    before, room = contents("run"), iter(range(files_that_fit))
    monkeypatch.setattr(os, "fsync", fsync)
    assert refusal(*FIT, "run", "--overwrite", "--seed", 1).startswith("run cannot be written (No space left")
    assert contents("run") == before


def test_a_model_that_cannot_be_downloaded_names_the_offline_choice(offline, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    assert "--no-pretrained" in refusal(*FIT, "new", "--text", "id")
    assert not Path("new").exists()


@pytest.mark.parametrize(
    ("program", "unwanted"),
    [
        ("from steadfit.cli import main; main(['fit', '--help'])", {"torch", "numpy", "pandas", "sklearn"}),
        ("from steadfit.optim import CDR", {"pandas", "sklearn", "transformers", "timm", "steadfit.data"}),
    ],
)
def test_nothing_heavy_is_loaded_early(program, unwanted):
    listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr)); "
    done = subprocess.run([sys.executable, "-c", listing + program], capture_output=True, text=True, check=True)
    loaded = set(done.stderr.split())
    assert "steadfit" in loaded and not loaded & unwanted
