import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import refusal, steadfit

WRONG = set(range(0, 90, 10))


def flagged(folder):
    labels = pd.read_csv(f"{folder}/labels.csv")
    return set(labels["row"][labels["flagged"]])


@pytest.fixture
def scores(truth):
    """An outside model's probabilities, which favour the true class."""
    logits = 4 * pd.get_dummies(truth) + np.random.default_rng(0).normal(0, 0.5, (90, 3))
    return np.exp(logits).div(np.exp(logits).sum(axis=1), axis=0).round(4)


def test_predict(pets, truth):
    assert steadfit("predict", "run", "pets.csv", "--out", "a.csv") == ("Wrote 90 predictions to a.csv.\n", "")
    brief = pd.read_csv("a.csv")
    assert list(brief) == ["row", "id", "predicted", "confidence"]
    assert (brief["id"].tolist(), brief["predicted"].tolist()) == (pets["id"].tolist(), truth)

    pets[["weight", "id", "size"]].assign(extra="x").to_csv("later.tsv", sep="\t", index=False)
    steadfit("predict", "run", "later.tsv", "--out", "new/b.parquet", "--probabilities")
    full = pd.read_parquet("new/b.parquet")
    assert list(full) == [*brief, "cat", "dog", "owl"]
    assert (
        full["confidence"].tolist()
        == brief["confidence"].tolist()
        == pytest.approx(full.iloc[:, 4:].max(axis=1), abs=1e-6)
    )


@pytest.mark.parametrize("out", ["pets.csv", "run/labels.csv", "run/checked.csv", "out.png", "pets.csv/out.csv"])
def test_predict_replaces_neither_the_data_nor_the_run(out):
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert out.partition("/")[0] in refusal("predict", "run", "pets.csv", "--out", out)
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


def test_a_missing_column_gets_a_message(pets):
    pets.drop(columns="size").to_csv("later.csv", index=False)
    assert "later.csv lacks 'size'" in refusal("predict", "run", "later.csv", "--out", "out.csv")
    pets.drop(columns="label").to_csv("later.csv", index=False)
    assert "--label" in refusal("evaluate", "run", "later.csv")


def test_evaluate(pets):
    assert steadfit("evaluate", "run", "pets.csv").out.startswith("Accuracy 90.00%, balanced 90.00%, on 90 rows.")
    # These rows are a dog, an owl, a cat, a dog and an owl.
    pets[1:6].assign(label=["dog", "OWL", "dog", "emu", ""]).to_csv("later.csv", index=False)
    out, err = steadfit("evaluate", "run", "later.csv", "--json")
    scores = json.loads(out)
    assert (scores["rows"], scores["accuracy"], scores["balanced_accuracy"]) == (4, 0.5, 0.5)
    assert scores["per_class"][1] == {"class": "dog", "rows": 2, "precision": 0.5, "recall": 0.5, "f1": 0.5}
    assert "never saw 'emu'; 1 row with such a label counted as wrong" in err and "1 row without a label" in err


def test_audit_with_a_run(pets):
    assert "trained on these labels" in steadfit("audit", "pets.csv", "--run", "run", "--out", "out").err
    pets.loc[1, "label"] = "emu"
    pets.assign(size=pets["size"] + 0.1).to_csv("later.csv", index=False)
    out, err = steadfit("audit", "later.csv", "--run", "run", "--out", "out")
    assert out.startswith("Unverified: 9 of 90 labels") and "never saw 'emu'" in err and "trained on" not in err
    assert flagged("out") == WRONG
    assert pd.read_csv("out/labels.csv").set_index("row").loc[1, ["given", "suggested"]].tolist() == ["emu", "dog"]
    assert "9 of 90 labels are flagged" in Path("out/report.html").read_text(encoding="utf-8")


FORMS = {
    "in another order": lambda scores, pets: scores[["owl", "cat", "dog"]],
    "with a prefix": lambda scores, pets: scores.add_prefix("prob_").assign(dog=1),
    "shuffled, with ids": lambda scores, pets: scores.assign(ID=pets["id"]).sample(frac=1, random_state=0),
    "shuffled, with rows": lambda scores, pets: scores.reset_index(names="Row").sample(frac=1, random_state=0),
    "beside other columns": lambda scores, pets: pd.concat([pets, scores], axis=1).assign(tame=pets.index % 2),
    "with a class that no row has": lambda scores, pets: (0.9 * scores).assign(emu=0.1),
}


@pytest.mark.parametrize("form", FORMS)
def test_audit_with_a_table_of_probabilities(form, scores, pets):
    FORMS[form](scores, pets).to_csv("scores.csv", index=False)
    assert steadfit("audit", "pets.csv", "--probabilities", "scores.csv", "--out", "out").err == ""
    assert flagged("out") == WRONG


def test_audit_needs_no_inputs_and_takes_an_array_or_what_predict_wrote(scores, pets):
    pets[["id", "label"]].to_csv("bare.csv", index=False)
    np.save("scores.npy", scores.to_numpy())
    steadfit("predict", "run", "pets.csv", "--out", "scores.csv", "--probabilities")
    for name in ("scores.npy", "scores.csv"):
        steadfit("audit", "bare.csv", "--probabilities", name, "--out", "out")
        assert flagged("out") == WRONG
        assert 'id="duplicates"' not in Path("out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (np.log, "apply softmax"),
        (lambda scores: scores[1:], "89 rows and the data 90"),
        (lambda scores: scores.drop(columns="owl"), "named after each class"),
        (lambda scores: scores.assign(cat=scores["cat"].mask(scores.index == 7)), "Row 7 of scores.csv"),
    ],
)
def test_faulty_probabilities_get_a_message(scores, corrupt, message):
    corrupt(scores).to_csv("scores.csv", index=False)
    assert message in refusal("audit", "pets.csv", "--probabilities", "scores.csv", "--out", "out")
    assert not Path("out").exists()


def test_probabilities_for_other_ids_are_not_taken_by_position(scores, pets):
    scores.assign(id=["gone", *pets["id"][1:]])[::-1].to_csv("scores.csv", index=False)
    assert "has no line for the id" in refusal("audit", "pets.csv", "--probabilities", "scores.csv", "--out", "out")


def test_audit_replaces_only_an_earlier_audit():
    assert "either --run or --probabilities" in refusal("audit", "pets.csv", "--out", "out")
    assert "is a RUN" in refusal("audit", "pets.csv", "--run", "run", "--out", "run")
    Path("labels.csv").write_text("file,label\na.png,cat\n")
    assert "did not write" in refusal("audit", "pets.csv", "--run", "run", "--out", ".")
    assert Path("labels.csv").read_text() == "file,label\na.png,cat\n"


def test_methods():
    entries = {entry["name"]: entry for entry in json.loads(steadfit("methods", "--json").out)}
    assert entries["co-teaching"]["networks"] == 2 and entries["cdr"]["needs_noise_rate"]
    assert "\ngce: " in (text := steadfit("methods").out) and "    exponent=0.7" in text and "    batch_size" in text
