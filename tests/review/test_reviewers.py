"""Several reviewers, and answers other than a known class: in sheets and from Python."""

import copy
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import refusal, steadfit

from steadfit import Classifier, load
from steadfit.errors import DataWarning, InputError
from steadfit.run.folder import load_findings


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fill(path, labels):
    sheet = pd.read_csv(path)
    sheet.assign(label=np.asarray(labels)[sheet["row"]]).to_csv(path, index=False)
    return set(sheet["row"])


def test_thirty_random_rows_verify_the_labels(ruled_run, ruled):
    assert "30 of them drawn at random" in steadfit("review", ruled_run, "--random", 30, "--out", "q.csv").out
    rows = list(fill("q.csv", ruled[2]))
    assert "Verified" in steadfit("review", ruled_run, "--checked", "q.csv").out
    audit = load_findings(ruled_run).audit
    assert audit.is_verified and len(audit.confirmed) == (ruled[1] != ruled[2]).iloc[rows].sum()
    out = steadfit("review", ruled_run, "--random", 30, "--queue", 20, "--out", "q.csv").out
    assert "20 of them drawn" in out and "--queue 20 --random 10" in out


def test_random_rows_from_python(model, ruled):
    assert model.queue(9, random=4)["sampled"].tolist() == [True] * 4 + [False, True, False, False, True]
    model.learn(ruled[2][model.queue(random=30).index])
    assert (model.progress().checked, model.progress().sampled) == (30, 30)


def test_two_sheets_overlap_a_little_and_their_conflicts_are_settled(ruled_run, ruled):
    def review(name, *flags):
        return steadfit("review", ruled_run, "--reviewer", name, *flags)

    for name in ("first", "second"):
        review(name, "--queue", 30, "--out", f"{name}.csv")
    ours, theirs = (set(pd.read_csv(f"{name}.csv")["row"]) for name in ("first", "second"))
    agreed, *disputed = shared = sorted(ours & theirs)
    assert len(shared) == 3
    fill("first.csv", ruled[2])
    fill("second.csv", ruled[2].mask(np.isin(np.arange(400), disputed), "(drop)"))
    review("first", "--checked", "first.csv")
    out, err = steadfit("review", ruled_run, "--checked", "second.csv")  # the sheet knows whose it is
    assert out.startswith("55 checked") and "2 in conflict" in out and "agree on 33.3%" in out
    assert all(f"row {row} (first: {ruled[2].iloc[row]}; second: (drop))" in err for row in disputed)
    assert len(pd.read_csv(ruled_run / "checked.csv")) == 60
    assert "disagree on 2 rows" in steadfit("export", ruled_run, "--corrected", "out.csv").err
    assert len(pd.read_csv("out.csv")) == 400

    out = review("third", "--conflicts", "--out", "conflicts.csv").out
    assert all(f"Row {row} is open" in out for row in disputed) and f"Row {agreed} " not in out
    assert fill("conflicts.csv", ruled[2]) == set(disputed)
    assert steadfit(*shlex.split(out.partition("then: steadfit ")[2])).out.startswith("57 checked")
    assert "only one that settles" in review("second", "--checked", "second.csv").err  # taken in twice
    assert "Open conflicts: 0. Settled: 2." in steadfit("review", ruled_run, "--conflicts").out
    assert len(pd.read_csv(ruled_run / "checked.csv")) == 62


def test_two_who_settle_at_once_are_in_conflict_again(model):
    model.learn({0: "ant", 1: "bee"}, reviewer="first")
    with pytest.warns(DataWarning, match=r"disagree on 1 row: row 0 \(first: ant; second: fly\)"):
        model.learn({0: "fly", 1: "BEE"}, reviewer="second")
    conflicts, progress = model.conflicts(), model.progress()
    assert (progress.checked, progress.conflicts, progress.overlap, progress.agreement[0]) == (1, 1, 2, 0.5)
    assert 0 not in model.queue(400)["row"].tolist()
    assert model.learn(conflicts.assign(label="ant"), reviewer="first").corrected().iloc[0] == "ant"
    with pytest.warns(DataWarning, match="second, settling: fly"):
        model.learn(conflicts.assign(label="fly"), reviewer="second")
    model.learn(model.conflicts().assign(label="fly")).save("run")
    assert load("run").conflicts().empty and load("run").corrected().iloc[0] == "fly"
    assert model.progress().agreement[0] == 0.5 and len(load("run").checked_) == 7


def test_a_second_opinion_does_not_show_the_first(model):
    first = model.queue(10, reviewer="first")
    model.learn(dict.fromkeys(first["row"], "fly"), reviewer="first")
    [shared] = (second := model.queue(10, reviewer="second"))["row"][second["row"].isin(first["row"])]
    assert second.set_index("row")["p_suggested"][shared] < 1 == model.audit_["p_suggested"].iloc[shared]


def test_a_class_is_added_only_when_it_is_confirmed(ruled_run):
    Path("q.csv").write_text("row,label\n0,ants\n1,wasp\n2,drop\n")
    assert "Is 'ants' meant to be 'ant'?" in refusal("review", ruled_run, "--checked", "q.csv")
    assert "name 'ants', 'drop', but" in refusal("refit", ruled_run, "--checked", "q.csv")
    assert not (ruled_run / "checked.csv").exists()
    Path("q.csv").write_text("row,label\n0,ANT\n1,Wasp\n2,(Drop)\n")
    out = steadfit("review", ruled_run, "--checked", "q.csv", "--new-class", "wasp", "--reviewer", "first").out
    assert "refit to learn the new class 'wasp', and to train without 1 dropped row" in out
    Path("q.csv").write_text("row,label\n3,WASP\n")
    steadfit("review", ruled_run, "--checked", "q.csv", "--reviewer", "second")
    assert pd.read_csv(ruled_run / "checked.csv")["label"].tolist() == ["ant", "wasp", "(drop)", "wasp"]

    out = steadfit("export", ruled_run, "--corrected", "out.csv").out
    assert "and dropped 1." in out and "second changed 1." in out
    lines = pd.read_csv("out.csv", keep_default_na=False)
    assert len(lines) == 399
    assert lines.loc[1:3, "changed_by"].tolist() == ["first", "second", ""] and set(lines["label"][1:3]) == {"wasp"}
    assert "Dropped: 1 row" in steadfit("refit", ruled_run).err
    assert load(ruled_run).classes_.tolist() == ["ant", "bee", "fly", "wasp"]
    assert "without a refit" in steadfit("review", ruled_run, "--checked", "q.csv", "--reviewer", "second").out
    assert "changed_by: left out" in steadfit("fit", "out.csv", "--out", "again", "--dry-run").out


def test_dropped_rows_teach_nothing(model, ruled, unseen):
    x, given, truth = ruled
    with pytest.raises(InputError, match=r"new_classes=\['wasp'\]"):
        model.learn({0: "wasp"})
    wrong = np.flatnonzero(given != truth)
    model.learn(dict.fromkeys(wrong, "(drop)"))
    assert model.progress().dropped == len(wrong) and not model.queue(400)["row"].isin(wrong).any()
    assert np.array_equal(np.flatnonzero(model.corrected(accept=0.5).isna()), wrong)
    dropped = Classifier(effort="quick").fit(x, given, checked=model.checked_)
    weighed = Classifier(effort="quick").fit(x, given, sample_weight=given == truth)
    assert np.array_equal(dropped.predict_proba(unseen[0]), weighed.predict_proba(unseen[0]))
    assert model.learn({0: "wasp"}, new_classes="wasp").corrected().iloc[0] == "wasp"


def test_copies_are_asked_once_and_share_the_answer(with_copies):
    model, twins = copy.deepcopy(with_copies), range(100, 115)
    asked = model.queue(200)["row"]
    assert len(asked) == 101 and asked.isin(twins).sum() == 1
    model.learn({107: "fly"})
    assert set(model.corrected()[100:]) == {"fly"} and model.progress().checked == 1
    assert model.checked_["from_copy"].tolist() == [False] + [True] * 14
    assert set(model.learn({107: "bee"}).corrected()[100:]) == {"bee"}
    # Dropping one leaves the others, and takes back what they had from it.
    assert model.learn({107: "(drop)"}).corrected()[100:].isna().sum() == len(model.checked_) == 1
