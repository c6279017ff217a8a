"""Tags and numbers from the command line and on the pages."""

import json
import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from commands import refusal, steadfit
from playwright.sync_api import expect
from report.conftest import chromium  # noqa: F401

from steadfit import load
from steadfit.review.server import Page
from steadfit.review.state import Review

TAGS = ["billing", "login", "refund", "urgent"]
FLAGS = {"tags": ["--empty", "no-tags"], "number": []}


@pytest.fixture(scope="module")
def labels(world):
    """For each target: the given, the true and the test labels."""
    tags = [[", ".join(row) for row in world.lists(each)] for each in (world.kept, world.marks, world.test_marks)]
    return {"tags": tags, "number": [world.slipped, world.price, world.test_price]}


@pytest.fixture(scope="module")
def fits(world, labels, tmp_path_factory):
    found = {}
    for target, (given, _, tested) in labels.items():
        folder = tmp_path_factory.mktemp(target)
        world.X.assign(label=given).to_csv(folder / "data.csv", index=False)
        world.test.assign(label=tested).to_csv(folder / "test.csv", index=False)
        fit = ["fit", folder / "data.csv", "--out", folder / "run", "--effort", "quick", "--test", folder / "test.csv"]
        found[target] = folder, json.loads(steadfit(*fit, *FLAGS[target], "--json").out)
    return found


@pytest.fixture(params=FLAGS)
def target(request):
    return request.param


@pytest.fixture
def run(fits, target, tmp_path):
    return shutil.copytree(fits[target][0], tmp_path / "copy") / "run"


def read(path):
    return pd.read_csv(path, keep_default_na=False)


def test_the_target_is_found_and_the_model_is_measured(fits, target, run):
    figures = fits[target][1]
    assert figures["target"] == json.loads((run / "run.json").read_text())["target"] == target
    assert figures["verdict"] == "unverified" and figures["test"]["accuracy"] > max(
        0.92, figures["test"]["plain_accuracy"]
    )
    evaluated = json.loads(steadfit("evaluate", run, run.parent / "test.csv", "--json").out)
    assert evaluated["micro_f1" if target == "tags" else "r2"] == figures["test"]["accuracy"]
    assert "on 300 rows" in steadfit("evaluate", run, run.parent / "test.csv").out
    assert "flagged" in steadfit("audit", run.parent / "test.csv", "--run", run, "--out", run.parent / "audit").out


def test_predict_and_the_onnx_file_give_what_python_does(world, target, run, tmp_path):
    steadfit("predict", run, run.parent / "test.csv", "--out", tmp_path / "out.csv", "--probabilities")
    printed = steadfit("export", run, "--onnx", tmp_path / "model.onnx").out
    table, model, session = read(tmp_path / "out.csv"), load(run), onnxruntime.InferenceSession(tmp_path / "model.onnx")
    output = "probabilities" if target == "tags" else "values"
    [found] = session.run([output], {name: world.test[[name]].to_numpy(np.float32) for name in "abcd"})
    assert f"returns {output!r}" in printed
    if target == "tags":
        expected, written = model.predict_proba(world.test), table[TAGS]
        threshold = json.loads(session.get_modelmeta().custom_metadata_map["threshold"])
        assert table["predicted"].tolist() == ["|".join(each) or "[]" for each in world.lists(expected >= threshold)]
    else:
        expected = np.column_stack([model.predict(world.test), model.predict_interval(world.test)])
        written = table[json.loads(session.get_modelmeta().custom_metadata_map["values"])]
    assert written.to_numpy() == pytest.approx(expected, abs=1e-3) and found == pytest.approx(
        expected, rel=1e-3, abs=1e-3
    )


def test_a_sheet_is_answered_and_the_copy_is_corrected(labels, target, run, tmp_path):
    (given, truth, _), sheet = labels[target], tmp_path / "queue.csv"
    steadfit("review", run, "--random", 30, "--out", sheet)
    rows = read(sheet)["row"].tolist()
    read(sheet).assign(label=[truth[row] or "[]" for row in rows]).to_csv(sheet, index=False)
    assert "Verified: " in steadfit("review", run, "--checked", sheet, "--queue", 5, "--out", sheet).out
    steadfit("export", run, "--corrected", tmp_path / "corrected.csv")
    assert read(tmp_path / "corrected.csv")["label"].tolist() == [
        (truth if row in rows else given)[row] for row in range(600)
    ]
    steadfit("export", run, "--corrected", tmp_path / "accepted.csv", "--accept", 0.9)
    accepted = read(tmp_path / "accepted.csv")
    is_taken = (accepted["changed_by"] == "steadfit").to_numpy()
    new, true = accepted["label"].to_numpy()[is_taken], np.array(truth)[is_taken]
    assert is_taken.sum() > 40 and np.mean(new == true if target == "tags" else abs(new / true - 1) < 0.2) > 0.8
    assert "Verified: " in steadfit("refit", run).out
    assert "labels" in steadfit("refit", run, "--add", run.parent / "test.csv").out and len(load(run).audit_) == 900
    steadfit("export", run, "--label-studio", tmp_path / "tasks.json")
    [result] = json.loads((tmp_path / "tasks.json").read_text())[0]["predictions"][0]["result"]
    assert result["type"] == {"tags": "choices", "number": "number"}[target]


def test_columns_of_tags_are_corrected_in_place(world, tmp_path):
    data, flags = tmp_path / "data.csv", [part for tag in TAGS for part in ("--label", tag)]
    world.X.assign(**dict(zip(TAGS, world.kept.T.astype(int), strict=True))).to_csv(data, index=False)
    (tmp_path / "answers.csv").write_text("row,label\n0,login|urgent\n1,[]\n")
    assert "--target tags" in refusal("fit", data, *flags, "--out", tmp_path / "run")
    steadfit(
        "fit",
        data,
        *flags,
        "--target",
        "tags",
        "--out",
        tmp_path / "run",
        "--effort",
        "quick",
        "--checked",
        tmp_path / "answers.csv",
    )
    steadfit("export", tmp_path / "run", "--corrected", tmp_path / "corrected.csv")
    assert read(tmp_path / "corrected.csv")[TAGS].to_numpy().tolist() == [
        [0, 1, 0, 1],
        [0] * 4,
        *world.kept[2:].tolist(),
    ]
    assert "Micro F1" in steadfit("evaluate", tmp_path / "run", tmp_path / "corrected.csv").out


def test_a_method_that_needs_classes_says_so(target, run):
    message = refusal("fit", run.parent / "data.csv", "--out", run.parent / "other", "--method", "gce", *FLAGS[target])
    assert message.startswith("The method gce needs one class a row")


@pytest.fixture
def tab(chromium):  # noqa: F811
    errors = []
    with chromium.new_context() as context:
        (page := context.new_page()).on("pageerror", lambda error: errors.append(error))
        yield page
    assert errors == []


def test_the_report_shows_the_pattern_and_opens_its_rows(target, run, tab):
    tab.goto((run / "report.html").as_uri())
    link = tab.locator("#confusion a.opens").first
    count = int(link.inner_text())
    link.click()
    expect(tab.locator("#suspects output")).to_contain_text(str(count))
    expect(tab.locator("#suspects .card").first).to_contain_text(
        "is probably missing" if target == "tags" else "expected"
    )
    assert tab.locator("#confusion circle").count() == 600 * (target == "number")


def test_the_page_takes_an_answer(target, run, tab):
    def press(*keys):
        for key in keys:
            tab.wait_for_selector("main:not([aria-busy=true])")
            tab.keyboard.press(key)
        tab.wait_for_selector("main:not([aria-busy=true])")

    server = Page(Review(run), 0)
    try:
        tab.goto(server.url)
        if target == "tags":
            press("1", "c", *"spam", "Enter", "Enter", "s", "k")
        else:
            press("1", "x", "Enter")
            expect(tab.locator("#error")).to_contain_text("'1x' is no number")
            press("Backspace", *"2.5", "Enter", "s", "k")
        expect(tab.locator("#tally")).to_contain_text("3 checked")
    finally:
        server.close()
    answers = pd.read_csv(run / "checked.csv")
    audit = pd.read_csv(run / "labels.csv").set_index("row").loc[answers["row"]]
    given = audit["given"].iloc[0]
    typed = 12.5 if target == "number" else "|".join(sorted(set(given.split("|")) - {"[]"} ^ {"billing", "spam"}))
    assert answers["label"].tolist() == [typed, audit["suggested"].iloc[1], audit["given"].iloc[2]]
