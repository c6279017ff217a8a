from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import refusal, steadfit
from PIL import Image

from steadfit import Classifier, load

pytestmark = pytest.mark.filterwarnings("ignore::steadfit.errors.DataWarning")
FIT = "--out", "run", "--effort", "quick"
OUTVOTED = [f"P-{row}" for row in range(0, 90, 18)]


@pytest.fixture(params=["columns", "lines", "file"])
def layout(request, pets, opinions, lines):
    lines.to_csv("votes.csv", index=False)
    table, flags = {
        "columns": (pets.join(opinions), "--label ann --label bob --label cyd"),
        "lines": (pets.reset_index(names="row").merge(lines, how="left").drop(columns="row"), "--annotator annotator"),
        "file": (pets, "--votes votes.csv"),
    }[request.param]
    table.to_csv("pets.csv", index=False)
    return flags.split()


def test_a_fit_on_votes_from_the_command_line(layout, pets, truth):
    pets.assign(label=truth).to_csv("test.csv", index=False)
    out, err = steadfit("fit", "pets.csv", *layout, *FIT, "--test", "test.csv")
    assert "267 votes from 3 annotators" in err and "Test accuracy: 100.0%" in out
    labels = pd.read_csv("run/labels.csv").sort_values("row")
    assert labels["suggested"].tolist() == truth.tolist() and labels["id"][labels["flagged"]].tolist() == OUTVOTED
    assert set(labels["given"][labels["flagged"]]) == {"dog"}
    annotators = pd.read_csv("run/annotators.csv").set_index("annotator")
    assert annotators["accuracy"].tolist() == pytest.approx([1, 74 / 89, 84 / 89], abs=0.03)
    assert annotators.loc["bob", ["votes", "confuses", "with"]].tolist() == [89, "cat", "dog"]
    assert "cat → dog" in Path("run/report.html").read_text(encoding="utf-8")

    steadfit("export", "run", "--corrected", "out.csv", "--accept", 0)
    corrected = pd.read_csv("out.csv")
    assert corrected["id"].tolist() == pets["id"].tolist() and corrected["label"].tolist() == truth.tolist()
    pd.DataFrame({"id": ["P-1"], "label": ["owl"]}).to_csv("checked.csv", index=False)
    steadfit("refit", "run", "--checked", "checked.csv")
    assert pd.read_csv("run/labels.csv").set_index("id").loc["P-1", "suggested"] == "owl"
    assert len(pd.read_csv("run/annotators.csv")) == 3


def test_a_run_outlives_its_file_of_votes_and_a_refit_takes_new_ones(pets, lines):
    pets.to_csv("pets.csv", index=False)
    lines.to_csv("votes.csv", index=False)
    steadfit("fit", "pets.csv", "--votes", "votes.csv", *FIT)
    assert "holds the votes" in refusal("export", "run", "--corrected", "votes.csv")
    pd.concat([lines, lines[:30].assign(annotator="dan")]).to_csv("votes.csv", index=False)
    assert "already holds results" in refusal("fit", "pets.csv", "--votes", "votes.csv", *FIT, "--resume")
    steadfit("refit", "run")
    assert pd.read_csv("run/annotators.csv")["votes"].tolist() == [89, 89, 89, 30]
    Path("votes.csv").unlink()
    steadfit("review", "run", "--queue", 5, "--out", "queue.csv")
    assert len(pd.read_csv("queue.csv")) == 5
    pets[1:].to_csv("pets.csv", index=False)
    assert "votes cannot be matched" in refusal("refit", "run")


def test_annotators_are_saved_and_loaded_and_replace_only_our_own_file(pets, opinions, truth):
    model = Classifier(effort="quick").fit(pets, votes=opinions.rename(columns={"ann": "=007"}))
    model.save("run")
    pd.testing.assert_frame_equal(load("run").annotators_, model.annotators_, check_dtype=False)
    model.fit(pets, truth).save("run", overwrite=True)
    assert not hasattr(model, "annotators_") and not Path("run/annotators.csv").exists()
    Path("run/annotators.csv").write_text("annotator,wage\nann,20\n")
    pets.join(opinions).to_csv("pets.csv", index=False)
    assert "did not write" in refusal("fit", "pets.csv", "--label", "ann", "--label", "bob", *FIT, "--overwrite")
    assert not hasattr(load("run"), "annotators_")


def test_a_named_method_trains_on_the_consensus():
    random, truth = np.random.default_rng(0), np.arange(300) % 2
    x = random.normal(size=(300, 400))  # which a linear model can only memorise
    votes = np.column_stack([truth ^ (random.random(300) < rate) for rate in (0.02, 0.02, 0.02, *[0.5] * 8)])
    model = Classifier("ce", "linear", epochs=40, settings={"validation": 0}).fit(x, votes=votes)
    assert model.score(x, truth) > 0.95 > 0.9 > np.mean(model.audit_["given"] == truth)


def test_smoothed_probabilities_teach_their_likeliest_class(pets):
    truth = np.arange(90) % 3
    model = Classifier(effort="quick").fit(pets, 0.7 * np.eye(3)[truth] + 0.1)
    assert model.score(pets, truth) == 1 and model.audit_["suggested"].tolist() == truth.tolist()


def test_lines_of_votes_number_an_example_by_its_first_line_and_the_copy_by_its_own(pets, lines):
    pets.loc[40, ["size", "weight"]] = pets.loc[10, ["size", "weight"]]
    pets.reset_index(names="row").merge(lines).drop(columns="row").to_csv("pets.csv", index=False)
    steadfit("fit", "pets.csv", "--annotator", "annotator", *FIT)
    steadfit("export", "run", "--corrected", "out.csv")
    assert pd.read_csv("run/labels.csv", index_col="id")["duplicate_of"]["P-40"] == 30
    assert pd.read_csv("out.csv")["duplicate_of"][40] == 10
    Path("answers.csv").write_text("row,label\n31,dog\n")
    assert "row 31, which is not the first line" in refusal("review", "run", "--checked", "answers.csv")


def test_votes_on_a_folder_of_images_name_the_files(truth, lines):
    Path("photos/all").mkdir(parents=True)
    for row in range(90):
        noise = np.random.default_rng(row).integers(60, size=(8, 8, 3))
        Image.fromarray((190 * np.eye(3)[row % 3] + noise).astype(np.uint8)).save(f"photos/all/{row:02}.png")
    lines.assign(id=lines["row"].map("{:02}.png".format)).drop(columns="row").to_csv("votes.csv", index=False)
    steadfit("fit", "photos", "--votes", "votes.csv", *FIT, "--no-pretrained", "--model", "linear", "--epochs", 10)
    steadfit("export", "run", "--corrected", "out.csv")
    corrected = pd.read_csv("out.csv")
    assert corrected["image"][1] == "photos/all/01.png" and np.sum(corrected["label"] != truth) == 6
