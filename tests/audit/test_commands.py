import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import steadfit

from steadfit import Classifier, load


def pets(rows, seed):
    truth = np.arange(rows) % 2
    x = np.random.default_rng(seed).normal(size=(rows, 6)) + 2 * truth[:, None]
    own = {"outlier": np.arange(rows) % 7 == 0, "label": np.array(["cat", "dog"])[truth]}
    return pd.DataFrame(x.round(4), columns=list("abcdef")).assign(**own)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """Rows 300 to 302 repeat rows 0 to 2, and row 5 is a stray. The test set's first 30 rows repeat rows 10 to 39."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("findings"))
        data = pd.concat([pets(300, 0), pets(300, 0)[:3].round(2)], ignore_index=True)
        data.loc[5, list("abcdef")] = -9, -9, -9, -9, 5, -9
        data.to_csv("data.csv", index=False)
        test = pd.concat([data[10:40].round(3), pets(70, 1)], ignore_index=True)
        test.loc[90:, "label"] = "cat"
        test.to_csv("test.csv", index=False)
        yield steadfit("fit", "data.csv", "--test", "test.csv", "--out", "run", "--effort", "quick").out


def test_a_fit_reports_duplicates_outliers_and_leaks(fitted):
    table = load("run").audit_
    assert table["duplicate_of"].dropna().to_dict() == {300: 0, 301: 1, 302: 2}
    assert table["outlier"][5] and table["p_suggested"][5] == 0.5 and table["outlier"].sum() <= 3
    test = json.loads(Path("run/run.json").read_text())["test"]
    rows = pd.read_csv("test.csv")[30:]
    assert test["leaked"] == 30
    assert test["accuracy_without_leaks"] == np.mean(load("run").predict(rows.drop(columns="label")) == rows["label"])
    assert "3 near duplicates and " in fitted and "30 test rows repeat training rows" in fitted
    assert '<section id="leaks">' in Path("run/report.html").read_text(encoding="utf-8")


def test_evaluate_and_audit_name_the_leaks_while_the_training_rows_are_at_hand(fitted):
    assert json.loads(steadfit("evaluate", "run", "test.csv", "--json").out)["leaked"] == 30
    assert "Every test row repeats" in steadfit("evaluate", "run", "data.csv").out
    assert "30 test rows repeat" in steadfit("audit", "test.csv", "--run", "run", "--out", "audit").out
    leaks = pd.read_csv("audit/labels.csv", index_col="row")["leak_of"].dropna()
    assert leaks.to_dict() == {row: row + 10 for row in range(30)}
    assert '<section id="leaks">' in Path("audit/report.html").read_text(encoding="utf-8")
    moved = Path("data.csv").rename("moved.csv")
    try:
        assert "were not looked for" in steadfit("evaluate", "run", "test.csv").out
    finally:
        moved.rename("data.csv")


def test_an_export_keeps_the_users_column_and_a_fit_leaves_ours_out(fitted):
    steadfit("export", "run", "--corrected", "out.csv", "--accept", 0.5)
    out, data = pd.read_csv("out.csv"), pd.read_csv("data.csv")
    duplicate_of, outlier = out.columns[-2:]
    assert out["outlier"].equals(data["outlier"]) and out[outlier][5] and out["label"][5] == data["label"][5]
    assert out[duplicate_of].dropna().to_dict() == {300: 0, 301: 1, 302: 2}
    steadfit("fit", "out.csv", "--out", "again", "--effort", "quick")
    assert list(json.loads(Path("again/run.json").read_text())["schema"]["inputs"]) == [*"abcdef", "outlier"]


def test_near_duplicates_do_not_vouch_for_a_wrong_label():
    random, truth = np.random.default_rng(0), np.arange(600) % 3
    x = random.normal(size=(600, 20)) + 4 * np.eye(20)[truth]
    sources = np.repeat(np.arange(12), 5)
    copies = x[sources] + random.normal(0, 0.01, (60, 20))
    labels = np.r_[truth[12:], (truth[sources] + 1) % 3]
    table = Classifier(effort="quick").fit(np.vstack([x[12:], copies]), labels).audit_
    assert table["duplicate_of"].count() == 48 and table["flagged"][-60:].mean() >= 0.9
