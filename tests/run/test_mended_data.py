"""The answers, once they have been used to mend the data."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import steadfit

from steadfit.run.folder import load_findings

pytestmark = pytest.mark.filterwarnings("ignore::steadfit.errors.DataWarning")
FAST = "--method", "ce", "--model", "linear", "--epochs", 1, "--no-pretrained"
ROWS = np.arange(300)
TRUTH = np.array(["cat", "dog"])[ROWS % 2]
GIVEN = np.where(ROWS % 5 < 2, TRUTH[::-1], TRUTH)
DATA = pd.DataFrame({"id": [f"P-{row}" for row in ROWS], "size": ROWS % 2 * 5 + np.sin(ROWS).round(4), "label": GIVEN})


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fit(data, *flags):
    return json.loads(steadfit("fit", data, "--out", "run", *FAST, "--overwrite", "--json", *flags).out)


def check_at_random(count):
    steadfit("review", "run", "--random", count, "--out", "sheet.csv")
    sheet = pd.read_csv("sheet.csv")
    sheet.assign(label=TRUTH[sheet["row"]]).to_csv("sheet.csv", index=False)
    steadfit("review", "run", "--checked", "sheet.csv")


def test_a_sample_whose_wrong_labels_were_mended_verifies_nothing_and_a_new_one_does():
    DATA.to_csv("data.csv", index=False)
    fit("data.csv")
    check_at_random(80)  # of which more than 30 are right, and so never change
    steadfit("export", "run", "--corrected", "corrected.csv")
    Path("run").rename("old")
    found = fit("corrected.csv", "--checked", "old/checked.csv")
    assert (found["verdict"], found["checked"], found["sampled"]) == ("unverified", 80, 0)

    check_at_random(30)
    Path("run").rename("new")
    found = fit("corrected.csv", "--checked", "new/checked.csv")
    assert (found["verdict"], found["checked"], found["sampled"]) == ("verified", 110, 30)
    assert found["noise_range"][0] < np.mean(pd.read_csv("corrected.csv")["label"] != TRUTH) < found["noise_range"][1]


def test_a_file_that_does_not_say_what_was_given_verifies_no_data_that_it_has_mended():
    DATA.to_csv("data.csv", index=False)
    pd.DataFrame({"id": DATA["id"], "label": TRUTH, "sampled": True})[:40].to_csv("own.csv", index=False)
    assert fit("data.csv", "--checked", "own.csv")["verdict"] == "verified"
    steadfit("export", "run", "--corrected", "corrected.csv")
    pd.read_csv("corrected.csv")[DATA.columns][::-1].to_csv("by-hand.csv", index=False)
    Path("run/checked.csv").unlink()
    assert steadfit("refit", "run", "--data", "by-hand.csv", "--checked", "own.csv").out.startswith("Unverified")
    assert load_findings(Path("run")).audit.sampled == 0

    shutil.rmtree("run")
    assert fit("corrected.csv", "--checked", "own.csv")["sampled"] == 0
    assert pd.read_csv("run/checked.csv")["before_mending"].all()
    told = steadfit("fit", "by-hand.csv", "--out", "other", "--checked", "own.csv", "--dry-run").err
    assert "If they were used to correct the data" in told


@pytest.mark.parametrize("is_removed", [False, True])
def test_a_run_tells_what_was_mended_or_removed_though_its_answers_do_not_say_what_was_given(is_removed):
    DATA.to_csv("data.csv", index=False)
    fit("data.csv")
    pd.DataFrame({"id": DATA["id"], "label": TRUTH, "sampled": True})[:80].assign(row=ROWS[:80]).to_csv(
        "run/checked.csv"
    )
    is_found = (ROWS < 80) & (GIVEN != TRUTH)
    mended = DATA[~is_found] if is_removed else DATA.assign(label=np.where(is_found, TRUTH, GIVEN))
    mended.to_csv("data.csv", index=False)
    for _ in range(2):
        assert steadfit("refit", "run").out.startswith("Unverified")


@pytest.mark.parametrize("columns", [["id", "size", "label"], ["size", "label"]])
def test_a_copy_without_its_dropped_rows_takes_the_place_of_every_batch(columns):
    DATA[columns][:40].to_csv("data.csv", index=False)
    DATA[columns][40:70].to_csv("later.csv", index=False)
    fit("data.csv")
    steadfit("refit", "run", "--add", "later.csv")
    pd.DataFrame({"row": [3, 50, 60], "label": ["(drop)", "(drop)", "owl"]}).to_csv("answers.csv", index=False)
    steadfit("review", "run", "--checked", "answers.csv", "--new-class", "owl")
    steadfit("export", "run", "--corrected", "corrected.csv")
    shutil.copy("run/checked.csv", "checked.csv")
    steadfit("refit", "run", "--data", "corrected.csv")
    table = load_findings(Path("run")).audit.table
    assert (len(table), table["given"][58]) == (68, "owl")
    found = fit("corrected.csv", "--checked", "checked.csv")
    assert (found["rows"], found["checked"]) == (68, 1)


def test_a_batch_that_uses_the_ids_again_stays_when_the_first_file_moves():
    DATA[:40].to_csv("data.csv", index=False)
    DATA[40:70].assign(id=DATA["id"][:30].to_numpy()).to_csv("later.csv", index=False)
    fit("data.csv")
    steadfit("refit", "run", "--add", "later.csv")
    steadfit("refit", "run", "--data", Path("data.csv").rename("moved.csv"))
    assert len(load_findings(Path("run")).audit.table) == 70


def test_a_sheet_of_numbers_that_a_spreadsheet_has_rounded_corrects_nothing():
    DATA.assign(label=DATA["size"] / 3 + np.cos(ROWS) + 9)[:60].to_csv("data.csv", index=False)
    command = "fit", "data.csv", "--effort", "quick", "--json", "--out"
    steadfit(*command, "run")
    steadfit("review", "run", "--random", 30, "--out", "sheet.csv")
    sheet = pd.read_csv("sheet.csv", dtype={"key": str})
    sheet.assign(label=sheet["given"].mask(sheet.index == 0, 99)).to_csv("sheet.csv", index=False, float_format="%.9g")
    steadfit("review", "run", "--checked", "sheet.csv", "--queue", 5, "--out", "sheet.csv")
    pd.read_csv("run/checked.csv", dtype={"key": str}).to_csv("run/checked.csv", index=False, float_format="%.2f")
    assert "with 1 label changed" in steadfit("export", "run", "--corrected", "copy.csv").out
    found = json.loads(steadfit(*command, "again", "--checked", "run/checked.csv").out)
    assert (found["sampled"], found["confirmed_wrong"]) == (30, 1)


def test_a_change_that_two_reviewers_made_is_the_firsts():
    DATA[:40].to_csv("data.csv", index=False)
    Path("both.csv").write_text("row,label,reviewer\n0,cat,second\n0,cat,first\n1,dog,first\n")
    fit("data.csv", "--checked", "both.csv")
    assert "  first changed 1.\n  second changed 1.\n" in steadfit("export", "run", "--corrected", "copy.csv").out
    assert pd.read_csv("copy.csv")["changed_by"].dropna().tolist() == ["second", "first"]


def test_a_confirmed_number_stays_the_answer_when_the_data_changes_a_little():
    data = DATA.assign(label=(DATA["size"] / 3 + np.cos(ROWS) + 9).mask(ROWS == 5, 12))[:60]
    data.to_csv("data.csv", index=False)
    steadfit("fit", "data.csv", "--effort", "quick", "--out", "run")
    Path("answers.csv").write_text("row,label\n5,12\n")
    steadfit("review", "run", "--checked", "answers.csv")
    data.replace({"label": {12: 12.45}}).to_csv("data.csv", index=False)
    Path("more.csv").write_text("row,label\n6,10\n")
    steadfit("refit", "run", "--checked", "more.csv")
    assert pd.read_csv("run/checked.csv", index_col="row")["label"].to_dict() == {5: 12, 6: 10}
