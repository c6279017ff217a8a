import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from commands import refusal, steadfit

from steadfit.data.examples import Columns
from steadfit.research.datasets import locate
from steadfit.research.recipe import read_recipe, shipped_names
from steadfit.research.trial import run_trial

RECIPE = """
data = "blobs"
noise = ["symmetric-0.2"]
methods = ["ce", { method = "gce", sweep = { exponent = [0.5, 0.9] } }]
seeds = [0, 1]
model = "linear"
epochs = 3
published.ce = "12.34±0.56"
"""
MANUAL = (Path(__file__).parents[2] / "docs" / "research.md").read_text()
RUN_AT_FULL_SIZE = "".join(line for line in MANUAL.splitlines() if "At full size" in line)
BENCH = ("bench", "recipe.toml", "--data", ".", "--out", "out")


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("recipe.toml").write_text(RECIPE)
    Path("blobs").mkdir()
    for seed, split in enumerate(("train", "test")):
        y = np.arange(200) % 2
        np.savez(f"blobs/{split}.npz", x=np.random.default_rng(seed).normal(y[:, None], size=(200, 4)), y=y)


def runs():
    return {path.name: json.loads(path.read_text()) for path in Path("out/runs").iterdir()}


def test_the_table_holds_the_runs_mean_beside_the_published_figure():
    printed = steadfit(*BENCH).out
    accuracies = [100 * run["test_accuracy"] for run in runs().values() if run["method"] == "ce"]
    line = pd.read_csv("out/results.csv").set_index("method").loc["ce"]
    assert len(runs()) == 6 and Path("out/curves/blobs_symmetric-0.2.png").exists()
    assert line[["chosen", "chosen_sd"]].tolist() == pytest.approx(
        [np.mean(accuracies), np.std(accuracies, ddof=1)], abs=0.01
    )
    assert "12.34 ± 0.56" in printed and "gce exponent=0.9" in printed


def test_only_what_is_missing_is_run_and_other_settings_are_refused():
    steadfit(*BENCH, "--only", "ce")
    first = runs()
    assert "4 runs to do, 2 done" in steadfit(*BENCH).err
    assert first.items() <= runs().items()
    assert "epochs was 3 and is 2" in refusal(*BENCH, "--epochs", 2)


def test_results_from_before_a_column_flag_existed_still_count():
    steadfit(*BENCH, "--only", "ce", "--seed", 0)
    [(name, run)] = runs().items()
    del run["settings"]["columns"]["weight"]
    Path("out/runs", name).write_text(json.dumps(run))
    assert "0 runs to do, 1 done" in steadfit(*BENCH, "--only", "ce", "--seed", 0).err


@pytest.mark.parametrize(
    "name", ["results.csv", "results.md", "curves/blobs_symmetric-0.2.png", "runs/blobs_symmetric-0.2_ce_seed0.json"]
)
def test_anothers_file_is_kept_and_nothing_is_run(name):
    (path := Path("out", name)).parent.mkdir(parents=True)
    path.write_text("mine")
    assert f"{path} would be replaced" in refusal(*BENCH, "--overwrite")
    assert [each.read_text() for each in Path("out").rglob("*") if each.is_file()] == ["mine"]


def test_results_that_were_edited_or_are_another_recipes_are_kept():
    steadfit(*BENCH, "--only", "ce", "--seed", 0)
    Path("other.toml").write_text(RECIPE)
    assert "results.csv would be replaced" in refusal("bench", "other.toml", *BENCH[2:])
    with Path("out/results.md").open("a") as results:
        results.write("My notes")
    assert "results.md would be replaced" in refusal(*BENCH)
    assert Path("out/results.md").read_text().endswith("My notes")


def test_several_runs_at_once_give_the_same_results():
    steadfit(*BENCH, "--only", "ce")
    alone = {name: run["test_accuracy"] for name, run in runs().items()}
    Path("out").rename("earlier")
    steadfit(*BENCH, "--only", "ce", "--jobs", 2)
    assert {name: run["test_accuracy"] for name, run in runs().items()} == alone


def test_test_labels_influence_nothing():
    steadfit(*BENCH, "--only", "ce")
    before, test = runs(), dict(np.load("blobs/test.npz"))
    np.savez("blobs/test.npz", x=test["x"], y=1 - test["y"])
    steadfit(*BENCH, "--only", "ce", "--overwrite")
    for name, run in runs().items():
        assert run["test_accuracy"] == pytest.approx(1 - before[name]["test_accuracy"])


def test_runs_on_earlier_data_are_not_compared_with_those_on_the_new():
    steadfit(*BENCH, "--seed", 0)
    test = dict(np.load("blobs/test.npz"))
    np.savez("blobs/test.npz", x=test["x"][:100], y=test["y"][:100])
    assert "1 of 3 runs are done" in steadfit(*BENCH, "--seed", 0, "--only", "ce", "--overwrite").out
    assert pd.read_csv("out/results.csv")["method"].tolist() == ["ce"]


def test_the_table_gives_the_held_out_accuracy_by_which_to_choose_among_a_sweep():
    entries = '{ method = "ce", sweep = { validation = [0, 0.5] } }'
    Path("recipe.toml").write_text(RECIPE.replace('"ce",', f'"ce", {entries},'))
    steadfit(*BENCH, "--only", "ce")
    best = [max(run["history"]["validation_accuracy"]) for name, run in runs().items() if "validation=0.5" in name]
    held_out = pd.read_csv("out/results.csv").set_index("method")["held_out"]
    assert held_out["ce validation=0.5"] == pytest.approx(100 * np.mean(best), abs=0.01)
    assert np.isnan(held_out["ce validation=0"])


def test_train_rows_cuts_the_training_set_alone(monkeypatch):
    sizes = []

    def measured(train, truth, tests, *others):
        sizes.append((len(train), len(truth), len(tests["test"])))
        return run_trial(train, truth, tests, *others)

    monkeypatch.setattr("steadfit.research.bench.run_trial", measured)
    Path("recipe.toml").write_text(RECIPE + "train_rows = 30\n")
    steadfit(*BENCH, "--only", "ce")
    assert sizes == [(30, 30, len(np.load("blobs/test.npz")["y"]))] * 2
    Path("recipe.toml").write_text(RECIPE + "train_rows = 40\n")
    assert "train_rows was 30 and is 40" in refusal(*BENCH)


def test_a_curve_is_of_a_sample_and_the_results_are_of_the_whole_test_set(monkeypatch):
    monkeypatch.setattr("steadfit.research.trial.CURVE_ROWS", 1)
    Path("recipe.toml").write_text(RECIPE + "set = { validation = 0, lr = 0.1 }\n")
    steadfit(*BENCH, "--only", "ce", "--seed", 0)
    [run] = runs().values()
    assert (
        set(run["history"]["test_accuracy"]) <= {0, 1} and 0.5 < run["test_accuracy_last"] == run["test_accuracy"] < 1
    )


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("epochs = 3", "train_rows = 0", "at least 20"),
        ("epochs", "epoch", "'epoch'"),
        ('"ce",', '"ec",', "'ce'"),
        ("blobs", "blob", "blob is not in"),
        ("= 3", "=", "line 7"),
    ],
)
def test_a_faulty_recipe_gets_a_message(old, new, cause):
    Path("recipe.toml").write_text(RECIPE.replace(old, new))
    assert cause in refusal(*BENCH)


@pytest.mark.parametrize("name", shipped_names())
def test_a_shipped_recipe_is_legal_and_marked_as_the_manual_says(name):
    """benchmarks/miniatures.py trains them."""
    recipe = read_recipe(name)
    assert recipe.about and recipe.runs
    assert recipe.run_at_full_size == (f"| `{name}` |" in RUN_AT_FULL_SIZE)


def test_official_cifar_files_with_human_labels():
    Path("cifar-10-batches-py").mkdir()
    planes = np.arange(3, dtype=np.uint8).repeat(1024)  # red, green, then blue
    for name in [*(f"data_batch_{i}" for i in range(1, 6)), "test_batch"]:
        Path("cifar-10-batches-py", name).write_bytes(
            pickle.dumps({"data": np.stack([planes] * 2), "labels": [0, 1]}, 2)
        )
    torch.save({"clean_label": np.arange(10) % 2, "worse_label": np.arange(10)}, "CIFAR-10_human.pt")
    data = locate(Path(), "cifar10n-worst", ("test",), Columns()).read()
    assert data.train.inputs[0].values[9, 31, 0].tolist() == [0, 1, 2]
    assert data.train.labels.tolist() == list(range(10)) and data.truth.tolist() == [0, 1] * 5


def test_a_pickle_that_holds_more_than_arrays_is_refused():
    Path("cifar-100-python").mkdir()
    for name in ("train", "test"):
        Path("cifar-100-python", name).write_bytes(pickle.dumps({"data": Path("x")}))
    with pytest.raises(ValueError, match="refers to pathlib"):
        locate(Path(), "cifar100", ("test",), Columns()).read()
