"""refit --add: the rows of a RUN keep their numbers and answers, and whatever reads its data sees every batch."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import refusal, steadfit
from PIL import Image

from steadfit import load
from steadfit.data.repeats import repeated_by_inputs
from steadfit.run import folder
from steadfit.run.folder import load_findings
from steadfit.run.source import source_of

pytestmark = pytest.mark.filterwarnings("ignore::steadfit.errors.DataWarning")
CLASSES = np.array(["cat", "dog", "owl"])
FAST = "--method", "ce", "--model", "linear", "--epochs", 1, "--no-pretrained"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


def pets(start, stop, classes=2):
    numbers = np.arange(start, stop)
    size, weight = numbers % classes * 5 + np.sin(numbers).round(4), np.cos(numbers).round(4)
    ids = [f"P-{each}" for each in numbers]
    return pd.DataFrame({"id": ids, "size": size, "weight": weight, "label": CLASSES[numbers % classes]})


def fit(table, *flags):
    table.to_csv("data.csv", index=False)
    steadfit("fit", "data.csv", "--out", "run", *FAST, *flags)


def add(table, name="later.csv", *flags):
    table.to_csv(name, index=False)
    return steadfit("refit", "run", "--add", name, *flags)


def answer(rows, labels, **columns):
    pd.DataFrame({"row": rows, "label": labels, **columns}).to_csv("answers.csv", index=False)
    steadfit("review", "run", "--checked", "answers.csv")


def audit(run="run"):
    return load_findings(Path(run)).audit.table


def corrected(name="copy.csv", run="run"):
    steadfit("export", run, "--corrected", name)
    return pd.read_csv(name) if name.endswith(".csv") else pd.read_parquet(name)


def test_a_batch_keeps_the_answers_adds_its_class_and_is_seen_by_every_command():
    fit(pets(0, 40))
    answer([3, 4], ["cat", "dog"])
    later = pets(40, 70, 3)
    printed = add(later[["label", "weight", "size", "id"]].rename(columns={"size": "Size"}).assign(note="n"))
    assert "Added later.csv: 30 new rows, which makes 70.\nNew class: 'owl' (10 rows)." in printed.out
    assert "Answers kept: 2." in printed.out and "30 new rows, which makes 70" in Path("run/report.html").read_text()
    whole = pd.concat([pets(0, 40), later], ignore_index=True)
    assert audit()["id"].tolist() == whole["id"].tolist() and audit()["row"].tolist() == list(range(70))
    assert pd.read_csv("run/labels.csv")["batch"].value_counts().to_dict() == {"data.csv": 40, "later.csv": 30}

    shutil.move("../project", "../moved")
    answer([69], ["dog"])
    steadfit("refit", "run")
    whole.loc[[3, 4, 69], "label"] = "cat", "dog", "dog"
    copy = corrected()
    pd.testing.assert_frame_equal(copy[whole.columns], whole)
    assert copy["note"].count() == 30 and len(load("run").queue(100)) == 67
    assert "is a batch that run was trained on" in refusal("export", "run", "--corrected", "later.csv")
    sources = source_of(load_findings(Path("run")), None)[0].sources
    assert sources["batch"].tolist() == ["data.csv"] * 40 + ["later.csv"] * 30

    Path("later.csv").unlink()
    assert "is no longer at" in refusal("refit", "run")
    steadfit("refit", "run", "--data", "copy.csv")
    assert audit()["given"].tolist() == whole["label"].tolist() and audit()["batch"].tolist() == list(sources["batch"])


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_full_export_adds_only_its_new_rows_and_its_labels_stand(has_ids):
    written = (lambda each: each) if has_ids else (lambda each: each.drop(columns="id"))
    fit(written(pets(0, 40)))
    answer([5], ["cat"])
    whole = pets(0, 60)
    whole.loc[[0, 1], "label"] = "dog", None
    printed = add(written(whole[::-1]))
    assert "20 new rows, which makes 60. It repeats 40 earlier rows, and changes the label of 1." in printed.out
    expected = pd.concat([pets(0, 40), whole[:39:-1]], ignore_index=True)
    expected.loc[[0, 5], "label"] = "dog", "cat"
    pd.testing.assert_frame_equal(corrected()[["size", "label"]], expected[["size", "label"]])
    for name in ("later.csv", "again.csv"):
        assert "holds nothing that the run lacks" in add(written(whole[::-1]), name).err
    assert len(audit()) == 60 and len(json.loads(Path("run/run.json").read_text())["data"]["added"]) == 1


def test_a_known_id_with_other_inputs_is_an_edit_unless_the_ids_were_used_again():
    whole = pets(0, 40)
    whole.loc[[0, 35], "id"] = None
    fit(whole[:30], "--id", "id")
    whole.loc[7, "size"] = 99
    assert "and changes the inputs of 1." in add(pd.concat([whole[35:], whole[1:35]])).out
    assert corrected()["size"].tolist() == pd.concat([whole[:30], whole[35:], whole[30:35]])["size"].tolist()
    assert "gives other rows the ids" in add(pets(100, 110).assign(id=whole["id"][1:11].values), "third.csv").err
    assert len(audit()) == 50


def test_an_export_saved_under_its_old_name_is_a_batch_only_if_it_still_has_the_old_rows():
    fit(pets(0, 30))
    assert "Added data.csv (2): 10 new rows" in add(pets(0, 40)[::-1], "data.csv").out
    assert set(audit()["id"][audit()["batch"] == "data.csv (2)"]) == set(pets(30, 40)["id"])
    pets(40, 80).to_csv("data.csv", index=False)
    assert "put the old file back" in refusal("refit", "run", "--add", "data.csv")


def test_rows_that_share_their_inputs_by_chance_are_no_repeats():
    random = np.random.default_rng(0)
    for kinds in (5, 300, 3000, 100_000):
        keys, later = (random.integers(kinds, size=size).astype(str) for size in (1000, 2000))
        files = [np.arange(600), np.arange(600, 1000)]
        assert (repeated_by_inputs(keys, later, files) == -1).all()
        assert repeated_by_inputs(keys, keys[600:], files).tolist() == list(range(600, 1000))
        assert repeated_by_inputs(keys, np.r_[keys, later], files).tolist() == [*range(1000), *[-1] * 2000]


def test_a_faulty_batch_or_a_killed_refit_leaves_the_run_as_it_was(monkeypatch):
    fit(pets(0, 30).assign(site=["north", "south", "west"] * 10), "--source", "site")
    before, later = Path("run/run.json").read_bytes(), pets(30, 50).assign(site="east")
    for column, cause in (("size", "lacks 'size'"), ("label", "name one with --label"), ("site", "no column 'site'")):
        later.drop(columns=column).to_csv("later.csv", index=False)
        assert cause in refusal("refit", "run", "--add", "later.csv")
    assert "fitted without --votes" in refusal("refit", "run", "--add", "later.csv", "--votes", "data.csv")
    assert "does not exist" in refusal("refit", "run", "--add", "none.csv")
    later.rename(columns={"label": "kind"}).to_csv("later.csv", index=False)
    with monkeypatch.context() as patch:
        patch.setattr(folder, "write_report", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        steadfit("refit", "run", "--add", "later.csv", "--label", "kind", status=130)
    assert Path("run/run.json").read_bytes() == before
    steadfit("refit", "run", "--add", "later.csv", "--label", "kind")
    assert corrected()[["label", "site"]][30:].values.tolist() == later[["label", "site"]].values.tolist()


def test_a_source_of_dates_may_be_empty_in_any_batch():
    fit(pets(0, 20).assign(day=None), "--source", "day")
    add(pets(20, 40).assign(day="1970-01-25"))
    add(pets(40, 60).assign(day=["", "NA"] * 10), "third.csv")
    days = source_of(load_findings(Path("run")), None)[0].sources["day"]
    np.testing.assert_array_equal(days, np.repeat([np.nan, 24, np.nan], 20))
    pets(60, 70).assign(day="north").to_csv("fourth.csv", index=False)
    assert "fourth.csv, as it does in the rest" in refusal("refit", "run", "--add", "fourth.csv")


def test_each_file_keeps_its_own_format_notation_and_spelling():
    first, second, third = (pets(start, start + 20).assign(day="2024-03-25") for start in (0, 20, 40))
    fit(first)
    second.assign(label=second["label"].str.upper(), day="25.03.2024").to_csv(
        "b.csv", index=False, sep=";", decimal=","
    )
    third.to_parquet("c.parquet")
    for name in ("b.csv", "c.parquet"):
        steadfit("refit", "run", "--add", name)
    whole, copy = pd.concat([first, second, third], ignore_index=True), corrected()
    assert load_findings(Path("run")).classes.tolist() == ["cat", "dog"]
    pd.testing.assert_frame_equal(copy[whole.columns].assign(label=copy["label"].str.lower()), whole)


def lines_of(table, annotators):
    return table.merge(pd.DataFrame({"annotator": annotators}), how="cross")


def votes_by():
    return load_findings(Path("run")).audit.annotators.set_index("annotator")["votes"].to_dict()


def test_votes_in_lines_are_joined_and_an_annotators_later_vote_stands():
    fit(lines_of(pets(0, 20), ["first", "second"]), "--annotator", "annotator", "--id", "id")
    later = pets(10, 30)
    add(lines_of(later.assign(label=later["label"].mask(later["id"] == "P-10", "dog")), ["second", "third"]))
    assert votes_by() == {"first": 20, "second": 30, "third": 20}
    copy = corrected()
    assert copy["id"].tolist() == pets(0, 30)["id"].tolist() and "annotator" not in copy
    assert copy["id"][copy["label"] != pets(0, 30)["label"]].tolist() == ["P-10"]


def test_a_batch_may_have_other_annotators_columns():
    first, later = pets(0, 20), pets(15, 30)
    fit(first.assign(a=first["label"]).rename(columns={"label": "b"}), "--label", "a", "--label", "b")
    add(later.assign(c=later["label"]).rename(columns={"label": "b"}), "later.csv", "--label", "b", "--label", "c")
    assert votes_by() == {"a": 20, "b": 30, "c": 15}
    copy = corrected()
    assert copy[["a", "b", "c"]].count().tolist() == [20, 30, 15] and copy["label"].equals(pets(0, 30)["label"])


def test_votes_apart_come_with_the_batch_or_in_the_runs_own_file():
    def write_votes(table, name, by):
        lines_of(table.assign(row=range(len(table))), ["first", "second"])[[by, "annotator", "label"]].to_csv(
            name, index=False
        )

    write_votes(pets(0, 20), "votes.csv", "id")
    fit(pets(0, 20).drop(columns="label"), "--votes", "votes.csv")
    pets(21, 31).drop(columns="label").to_csv("later.csv", index=False)
    assert "pass them with --votes" in refusal("refit", "run", "--add", "later.csv")
    write_votes(pets(21, 31), "later-votes.csv", "row")
    steadfit("refit", "run", "--add", "later.csv", "--votes", "later-votes.csv")
    write_votes(pd.concat([pets(0, 20), pets(31, 40)]), "votes.csv", "id")
    add(pets(31, 40).drop(columns="label"), "third.csv")
    Path("later-votes.csv").unlink()
    steadfit("refit", "run")
    assert votes_by() == {"first": 39, "second": 39}
    assert corrected()["label"].tolist() == pets(0, 40).drop(20)["label"].tolist()


def test_arrays_keep_the_first_files_type_and_so_their_answers():
    x, y = np.random.default_rng(0).normal(size=(50, 3)), np.arange(50) % 2
    np.savez("data.npz", x=x[:30].astype(np.float32), y=y[:30])
    np.savez("later.npz", x=x[30:], y=y[30:])
    np.savez("wide.npz", x=np.c_[x, x], y=y)
    steadfit("fit", "data.npz", "--out", "run", *FAST)
    answer([2], [1])
    assert "have the shape (6,), and the run's (3,)" in refusal("refit", "run", "--add", "wide.npz")
    steadfit("refit", "run", "--add", "later.npz")
    steadfit("export", "run", "--corrected", "copy.npz")
    with np.load("copy.npz") as copy:
        assert np.array_equal(copy["x"], x.astype(np.float32)) and np.flatnonzero(copy["y"] != y).tolist() == [2]
    assert audit()["id"].tolist() == list(map(str, range(50)))


@pytest.mark.parametrize("has_table", [False, True])
def test_pictures_of_the_same_names_in_another_folder_are_other_rows(has_table):
    random = np.random.default_rng(0)
    for week in ("one", "two"):
        names = [f"{name}/{number}.png" for name in ("cat", "dog") for number in range(4)]
        for name in names:
            Path(week, name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(random.integers(0, 255, (8, 8, 3), np.uint8)).save(Path(week, name))
        if has_table:
            pd.DataFrame({"image": names, "label": ["cat"] * 4 + ["dog"] * 4}).to_csv(f"{week}/list.csv", index=False)
    Path("two/dog/3.png").write_text("broken")
    steadfit("fit", "one" + "/list.csv" * has_table, "--out", "run", *FAST)
    steadfit("refit", "run", "--add", "two" + "/list.csv" * has_table)
    answer([8], ["dog"])
    copy = corrected()
    assert copy["image"][:15].tolist() == [f"{week}/{name}" for week in ("one", "two") for name in names][:15]
    assert copy["label"][[0, 8, 9]].tolist() == ["cat", "dog", "cat"] and audit()["batch"].nunique() == 2
    steadfit("export", "run", "--label-studio", "tasks.json")
    assert "two/cat/0.png" in Path("tasks.json").read_text() and "../" not in Path("tasks.json").read_text()


def test_the_queue_turns_to_a_new_batch_until_it_has_its_share_of_the_answers():
    whole = pets(0, 180)
    whole.loc[[1, 8, 170], "label"] = "cat", "dog", "dog"
    fit(whole[:120])
    answer(range(60, 92), whole["label"][60:92], sampled=True)
    assert load("run").verdict_ == "verified" and "and the checks suggest" in add(whole[120:]).out
    model = load("run")
    assert model.verdict_ == "unverified" and load_findings(Path("run")).audit.accuracy_interval is None
    queue = model.queue(12)
    assert queue["row"][~queue["sampled"]].min() >= 120 and 170 in set(queue["row"])
    model.learn(whole["label"][120:136].to_dict())
    assert {1, 8} <= set(model.queue(12)["row"])


def test_resuming_compares_the_values_of_the_source_and_the_weights_and_the_answers(monkeypatch):
    table, flags = pets(0, 30).assign(site=["north", "south", "west"] * 10), ("--source", "site", "--resume")
    command = "fit", "data.csv", "--out", "run", *FAST, *flags
    moved = table.assign(site=np.roll(table["site"], 1))
    table.to_csv("data.csv", index=False)
    with monkeypatch.context() as patch:
        patch.setattr(folder, "write_report", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        steadfit(*command, status=130)
    moved.to_csv("data.csv", index=False)
    assert "was made with source = " in refusal(*command)
    fit(table, *flags)
    assert "already complete" in steadfit(*command).out
    Path("answers.csv").write_text("row,label\n0,dog\n")
    assert "already holds results" in refusal(*command, "--checked", "answers.csv")
    table.assign(count=np.arange(30) % 2 + 1).to_csv("data.csv", index=False)
    assert "already holds results" in refusal(*command, "--weight", "count")
    moved.to_csv("data.csv", index=False)
    assert "already holds results" in refusal(*command)
