"""What released versions stored must open, predict the same, resume and refit. stored/ has a folder for each."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from commands import steadfit

from steadfit import load
from steadfit.training.checkpoints import Checkpoints

STORED = Path(__file__).parent / "stored"
RUNS = sorted(path.parent for path in STORED.glob("*/*/run.json"))
FURTHER = sorted(path.parent for path in STORED.glob("*/further/*/run.json"))
HALTED = sorted(path.parent for path in STORED.glob("*/*/checkpoints"))


def each(folders):
    return pytest.mark.parametrize("run", folders, indirect=True, ids=lambda run: f"{run.parent.name}/{run.name}")


@pytest.fixture
def run(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param.parent, tmp_path / "stored"))
    return request.param.name


def predictions(run, data):
    steadfit("predict", run, data, "--out", "out.csv", "--probabilities")
    return pd.read_csv("out.csv"), pd.read_csv(f"{run}-expected.csv")


def data_of(run):
    return json.loads(Path(run, "run.json").read_text())["data"]["path"]


@each(RUNS)
def test_a_run_predicts_the_same(run):
    pd.testing.assert_frame_equal(*predictions(run, data_of(run)), atol=1e-4)


@each(RUNS)
def test_a_run_opens_whole_and_can_be_saved_again(run):
    before, labels = json.loads(Path(run, "run.json").read_text()), pd.read_csv(f"{run}/labels.csv")
    labels = labels.astype({name: "Int64" for name in labels if name == "duplicate_of"})
    labels = labels.drop(columns="reason", errors="ignore")  # an empty one is read back as NaN
    model = load(run)
    assert (model.audit_["reason"].str.startswith("It looks like") == model.audit_["flagged"]).all()
    pd.testing.assert_frame_equal(
        model.audit_[list(labels)].drop(columns="id"), labels.sort_values("row", ignore_index=True).drop(columns="id")
    )
    assert model.noise_rate_ == before["noise_rate"]
    model.save("again")
    after = json.loads(Path("again/run.json").read_text())
    for name in ("classes", "method", "model", "noise_rate", "reasons", "settings"):
        assert after[name] == before[name]
    for name in ("options", "data", "test", "audit", "schema"):
        assert before.get(name, {}).items() <= after.get(name, {}).items()
    shutil.copy(f"{run}-expected.csv", "again-expected.csv")
    pd.testing.assert_frame_equal(*predictions("again", data_of(run)), atol=1e-4)


@each([run for run in RUNS if (run / "checked.csv").exists()])
def test_checked_rows_still_match_the_data(run):
    assert load(run).audit_.loc[0, ["given", "suggested", "p_wrong"]].tolist() == ["dog", "cat", 1]
    assert "1 label changed" in steadfit("export", run, "--corrected", "out.csv").out
    steadfit("review", run, "--queue", 100, "--out", "queue.csv")
    assert sorted(pd.read_csv("queue.csv")["row"]) == list(range(2, 90))


# The image runs all have the same options, and each trains four networks, so the oldest and the newest stand for them.
@each([run for run in RUNS if run.name != "images" or run.parent in (RUNS[0].parent, RUNS[-1].parent)])
def test_a_run_can_be_refitted(run):
    before = load(run)
    Path(run, "report.html").unlink()
    steadfit("refit", run)
    after = load(run)
    assert after.get_params() == before.get_params() and Path(run, "report.html").exists()
    assert after.audit_.loc[0, "p_wrong"] > 0.9 and after.audit_.loc[0, "suggested"] == "cat"


@each(FURTHER)
def test_a_run_with_sources_tags_or_numbers_opens_whole(run):
    steadfit("predict", run, f"{run}.csv", "--out", "out.csv", *["--probabilities"] * (run != "numbers"))
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), pd.read_csv(f"{run}-expected.csv"), atol=1e-4)
    model, labels = load(run), pd.read_csv(f"{run}/labels.csv").sort_values("row")
    assert model.audit_["p_wrong"].tolist() == pytest.approx(labels["p_wrong"].tolist())
    assert model.slices_["status"].tolist() == pd.read_csv(f"{run}/slices.csv")["status"].tolist()
    assert model.verdict_ == json.loads(Path(run, "run.json").read_text())["verdict"]
    assert len(model.queue(5)) == 5


@each(HALTED)
def test_an_interrupted_fit_resumes(run, monkeypatch):
    def watched(self, name):
        loaded.append(original(self, name))
        return loaded[-1]

    loaded, original = [], Checkpoints.load
    monkeypatch.setattr(Checkpoints, "load", watched)
    command = json.loads(Path("commands.json").read_text())[run]
    steadfit("fit", *command.split(), "--out", run, "--no-pretrained", "--resume")
    assert loaded[0][1]["position"] == [0, 1, 1]
    found, expected = predictions(run, "table.csv")
    if "--method" in command:  # what auto trains around its networks may improve
        pd.testing.assert_frame_equal(found, expected, atol=1e-3)
    assert (found["predicted"] == expected["predicted"]).mean() > 0.95
