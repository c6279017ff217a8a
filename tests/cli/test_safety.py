"""No file of the user's is lost, and nothing is misread without a word."""

import io
import json
import logging
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import refusal, steadfit
from openpyxl import load_workbook
from PIL import Image

from steadfit import Classifier, load, progress, workflow
from steadfit.data.examples import Columns
from steadfit.errors import DataWarning, InputError
from steadfit.io import probabilities
from steadfit.io.read import read_data
from steadfit.training.checkpoints import Checkpoints

QUICK = ("--effort", "quick", "--no-pretrained")


def facts(run):
    return json.loads(Path(run, "run.json").read_text())


def filled_queue(truth, name="queue.csv", **options):
    steadfit("review", "run", "--queue", 6, "--out", name)
    queue = pd.read_csv(name)
    queue.assign(label=np.array(truth)[queue["row"]]).to_csv(name, index=False, **options)
    return queue["row"].tolist()


@pytest.mark.parametrize("name", ["labels.csv", "history.csv", "report.html", "run.json", "model.safetensors"])
def test_only_what_steadfit_wrote_is_overwritten(name):
    Path("mine").mkdir()
    Path("mine", name).write_text("mine")
    for flags in ([], ["--overwrite"]):
        said = refusal("fit", "pets.csv", "--out", "mine", *flags)
        assert f"{name} that steadfit did not write" in said and "--overwrite" not in said
    with pytest.raises(InputError, match="did not write"):
        load("run").save("mine", overwrite=True)
    assert [path.read_text() for path in Path("mine").iterdir()] == ["mine"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_outputs_replace_neither_the_training_data_nor_new_answers(pets, truth, encoding):
    pets.to_csv("new.csv", index=False)
    filled_queue(["chât"] * 90, encoding=encoding)
    pets[["id", "label"]][:3].to_csv("by-id.csv", index=False)
    shutil.copytree("run", "other")
    for out in ("pets.csv", "queue.csv", "by-id.csv", "other/labels.csv"):
        before = Path(out).read_bytes()
        assert out in refusal("predict", "run", "new.csv", "--out", out)
        assert out in refusal("export", "run", "--data", "new.csv", "--corrected", out)
        assert out in refusal("review", "run", "--data", "new.csv", "--queue", 3, "--out", out)
        assert Path(out).read_bytes() == before


def test_other_files_are_replaced(truth):
    filled_queue(truth)
    steadfit("refit", "run", "--checked", "queue.csv")
    for _ in range(2):
        steadfit("export", "run", "--corrected", "queue.csv")
    steadfit("predict", "run", "pets.csv", "--out", "queue.csv")
    assert pd.read_csv("queue.csv")["predicted"].tolist() == truth


def test_a_shard_is_never_replaced(pets):
    Path("shards").mkdir()
    pets.to_parquet("shards/0.parquet")
    assert "the data itself" in refusal("predict", "run", "shards", "--out", "shards/0.parquet")


def pictures(*folders):
    for number, folder in enumerate(folders):
        Path(folder).mkdir(parents=True)
        for row in range(3):
            Image.new("L", (8, 8), 20 * number + row).save(f"{folder}/{row}.png")


def test_splits_under_any_name_are_no_classes():
    pictures(*(f"data/{split}/{name}" for split in ("seg_train", "holdout") for name in ("cats", "dogs")))
    fit = ("fit", "data", "--out", "new", *QUICK, "--model", "linear", "--dry-run")
    said = refusal(*fit)
    assert str(Path("data/seg_train")) in said and "--set top_folders_are_classes=true" in said
    out, err = steadfit(*fit, "--set", "top_folders_are_classes=true")
    assert "Classes: holdout (6), seg_train (6)." in out and err == ""

    pictures("groups/birds/owl", "groups/birds/emu", "groups/mammals/cat")
    out, err = steadfit("fit", "groups", *fit[2:])
    assert "Classes: birds (6), mammals (3)." in out and "not the folders inside them ('cat', 'emu', 'owl')" in err


def test_a_run_that_could_not_read_photographs_still_finds_its_rows():
    import pillow_heif

    pictures("data/a", "data/b")
    steadfit("fit", "data", "--out", "new", *QUICK, "--model", "linear", "--epochs", 1)
    pillow_heif.from_pillow(Image.new("RGB", (16, 16))).save("data/a/0.heif")
    steadfit("export", "new", "--corrected", "out.csv")
    assert pd.read_csv("out.csv")["row"].tolist() == list(range(6))


def test_what_does_not_match_training_is_matched_or_counted():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"zip": ["01067", "02108"] * 20, "member": ["yes", "yes", "no", "no"] * 10, "x": random.random(40).round(2)}
    )
    model = Classifier(effort="quick").fit(table, table["zip"] + table["member"])
    respelled = table.assign(zip=table["zip"].astype(int), member=table["member"].str[0].str.upper())
    np.testing.assert_array_equal(model.predict_proba(respelled), model.predict_proba(table))

    model.save("new")
    respelled.to_csv("later.csv", index=False)
    assert steadfit("predict", "new", "later.csv", "--out", "out.csv").err == ""
    table.assign(zip=["99999"] * 3 + ["01067"] * 37, member="", x=["many", *table["x"][1:]]).to_csv("later.csv")
    [warning] = steadfit("predict", "new", "later.csv", "--out", "out.csv").err.splitlines()
    for words in ("'zip' has 3 cells with an unseen", "'member' is wholly empty (40 cells)", "'x' has 1 cell with no"):
        assert words in warning
    with pytest.warns(DataWarning, match="'x' is wholly empty"):
        model.predict(table.assign(x=np.nan))


def test_each_file_has_its_own_encoding(pets, truth):
    pets = pets.replace("owl", "búho")
    pets.to_csv("pets.csv", index=False, encoding="cp1252")
    pets.to_csv("utf.csv", index=False)
    fit = ("fit", "pets.csv", "--out", "run", *QUICK, "--overwrite", "--encoding", "cp1252")
    assert "match no class" not in steadfit(*fit, "--test", "pets.csv", "--dry-run").err
    assert "--test-encoding" in steadfit(*fit, "--test", "utf.csv", "--dry-run").err
    assert "match no class" not in steadfit(*fit, "--test", "utf.csv", "--test-encoding", "utf-8", "--dry-run").err
    steadfit(*fit)
    shutil.copytree("run", "copy")
    assert "match no class" in steadfit("refit", "copy", "--data", "utf.csv").err
    steadfit("refit", "run", "--data", "utf.csv", "--encoding", "utf-8")
    assert facts("run")["classes"] == ["búho", "cat", "dog"]

    steadfit("review", "run", "--queue", 3, "--out", "queue.csv")
    assert Path("queue.csv").read_bytes().startswith(b"\xef\xbb\xbfrow,label")
    Path("answers.csv").write_text("row,label\n20,búho\n", "cp1252")
    assert "with --checked-encoding" in refusal(*fit, "--checked", "answers.csv")
    assert "with --checked-encoding" in refusal("refit", "run", "--checked", "answers.csv")
    steadfit("refit", "run", "--checked", "answers.csv", "--checked-encoding", "cp1252")
    assert facts("run")["classes"] == ["búho", "cat", "dog"] and "20,búho" in Path("run/checked.csv").read_text("utf-8")


def test_an_export_to_a_workbook_keeps_numbers_and_whole_cells(pets):
    table = pets.assign(zip=["01067", "10115"] * 45, label=pets["label"].map({"cat": 1, "dog": 2, "owl": 3}))
    table.assign(note="x").to_csv("pets.csv", sep=";", decimal=",", index=False)
    steadfit("fit", "pets.csv", "--out", "new", *QUICK, "--ignore", "note")
    steadfit("export", "new", "--corrected", "out.xlsx")
    assert [cell.value for cell in load_workbook("out.xlsx").active[2]][:7] == [*table.iloc[0], "x", 2]
    table.assign(note="x" * 32_768).to_csv("pets.csv", sep=";", decimal=",", index=False)
    assert "Row 0, column 'note', has 32,768 characters" in refusal("export", "new", "--corrected", "out.xlsx")


def test_a_marker_for_no_label(pets):
    labels = pets["label"].map({"cat": 0, "dog": 1, "owl": 2}).mask(pets.index < 6, -1)
    pets.assign(label=labels).to_csv("pets.csv", index=False)
    assert "4 classes" in steadfit("fit", "pets.csv", "--out", "new", "--dry-run", "--unlabelled", "").out
    assert "6 without a label" in steadfit("fit", "pets.csv", "--out", "new", *QUICK).err
    steadfit("refit", "new")
    assert facts("new")["classes"] == [0, 1, 2]
    assert "on 84 rows" in steadfit("evaluate", "new", "pets.csv").out
    assert load("new").score(pets, np.arange(90) % 3) == 1
    assert load("new").score(pets[:2], [0, 0], sample_weight=[3, 1]) == 0.75


def test_an_array_of_probabilities_may_have_absent_classes(pets, monkeypatch):
    monkeypatch.setattr(probabilities, "_CHUNK_VALUES", 100)
    pets.assign(label=pets["label"].map({"cat": 0, "dog": 2, "owl": 4})).to_csv("pets.csv", index=False)
    scores = 0.02 + 0.9 * np.eye(5)[np.arange(90) % 3 * 2]
    np.save("scores.npy", scores)
    pd.DataFrame(scores).to_csv("scores.csv", index=False)
    for suffix in ("npy", "csv"):
        assert "9 of 90" in steadfit("audit", "pets.csv", "--probabilities", f"scores.{suffix}", "--out", suffix).out
    assert Path("npy/labels.csv").read_text() == Path("csv/labels.csv").read_text()


def test_answers_follow_their_rows(pets, truth):
    pets.loc[11, ["size", "weight"]] = pets.loc[10, ["size", "weight"]]
    pets.to_csv("pets.csv", index=False)
    Path("answers.csv").write_text("id,label\nP-0,cat\nP-10,dog\n")
    steadfit("fit", "pets.csv", "--out", "new", *QUICK, "--checked", "answers.csv")
    assert pd.read_csv("new/checked.csv")["row"].tolist() == [0, 10]
    pd.concat([pets[50:53].assign(id=list("abc"), size=0.5), pets]).to_csv("pets.csv", index=False)
    Path("answers.csv").write_text("id,label\na,owl\n")
    steadfit("refit", "new", "--checked", "answers.csv")
    assert pd.read_csv("new/checked.csv")[["row", "label"]].to_numpy().tolist() == [[3, "cat"], [13, "dog"], [0, "owl"]]
    assert load("new").audit_.loc[3, ["id", "suggested", "p_wrong"]].tolist() == ["P-0", "cat", 1]
    Path("answers.csv").write_text("id,label\nP-99,owl\n")
    assert "the id 'P-99'" in refusal("refit", "new", "--checked", "answers.csv")


def test_a_refit_measures_again_or_calls_the_figure_old(pets, truth):
    pets.assign(label=truth).to_csv("test.csv", index=False)
    assert "Test accuracy: 100.0%, against" in steadfit("refit", "run", "--test", "test.csv").out
    assert "was tested on" in refusal("predict", "run", "pets.csv", "--out", "test.csv")
    pets.to_csv("test.csv", index=False)
    assert "Test accuracy: 90.0%, against" in steadfit("refit", "run").out
    Path("test.csv").unlink()
    assert "90.0% is old" in steadfit("refit", "run").out and facts("run")["test"]["is_old"]


def test_the_advice_after_an_interrupted_refit_works(monkeypatch):
    def interrupt(job):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(workflow, "fit", interrupt)
        assert "same command again" in steadfit("refit", "run", status=130).err
    assert "9 of 90" in steadfit("refit", "run").out


def test_reading_needs_no_temporary_folder(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "absent")
    assert len(read_data("pets.csv", Columns(id="id"))) == 90


def test_a_fit_begun_under_earlier_rules_goes_on_under_them(pets, monkeypatch):
    def interrupted(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    pets.replace({"owl": "?", "cat": "CO", "dog": "Co"}).to_csv("pets.csv", index=False)
    command, save = ("fit", "pets.csv", "--out", "new", "--method", "ce", "--model", "linear"), Checkpoints.save
    with monkeypatch.context() as patch:
        patch.setattr("steadfit.cli.flags.columns_of", lambda *_: Columns(strict=False))
        patch.setattr(Checkpoints, "save", interrupted)
        steadfit(*command, "--epochs", 2, "--unlabelled", "", status=130)
    steadfit(*command, "--epochs", 2, "--resume")
    assert facts("new")["classes"] == ["?", "CO"]


def test_a_title_on_a_terminal_stays_text(monkeypatch, caplog):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    with caplog.at_level(logging.INFO, "steadfit"), progress.progress_bar("note [/x]", 2) as show:
        show(1)
    assert "note [/x]" in terminal.getvalue()
