import json
from pathlib import Path

import numpy as np
import pandas as pd
from commands import refusal, steadfit

from steadfit import Classifier

FIT = ("fit", "pets.csv", "--effort", "quick", "--out", "new", "--checked")


def labels(run):
    return pd.read_csv(f"{run}/labels.csv").set_index("row").sort_index()


def test_from_a_queue_to_a_corrected_copy(pets, truth):
    out, _ = steadfit("review", "run", "--queue", 18, "--out", "queue.csv")
    queue = pd.read_csv("queue.csv")
    queue.assign(label=np.array(truth)[queue["row"]]).to_csv("queue.csv", index=False)
    out = steadfit(*out.rpartition("steadfit ")[2].split()).out
    assert "95% interval" in steadfit(*out.partition("To refit: steadfit ")[2].splitlines()[0].split()).out
    assert set(pd.read_csv("run/checked.csv")["row"]) == set(queue["row"])
    assert not labels("run")["flagged"][queue["row"]].any()

    before = Path("run/labels.csv").read_bytes()
    steadfit("refit", "run")
    assert Path("run/labels.csv").read_bytes() == before

    steadfit("export", "run", "--corrected", "checked.csv")
    expected = np.where(pets.index.isin(queue["row"]), truth, pets["label"])
    assert pd.read_csv("checked.csv")["label"].tolist() == expected.tolist() != pets["label"].tolist()
    steadfit("export", "run", "--corrected", "accepted.csv", "--accept", 0.8)
    assert pd.read_csv("accepted.csv")["label"].tolist() == truth
    assert steadfit("refit", "run", "--data", "accepted.csv").out.startswith("Unverified: none of the 90 labels")


def test_refit_keeps_the_settings_and_the_columns():
    steadfit("fit", "pets.csv", "--out", "new", "--method", "ce", "--epochs", 2, "--ignore", "size", "--seed", 5)
    before = json.loads(Path("new/run.json").read_text())
    assert "no checked.csv" in steadfit("refit", "new").err
    assert json.loads(Path("new/run.json").read_text()) == before


def test_moved_data_is_asked_for():
    steadfit(*FIT[:-1])
    Path("pets.csv").rename("moved.csv")
    for command in (["refit"], ["export", "--corrected", "out.csv"], ["review", "--queue", 3, "--out", "q.csv"]):
        assert "--data" in refusal(*command, "new")
        steadfit(*command, "new", "--data", "moved.csv")
        description = json.loads(Path("new/run.json").read_text())
        description["data"]["path"] = "pets.csv"
        Path("new/run.json").write_text(json.dumps(description))


def test_checks_for_other_data_are_refused(pets):
    Path("answers.csv").write_text("row,label\n0,cat\n")
    steadfit(*FIT, "answers.csv")
    before = Path("new/checked.csv").read_bytes()
    pets.assign(size=pets["size"] + 1).to_csv("pets.csv", index=False)
    assert "changed since the check" in refusal("refit", "new")
    assert "checks without a key" in refusal("refit", "run", "--data", "pets.csv", "--checked", "answers.csv")
    Path("answers.csv").write_text("row,label\n90,cat\n")
    assert "rows run from 0 to 89" in refusal(*FIT, "answers.csv", "--overwrite")
    assert Path("new/checked.csv").read_bytes() == before and not Path("run/checked.csv").exists()


def test_a_check_can_add_a_class():
    Path("answers.csv").write_text("row,label\n1,emu\n")
    assert "The checks add 1 class" in steadfit(*FIT, "answers.csv").err
    assert labels("new").loc[1, ["given", "suggested", "p_wrong"]].tolist() == ["dog", "emu", 1]
    steadfit("predict", "new", "pets.csv", "--out", "out.csv", "--probabilities")
    assert list(pd.read_csv("out.csv"))[4:] == ["cat", "dog", "owl", "emu"]


def test_a_queue_that_was_not_filled_in_gets_a_warning():
    steadfit("review", "run", "--queue", 3, "--out", "queue.csv")
    assert "queue.csv holds no answers" in steadfit(*FIT, "queue.csv").err
    assert "queue.csv holds no answers" in steadfit("refit", "run", "--checked", "queue.csv").err


def test_answers_are_utf_8_whatever_the_data_is(pets):
    pets.replace("owl", "búho").to_csv("pets.csv", index=False, encoding="cp1252")
    Path("answers.csv").write_text("row,label\n20,búho\n", encoding="utf-8")
    steadfit(*FIT, "answers.csv", "--encoding", "cp1252")
    steadfit("refit", "new")
    assert json.loads(Path("new/run.json").read_text())["classes"] == ["búho", "cat", "dog"]


def test_a_run_from_python_works_on_the_command_line(pets):
    Classifier(effort="quick").fit(pets[["size", "weight"]], pets["label"]).save("new")
    assert "in memory" in refusal("refit", "new")
    Path("answers.csv").write_text("row,label\n0,cat\n")
    assert "8 more of the 90" in steadfit("refit", "new", "--data", "pets.csv", "--checked", "answers.csv").out
