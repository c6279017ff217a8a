"""An answer or a vote stays with its example, whatever happens to the data, or the command refuses."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import refusal, steadfit

from steadfit import Classifier, load
from steadfit.data.checks import located
from steadfit.errors import InputError
from steadfit.io.answers import as_answers
from steadfit.run.folder import load_findings
from steadfit.run.source import answers_of, current_source

pytestmark = pytest.mark.filterwarnings("ignore::steadfit.errors.DataWarning")
CLASSES = np.array(["cat", "dog", "owl"])
FAST = "--method", "ce", "--model", "linear", "--epochs", 1, "--no-pretrained"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pets(count=40, start=0, sizes=1000):
    """With few `sizes`, most rows have the same inputs as others."""
    random, numbers = np.random.default_rng(start), np.arange(start, start + count)
    size = (random.permutation(1000)[:count] % sizes) + 0.5 + start * (sizes == 1000) / 1000
    return pd.DataFrame({"id": [f"P-{each}" for each in numbers], "size": size, "label": CLASSES[numbers % 3]})


def fit(table, *flags):
    table.to_csv("data.csv", index=False)
    return steadfit("fit", "data.csv", "--out", "run", *FAST, *flags)


def changed(table, random, sizes):
    """Sorted, extended or thinned, once or twice."""
    for step in random.choice(["sort", "shuffle", "append", "insert", "thin"], random.integers(1, 3)):
        if step in ("append", "insert"):
            new, at = pets(3, int(random.integers(1, 10**6)) * 100, sizes), random.integers(len(table))
            table = pd.concat([table, new] if step == "append" else [table[:at], new, table[at:]])
        elif step == "thin":
            table = table[random.random(len(table)) > 0.05]
        else:
            table = table.sort_values("size") if step == "sort" else table.sample(frac=1, random_state=random)
    return table.reset_index(drop=True)


@pytest.mark.parametrize("votes_by", [None, "row", "id"])
@pytest.mark.parametrize(("has_ids", "sizes"), [(True, 1000), (True, 6), (False, 1000), (False, 6)])
def test_sorting_extending_and_thinning_moves_no_answer_and_no_vote(has_ids, sizes, votes_by):
    table, random = pets(sizes=sizes), np.random.default_rng([has_ids, sizes])
    voted = dict(zip(table["id"], random.choice(CLASSES, 40), strict=True))
    names = table["id"] if votes_by == "id" else table.index
    pd.DataFrame({votes_by: names, "annotator": "ann", "label": voted.values()}).to_csv("votes.csv", index=False)
    written = (lambda each: each) if has_ids else (lambda each: each.drop(columns="id"))
    if votes_by == "id" and not has_ids:
        written(table).to_csv("data.csv", index=False)
        assert "the data has no ids" in refusal("fit", "data.csv", "--out", "run", "--votes", "votes.csv")
        return
    fit(written(table), *["--votes", "votes.csv"] * bool(votes_by))
    steadfit("review", "run", "--queue", 6, "--out", "queue.csv")
    sheet = pd.read_csv("queue.csv").assign(label=random.choice(CLASSES, 6))
    answered = dict(zip(table["id"][sheet["row"]], sheet["label"], strict=True))
    sheet[:3].to_csv("first.csv", index=False)
    steadfit("review", "run", "--checked", "first.csv")

    findings, matched = load_findings(Path("run")), 0
    for _ in range(10):
        new = changed(table, random, sizes)
        written(new).to_csv("data.csv", index=False)
        try:  # what refit does before it trains
            examples, _, identities = current_source(findings, None, None)
            answers = answers_of(Path("run"), findings, identities, examples.labels).kept_in(None)
            answers.add(located(as_answers(sheet[3:], examples.schema), identities))
        except InputError:
            is_whole = set(table["id"]) <= set(new["id"])
            assert not (is_whole and (has_ids or sizes == 1000) and votes_by != "row")
            assert not new[:40].equals(table)
            continue
        matched += 1
        found = {new["id"][row]: label for row, label in answers.labels().items()}
        assert found == {name: label for name, label in answered.items() if name in set(new["id"])}
        if votes_by:
            assert examples.labels.tolist() == [voted.get(name) for name in new["id"]]
    assert matched


def answers_by_id():
    model = load("run")
    return model.audit_.loc[model.checked_["row"]].set_index("id")["suggested"].to_dict()


def test_the_id_holds_among_rows_with_the_same_inputs():
    table = pets().assign(size=np.arange(40) % 3 + 0.5)
    Path("answers.csv").write_text("id,label\nP-5,cat\n")
    fit(table, "--checked", "answers.csv")
    swapped = table.iloc[np.r_[:5, 8, 6, 7, 5, 9:40]]
    swapped.to_csv("data.csv", index=False)
    steadfit("export", "run", "--corrected", "out.csv")
    assert pd.read_csv("out.csv").query("label != original_label")["id"].tolist() == ["P-5"]
    assert "differs" in refusal("review", "run", "--queue", 3, "--out", "queue.csv")
    for version, row in ((swapped, 8), (table[1:], 4), (table.drop(5), None), (table[::-1], 34)):
        version.to_csv("data.csv", index=False)
        steadfit("refit", "run")
        assert load("run").checked_["row"].tolist() == [row] * (row is not None)
        assert answers_by_id() == ({} if row is None else {"P-5": "cat"})


def test_an_id_that_a_spreadsheet_has_rounded_does_no_harm():
    fit(pets().assign(id=10**17 + np.arange(40)))
    steadfit("review", "run", "--queue", 3, "--out", "queue.csv")
    sheet = pd.read_csv("queue.csv").assign(id="1E+17", label="owl")
    sheet.to_csv("queue.csv", index=False)
    steadfit("review", "run", "--checked", "queue.csv")
    assert load("run").checked_["id"].tolist() == [str(10**17 + row) for row in sheet["row"]]


def annotated(tasks, *answers):
    """Each of the `answers` is a task's annotations: a label, with any other fields."""

    def annotation(who, label, **fields):
        result = [{"from_name": "label", "type": "choices", "value": {"choices": [label]}}]
        return {"completed_by": who, "result": result} | fields

    exported = [
        {"id": number, "data": data, "annotations": [annotation(who, **each) for who, each in enumerate(given)]}
        for number, (data, given) in enumerate(zip(tasks, answers, strict=False), 1)
    ]
    Path("export.json").write_text(json.dumps(exported))
    return "export.json"


def tasks_by_row():
    steadfit("export", "run", "--label-studio", "tasks.json")
    return sorted((task["data"] for task in json.loads(Path("tasks.json").read_text())), key=lambda data: data["row"])


def test_tasks_come_back_after_a_row_was_removed():
    table = pets().drop(columns="id")
    fit(table)
    tasks = tasks_by_row()[10:12]
    fit(table[1:], "--overwrite")
    steadfit("review", "run", "--checked", annotated(tasks, [{"label": "owl"}], [{"label": "cat"}]))
    assert load("run").checked_[["row", "label"]].to_numpy().tolist() == [[9, "owl"], [10, "cat"]]

    keyless = [{name: cell for name, cell in data.items() if name != "key"} for data in tasks]
    assert "have changed" in refusal("review", "run", "--checked", annotated(keyless, [{"label": "dog"}]))
    assert "have changed" in refusal("fit", "data.csv", "--out", "new", "--votes", "export.json")
    foreign = annotated([data["table"] for data in tasks], [{"label": "dog"}])
    assert "the data has no ids" in refusal("review", "run", "--checked", foreign)


def test_the_ground_truth_or_the_majority_of_a_task_stands():
    fit(pets())
    cat, dog = {"label": "cat"}, {"label": "dog"}
    given = (
        [cat, cat, dog],
        [cat | {"ground_truth": True}, dog, dog],
        [cat, dog | {"last_action": "rejected"}],
        [cat, dog],
    )
    assert "conflict on 4 rows" in steadfit("review", "run", "--checked", annotated(tasks_by_row(), *given)).err
    assert answers_by_id() == dict.fromkeys(["P-0", "P-1", "P-2"], "cat")


def test_tasks_with_the_same_inputs_stay_apart():
    tasks = [{"plan": "ab"[number % 2], "region": "NS"[number // 2 % 2]} for number in range(28)]
    path = annotated(tasks, *([{"label": CLASSES[number % 2]}] for number in range(28)))
    assert "Data: 28 rows" in steadfit("fit", path, "--out", "run", *FAST).err
    assert "Data: 28 rows" in steadfit("refit", "run").err

    pd.DataFrame(tasks).assign(id=range(28), who="ann", label=CLASSES[[0, 1] * 14]).to_csv("lines.csv", index=False)
    command = "fit", "lines.csv", "--annotator", "who", "--out", "new", "--dry-run"
    assert "--id id" in refusal(*command) and "Data: 28 rows" in steadfit(*command, "--id", "id").out


def model_of(table, **arguments):
    return Classifier("ce", "linear", epochs=1).fit(table[["size"]], table["label"], **arguments)


def test_answers_apply_to_their_own_data_only():
    first, second = pets(), pets(start=100)
    model_of(first).learn(dict.fromkeys(range(20), "owl")).save("run")
    model_of(second).save("run", overwrite=True)
    assert load("run").corrected().tolist() == second["label"].tolist() and load("run").checked_.empty
    second.to_csv("data.csv", index=False)
    assert "0 labels changed" in steadfit("export", "run", "--data", "data.csv", "--corrected", "out.csv").out
    model_of(first[::-1]).save("run", overwrite=True)
    assert load("run").checked_["row"].tolist() == list(range(39, 19, -1))


def test_the_index_of_x_is_used_everywhere():
    table = pets().sample(frac=1, random_state=0)
    model = model_of(table, checked=pd.Series({3: "owl", 4: "cat"}))
    assert model.audit_.index.equals(table.index) and model.audit_.loc[[3, 4], "suggested"].tolist() == ["owl", "cat"]
    assert model.checked_["row"].tolist() == table.index.get_indexer([3, 4]).tolist()
    with pytest.raises(InputError, match=r"votes.loc\[X.index\]"):
        model_of(table, votes=pets()[["label"]])


def test_a_copied_project_trains_on_its_own_data(tmp_path):
    Path("old/data").mkdir(parents=True)
    pets().to_csv("old/data/pets.csv", index=False)
    steadfit("fit", "old/data/pets.csv", "--out", "old/run", *FAST)
    for name, forgets in (("new", False), ("earlier", True)):
        shutil.copytree("old", name)
        pets(50).to_csv(f"{name}/data/pets.csv", index=False)
        if forgets:  # as formats 1 and 2 did
            entries = json.loads(Path(name, "run/run.json").read_text())
            Path(name, "run/run.json").write_text(json.dumps({k: v for k, v in entries.items() if "relative" not in k}))
        err = steadfit("refit", f"{name}/run").err
        assert "Data: 50 rows" in err and str(tmp_path.resolve() / name / "data/pets.csv") in err
    shutil.copytree("old/run", "alone/run")
    assert "Data: 40 rows" in steadfit("refit", "alone/run").err
