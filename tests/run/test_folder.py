import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import refusal

from steadfit import load
from steadfit.run import storage
from steadfit.run.manifest import FORMAT

STORED = Path(__file__).parent / "stored"
PREDICT = ("predict", "table", "table.csv", "--out", "out.csv")
EXPORT = ("export", "table", "--corrected", "out.csv")


@pytest.fixture(autouse=True)
def copy_of_stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "format-1", tmp_path / "stored"))


def test_a_newer_format_gets_a_message():
    Path("table/run.json").write_text(json.dumps({"format": FORMAT + 1}))
    assert "upgrade steadfit" in refusal(*PREDICT)
    with pytest.raises(ValueError, match="upgrade steadfit"):
        load("table")


@pytest.mark.parametrize("name", ["run.json", "model.safetensors", "labels.csv", "history.csv"])
@pytest.mark.parametrize("damage", ["missing", "empty", "cut short", "binary"])
def test_a_damaged_file_is_named(name, damage):
    path = Path("table", name)
    path.write_bytes({"cut short": path.read_bytes()[:-60], "binary": bytes(range(256))}.get(damage, b""))
    if damage == "missing":
        path.unlink()
    if (name, damage) == ("history.csv", "cut short"):  # it only loses an epoch
        assert len(load("table").history_) > 1
    else:
        assert name in refusal(*EXPORT)


def test_each_entry_of_run_json_is_either_unneeded_or_missed():
    description, missed = json.loads(Path("table/run.json").read_text()), set()
    for name in description:
        Path("table/run.json").write_text(json.dumps({key: description[key] for key in description.keys() - {name}}))
        try:
            load("table")
        except ValueError as error:
            assert "run.json is missing or damaged" in str(error)
            missed.add(name)
    assert missed >= {"format", "classes", "architecture", "schema", "inputs", "options", "data", "noise_rate"}


def test_another_runs_weights_get_a_message():
    shutil.copy("images/model.safetensors", "text")
    assert "restore it" in refusal("predict", "text", "text.csv", "--out", "out.csv")


def test_labels_may_be_sorted_and_saved_in_a_spreadsheet():
    before = load("table").audit_
    pd.read_csv("table/labels.csv").sort_values("given").to_csv("table/labels.csv", sep=";", decimal=",", index=False)
    pd.testing.assert_frame_equal(load("table").audit_, before)


def test_a_kill_while_files_are_moved_into_place_leaves_the_new_results(monkeypatch):
    def move_one(run):
        (run / ".ready" / "run.json").replace(run / "run.json")

    texts = ["it purrs", "it hoots"]
    with monkeypatch.context() as patch, storage.claimed(Path("table")):
        patch.setattr(storage, "_settle", move_one)
        with storage.new_results(Path("table")) as folder:
            for path in Path("text").iterdir():
                if path.name in storage.RESULTS:
                    shutil.copy(path, folder)
    assert np.array_equal(load("table").predict_proba(texts), load("text").predict_proba(texts))
    with storage.claimed(Path("table")):
        assert Path("table/labels.csv").read_bytes() == Path("text/labels.csv").read_bytes()
