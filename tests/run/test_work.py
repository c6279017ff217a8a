"""A person's work, and their rows, are never lost."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import refusal, steadfit
from openpyxl import load_workbook
from openpyxl.comments import Comment
from PIL import Image

from steadfit import Classifier, load
from steadfit.errors import DataWarning
from steadfit.io.read import read_data

pytestmark = pytest.mark.filterwarnings("ignore::steadfit.errors.DataWarning")
FAST = "--method", "ce", "--model", "linear", "--epochs", 1, "--no-pretrained"
TRUTH = np.array(["cat", "dog", "owl"])[np.arange(60) % 3]
SIZES = (10 * (np.arange(60) % 3) + np.random.default_rng(0).normal(size=60)).round(2)
PETS = pd.DataFrame({"size": SIZES, "label": np.where(np.arange(60) % 20 == 1, "cat", TRUTH)})


@pytest.fixture(scope="module")
def _project(tmp_path_factory):
    PETS.to_csv((folder := tmp_path_factory.mktemp("project")) / "data.csv", index=False)
    steadfit("fit", folder / "data.csv", "--out", folder / "run", "--effort", "quick")
    for name in ("queue.csv", "queue.xlsx"):
        steadfit("review", folder / "run", "--queue", 3, "--out", folder / name)
    return folder


@pytest.fixture(autouse=True)
def _in_the_project(_project, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(_project, tmp_path / "project"))


def is_kept(name):
    before = Path(name).read_bytes()
    said = refusal("review", "run", "--queue", 3, "--out", name), refusal("predict", "run", "data.csv", "--out", name)
    return all("kept as it is" in each for each in said) and Path(name).read_bytes() == before


@pytest.mark.parametrize(
    "edit",
    [
        lambda sheet: sheet.assign(label="cat").to_csv(index=False) + "Checked on Monday\n",
        lambda sheet: "Cats: 1, dogs: 2\n" + sheet.to_csv(index=False),
        lambda sheet: sheet.assign(mine="cat").to_csv(index=False),
        lambda sheet: sheet.assign(suggested="owl").to_csv(index=False),
        lambda sheet: sheet.assign(given="owl").to_csv(index=False),
    ],
    ids=["footer", "title", "another column", "over the suggestion", "over the given label"],
)
def test_a_sheet_with_work_in_it_is_kept(edit):
    Path("queue.csv").write_text(edit(pd.read_csv("queue.csv")))
    assert is_kept("queue.csv")


@pytest.mark.parametrize("place", ["sheet", "comment"])
def test_a_workbook_with_work_in_it_is_kept(place):
    steadfit("review", "run", "--queue", 3, "--out", "queue.xlsx")
    book = load_workbook("queue.xlsx")
    if place == "sheet":
        book.create_sheet("mine").append([1, "dog"])
    else:
        book.active["B2"].comment = Comment("a dog, I think", "")
    book.save("queue.xlsx")
    assert is_kept("queue.xlsx")


def test_a_queue_replaces_no_other_table():
    Path("mine.csv").write_text("line,answer\n1,dog\n")
    assert "kept as it is" in refusal("review", "run", "--queue", 3, "--out", "mine.csv")


def test_an_edited_label_list_steers_nothing_and_is_not_lost():
    pd.read_csv("run/labels.csv").assign(suggested="owl", p_suggested=1, note="mine").to_csv("run/labels.csv")
    edited = Path("run/labels.csv").read_bytes()
    steadfit("export", "run", "--corrected", "out.csv", "--accept", 0.6)
    assert (pd.read_csv("out.csv")["label"] == TRUTH).sum() >= 57
    assert "kept as labels-kept-1.csv" in steadfit("refit", "run").err and "kept" not in steadfit("refit", "run").err
    assert [path.read_bytes() for path in Path("run").glob("labels-*")] == [edited]


def test_the_newer_of_two_answers_stays():
    def answer_elsewhere(line):
        Path("answers.csv").write_text(f"row,label\n{line}\n")
        steadfit("review", "run", "--checked", "answers.csv")

    def stored():
        return pd.read_csv("run/checked.csv").set_index("row")["label"].to_dict()

    model = load("run").learn({0: "dog", 1: "dog"})
    model.save("run", overwrite=True)
    model.learn({1: "owl", 2: "cat"})
    answer_elsewhere("0,owl\n2,dog")
    with pytest.warns(DataWarning, match="newer answers for 2 rows"):
        model.save("run", overwrite=True)
    assert stored() == {0: "owl", 1: "owl", 2: "dog"}
    model.learn({0: "cat"}).save("run", overwrite=True)
    assert stored() == {0: "cat", 1: "owl", 2: "dog"}


def test_a_refit_keeps_the_weights_and_the_groups_that_came_from_python():
    weights, groups = np.where(TRUTH == "owl", 0.01, 5.0), np.arange(60) // 6
    model = Classifier("ce", "linear", epochs=5).fit(
        PETS[["size"]], PETS["label"], sample_weight=weights, groups=groups
    )
    model.save("new")
    for _ in range(2):
        steadfit("refit", "new", "--data", "data.csv")
        np.testing.assert_allclose(load("new").predict_proba(PETS), model.predict_proba(PETS), atol=1e-5)
    PETS[::-1].to_csv("data.csv", index=False)
    assert "sample_weight" in refusal("refit", "new")


def test_rows_without_votes_keep_their_labels_and_a_vote_is_no_formula():
    votes = pd.DataFrame({"row": range(30), "annotator": "ann", "label": np.where(TRUTH == "owl", "=1+1", TRUTH)[:30]})
    votes.to_csv("votes.csv", index=False)
    steadfit("fit", "data.csv", "--votes", "votes.csv", "--out", "new", "--effort", "quick")
    for accept in ([], ["--accept", 0]):
        steadfit("export", "new", "--corrected", "out.csv", *accept)
        out, expected = pd.read_csv("out.csv"), [*votes["label"].replace("=1+1", "'=1+1"), *PETS["label"][30:]]
        assert out["label"].tolist() == out["original_label"].tolist() == expected


def test_a_fit_on_an_exported_consensus_leaves_the_votes_out():
    PETS.rename(columns={"label": "ann"}).assign(bob=np.roll(TRUTH, 3), cyd=np.roll(TRUTH, 1)).to_csv(
        "wide.csv", index=False
    )
    steadfit("fit", "wide.csv", "--label", "ann", "--label", "bob", "--label", "cyd", "--out", "new", *FAST)
    steadfit("export", "new", "--corrected", "out.csv")
    assert list(read_data("out.csv").schema.inputs) == ["size"] and pd.read_csv("out.csv")["ann"].equals(PETS["label"])


def test_an_export_keeps_a_class_label():
    features = {"label": {"names": ["cat", "dog", "owl"], "_type": "ClassLabel"}, "size": {"_type": "Value"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table({"size": SIZES, "label": np.arange(60) % 3}, metadata=metadata), "data.parquet")
    steadfit("fit", "data.parquet", "--out", "new", *FAST)
    Path("new/checked.csv").write_text("row,label\n0,owl\n1,emu\n")
    steadfit("export", "new", "--corrected", "out.parquet")
    written, features["label"]["names"] = pq.read_table("out.parquet"), ["cat", "dog", "owl", "emu"]
    assert written["label"].to_pylist()[:4] == [2, 3, 2, 0]
    assert json.loads(written.schema.metadata[b"huggingface"]) == {"info": {"features": features}}


def test_an_export_into_another_folder_finds_its_images():
    for row in range(12):
        Image.new("L", (8, 8), 20 * row).save(f"{row}.png")
    pd.DataFrame({"image": [f"{row}.png" for row in range(12)], "label": TRUTH[:12]}).to_csv("photos.csv", index=False)
    steadfit("fit", "photos.csv", "--out", "new", *FAST)
    steadfit("export", "new", "--corrected", "elsewhere/out.csv")
    assert read_data("elsewhere/out.csv").ids.tolist() == [f"../{row}.png" for row in range(12)]


def test_control_characters_go_through_a_workbook_and_label_studio():
    odd = "\x1b[2J_x0041_cat"
    PETS.replace("cat", odd).to_csv("data.csv", index=False)
    steadfit("fit", "data.csv", "--out", "new", *FAST)
    steadfit("export", "new", "--corrected", "out.xlsx")
    assert read_data("out.xlsx").labels[0] == odd
    setup = ElementTree.fromstring(steadfit("export", "new", "--label-studio", "tasks.json").out.partition("\n")[2])
    result = {"from_name": "label", "value": {"choices": [setup.find("Choices/Choice").get("value")]}}
    task = json.loads(Path("tasks.json").read_text())[0] | {"annotations": [{"result": [result]}]}
    Path("export.json").write_text(json.dumps([task]))
    steadfit("review", "new", "--checked", "export.json")
    assert load("new").checked_["label"].tolist() == [odd]


def test_an_audit_of_the_training_data_is_the_stored_one():
    model = load("run")
    PETS[::-1].to_csv("turned.csv", index=False)
    steadfit("audit", "data.csv", "--run", "run", "--out", "same")
    steadfit("audit", "turned.csv", "--run", "run", "--out", "turned")
    assert Path("same/labels.csv").read_bytes() == Path("run/labels.csv").read_bytes()
    assert (
        pd.read_csv("turned/labels.csv").sort_values("row")["p_wrong"].tolist()
        == model.audit_["p_wrong"][::-1].tolist()
    )
    pd.testing.assert_frame_equal(model.audit(PETS, "label"), model.audit_)
