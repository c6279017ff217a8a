import json
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import steadfit

from steadfit import audit_labels, load
from steadfit.audit.sampled import fairly_sampled, sampled_noise_rate, updated, wilson
from steadfit.audit.summary import Audit
from steadfit.data.annotations import Checks
from steadfit.pipeline import outcome
from steadfit.pipeline.outside_evidence import at_equal_shares, far_worse_classes
from steadfit.pipeline.verdict import verdict_of

NAMES = np.array(["ant", "bee", "fly"])


def audit_of(flags=4, rows=200, noise_rate=0.02, **more):
    table = pd.DataFrame({"given": ["a"] * rows, "flagged": np.arange(rows) < flags})
    return Audit(table, np.eye(1), noise_rate, **{"model_range": (0.01, 0.03)} | more)


def slices_of(status):
    return pd.DataFrame({"column": "site", "value": ["west", "east"], "status": [status, "like the rest"]})


@pytest.mark.parametrize(
    ("audit", "name", "said"),
    [
        (audit_of(), "unverified", "4 of 200 labels are flagged as probably wrong. How many are wrong in all is"),
        (audit_of(0), "unverified", "none of the 200 labels is flagged"),
        (audit_of(0, noise_rate=None), "unverified", "no better than chance"),
        (audit_of(sampled=29, interval=(0, 0.1)), "unverified", "checking 1 more random row will"),
        (audit_of(checked=100), "unverified", "checking 30 random rows"),
        (audit_of(slices=slices_of("question")), "unverified", "4 of 200"),
        (audit_of(slices=slices_of("noisy")), "contradicted", "where 'site' is 'west' are at odds"),
        (audit_of(slices=slices_of("noisy"), sampled=30, interval=(0, 0.1)), "verified", "2.0% (95% interval 0.0% to"),
        (audit_of(0, 20, 0.1, checked=20, interval=(0.1, 0.1)), "verified", "exactly 10.0%"),
    ],
)
def test_the_verdict_and_its_headline(audit, name, said):
    verdict = verdict_of(audit)
    assert verdict.name == name and verdict.headline.startswith(name.capitalize()) and said in verdict.headline


def test_an_odd_slice_is_put_as_a_question():
    assert "rows where 'site' is 'west' really different, or" in str(verdict_of(audit_of(slices=slices_of("question"))))


def test_a_given_rate_is_not_called_a_finding():
    assert verdict_of(audit_of(model_range=(0.02, 0.02))).details == (
        "The flags rest on the given noise rate of 2.0%.",
    )


@pytest.mark.parametrize(
    ("test", "name"),
    [
        ([[600, 20], [900, 100]], "contradicted"),
        ([[6, 0], [9, 1]], "unverified"),  # as bad, but perhaps by chance
        ([[98, 450], [100, 900]], "unverified"),  # mostly of the hard class
        ([[83_000, 4500], [90_000, 10_000]], "unverified"),  # a little harder
        ([[890, 60], [900, 400]], "contradicted"),  # one class fares far worse
        ([[9000, 150], [9000, 1000]], "contradicted"),  # likewise, though the other fares better
        ([[900, 100], [900, 100]], "unverified"),  # better, as when labels are wrong at random
    ],
)
def test_a_test_set_contradicts_only_beyond_chance_and_class_shares(test, name):
    counts = np.array(test), np.array([[8820, 500], [9000, 1000]])
    facts = outcome.TestFacts(0.0, **at_equal_shares(*counts), far_worse_classes=far_worse_classes(*counts))
    assert verdict_of(audit_of(), facts).name == name


def test_a_sample_of_the_first_batch_says_nothing_of_the_second():
    table = pd.DataFrame({"row": np.arange(300), "given": "a", "batch": ["old"] * 200 + ["new"] * 100})

    def counted(old, new):
        at = np.r_[:old, 200 : 200 + new]
        return fairly_sampled(Checks(at, 0 * at, at >= 0), table).sampled.sum()

    assert [counted(30, 0), counted(40, 3), counted(23, 7), counted(30, 10)] == [0, 9, 30, 40]


def test_annotators_near_chance_are_named_and_the_consensus_is_rated_only_once_verified():
    votes = pd.DataFrame({"annotator": list("abc"), "votes": [50, 30, 20], "accuracy_high": [0.9, 0.3, 0.35]})
    audit = replace(audit_of(annotators=votes), transition=np.eye(5))
    audit.table["p_suggested"] = 0.7
    assert "Annotators 'b', 'c' are little better than chance, or worse, and cast 50%" in str(verdict_of(audit))
    assert "consensus" not in str(verdict_of(audit))
    assert "is right on about 70%" in str(verdict_of(replace(audit, sampled=30, interval=(0, 0.1))))


def test_all_rows_are_checked_though_one_was_dropped():
    checks = Checks(np.arange(4), np.array([1, 0, 0, 0]), np.zeros(4, bool), dropped=np.array([4]))
    assert sampled_noise_rate(checks, np.zeros(5, np.int64)) == (0.25, 0.25, 0.25)


def test_the_estimate_takes_the_sample_in():
    two_of_34 = np.arange(34) < 2
    assert wilson(two_of_34)[1] + 0.01 < updated(0.016, two_of_34) < 2 / 34
    assert updated(0.2, np.arange(30) < 8) == pytest.approx(0.22, abs=0.015)  # what the labels revealed may be right
    assert updated(0.02, np.arange(30) < 12) == pytest.approx(0.4, abs=0.05)  # or plainly is not


def insects(rows, seed):
    """Six clusters in three classes, and labels by a rule that gets two of the clusters wrong."""
    random, cluster = np.random.default_rng(seed), np.arange(rows) % 6
    table = pd.DataFrame(random.normal(6 * np.eye(6)[cluster]).round(3), columns=list("abcdef"))
    return table, NAMES[cluster % 3], NAMES[np.array([0, 1, 2, 1, 2, 2])[cluster]]


@pytest.fixture(scope="module")
def ruled(tmp_path_factory):
    folder, (table, _, given), (test, truth, _) = tmp_path_factory.mktemp("ruled"), insects(300, 0), insects(150, 1)
    table.assign(label=given).to_csv(folder / "data.csv", index=False)
    test.assign(label=truth).to_csv(folder / "test.csv", index=False)
    command = "fit", folder / "data.csv", "--test", folder / "test.csv", "--out", folder / "run", "--effort", "quick"
    printed = steadfit(*command, "--json").out
    assert steadfit(*command, "--json", "--resume").out == printed
    return folder, json.loads(printed)


def test_every_output_has_the_verdict_and_it_follows_the_checks(ruled, tmp_path):
    folder, printed = ruled
    run = shutil.copytree(folder, tmp_path / "copy") / "run"
    stored = json.loads((run / "run.json").read_text())
    assert printed["verdict"] == stored["verdict"] == load(run).verdict_ == "contradicted"
    assert (
        printed["headline"] in (run / "report.html").read_text() and "right on 67% of the test" in printed["headline"]
    )
    assert (printed["noise_range"], printed["test"], printed["accuracy"]) == (
        stored["noise_range"],
        stored["test"],
        None,
    )

    rows = np.random.default_rng(0).permutation(300)[:40]
    answers = pd.DataFrame({"row": rows, "label": insects(300, 0)[1][rows], "sampled": True})
    model = load(run)
    assert [model.learn(answers[:count]).verdict_ for count in (29, 30)] == ["contradicted", "verified"]
    answers.to_csv(tmp_path / "answers.csv", index=False)
    assert steadfit("refit", run, "--checked", tmp_path / "answers.csv").out.startswith("Verified: ")
    stored = json.loads((run / "run.json").read_text())
    assert stored["verdict"] == "verified" and stored["noise_range"][0] < 1 / 3 < stored["noise_range"][1]
    low, high = stored["audit"]["accuracy_interval"]
    assert low < stored["test"]["accuracy"] <= high

    # With only the checked labels mended, the same rows would show no mistake at all.
    steadfit("export", run, "--corrected", tmp_path / "corrected.csv")
    steadfit("refit", run, "--data", tmp_path / "corrected.csv")
    assert load(run).learn({int(np.setdiff1d(np.arange(300), rows)[0]): "ant"}).verdict_ != "verified"


@pytest.mark.parametrize(("checked", "passes"), [(29, False), (30, True)])
def test_the_manuals_gate_for_ci(checked, passes, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "findings.md").read_text()
    fit, gate = map(shlex.split, re.findall(r"```bash\n(.*)\n(.*)\n", manual)[0])
    monkeypatch.chdir(tmp_path)
    table, truth, _ = insects(90, 0)
    table.assign(label=truth).to_csv("data.csv", index=False)
    pd.DataFrame({"row": range(checked), "label": truth[:checked], "sampled": True}).to_csv("checked.csv", index=False)
    Path(fit[-1]).write_text(steadfit(*fit[1:-2], "--effort", "quick").out)
    done = subprocess.run([sys.executable, *gate[1:]], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr[:11]) == ((0, "") if passes else (1, "Unverified:"))


def test_an_older_run_gets_its_verdict(ruled, tmp_path):
    run = shutil.copytree(ruled[0] / "run", tmp_path / "run")
    stored = json.loads((run / "run.json").read_text())
    del stored["verdict"]
    stored["test"] = {"accuracy": 101 / 150, "plain_accuracy": 100 / 150}
    (run / "run.json").write_text(json.dumps(stored))
    assert load(run).verdict_ == "contradicted"


def test_an_audit_by_probabilities_is_unverified():
    labels = np.arange(60) % 2
    assert audit_labels(labels, np.eye(2)[labels] * 0.8 + 0.1).attrs["verdict"] == "unverified"
