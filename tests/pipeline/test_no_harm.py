"""On ordinary tables, whose classes overlap, right labels must stay and the usual model must not win."""

import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
from commands import steadfit
from scipy.special import expit
from sklearn.metrics import log_loss

from steadfit import Classifier, load, noise


def churn(rows, seed, strength=1.0):
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.normal(size=(rows, 4)).round(3), columns=list("abcd"))
    risk = -1.7 + strength * (x["a"] - 0.6 * x["b"] + 0.8 * (x["c"] > 1))
    return x, (random.random(rows) < expit(risk)).to_numpy().astype(int)


def grades(rows, seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 4))
    return x, np.digitize(x[:, 0] + np.sin(2 * x[:, 1]) + random.normal(size=rows), [-2, -0.7, 0.7, 2])


@pytest.mark.parametrize("effort", ["quick", "standard"])
@pytest.mark.parametrize("table", [churn, grades])
def test_right_labels_stay_and_lightgbm_does_not_win(table, effort):
    (x, y), (x_test, y_test) = table(2000, 0), table(4000, 1)
    model = Classifier(effort=effort).fit(x, y)
    assert model.audit_["flagged"].mean() <= 0.01 and model.noise_range_[0] == 0
    assert model.noise_range_[0] <= model.noise_rate_ <= model.noise_range_[1]
    usual = lightgbm.LGBMClassifier(num_leaves=7, learning_rate=0.05, verbose=-1, n_jobs=1).fit(x, y)
    assert log_loss(y_test, model.predict_proba(x_test)) < 1.02 * log_loss(y_test, usual.predict_proba(x_test))


@pytest.mark.parametrize("method", ["ce", "gce", "cdr"])
def test_named_methods_leave_right_labels_alone_too(method):
    assert Classifier(method, "mlp", epochs=8).fit(*churn(2000, 0)).audit_["flagged"].mean() <= 0.01


def test_wrong_labels_are_still_found_and_the_probabilities_are_of_the_true_classes():
    (x, truth), (x_test, y_test) = churn(3000, 0, strength=3), churn(4000, 1, strength=3)
    labels = noise.symmetric(truth, 0.2, seed=5)
    model = Classifier().fit(x, labels)
    flagged, (low, high) = model.audit_["flagged"], model.noise_range_
    assert 0.05 < low < np.mean(labels != truth) < high
    assert model.audit_["p_wrong"][flagged].mean() == pytest.approx(np.mean((labels != truth)[flagged]), abs=0.15)
    unaware = Classifier(noise_rate=0).fit(x, labels)
    assert log_loss(y_test, model.predict_proba(x_test)) < 0.8 * log_loss(y_test, unaware.predict_proba(x_test))


def test_a_wide_range_is_put_in_words_and_accepting_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y = churn(1500, 0, strength=0.5)
    x.assign(label=y).to_csv("data.csv", index=False)
    out = steadfit("fit", "data.csv", "--out", "run").out
    low, high = json.loads((tmp_path / "run/run.json").read_text())["noise_range"]
    assert load("run").noise_range_ == (low, high) and high - low > 0.12 and f"{low:.1%} to {high:.1%}" in out
    for text in (out, (tmp_path / "run/report.html").read_text(encoding="utf-8")):
        assert "cannot tell mistakes from classes that overlap" in text and "may be higher" in text
    steadfit("export", "run", "--corrected", "a.csv", "--accept", 0.9)
    assert pd.read_csv("a.csv")["label"].tolist() == y.tolist()

    steadfit("predict", "run", "data.csv", "--out", "p.csv", "--probabilities")
    assert steadfit("audit", "data.csv", "--probabilities", "p.csv", "--out", "audit").out.startswith(
        "Unverified: none"
    )


@pytest.mark.parametrize("odd_rows", [0, 1])
def test_a_table_with_nothing_to_split_predicts_the_shares_of_the_classes(odd_rows):
    x = np.zeros((100, 10))
    x[:odd_rows] = 1
    model = Classifier(effort="quick").fit(x, np.arange(100) % 4 == 0)
    assert model.predict_proba(x[-1:])[0] == pytest.approx([0.75, 0.25], abs=0.03)
    assert not model.audit_["flagged"].any()


def test_the_baseline_on_a_table_is_as_good_as_the_usual_boosted_trees(tmp_path):
    def table(rows, seed):
        x = pd.DataFrame(np.random.default_rng(seed).random((rows, 12))).add_prefix("x")
        return x, ((x["x0"] > 0.7) ^ (x["x1"] > 0.5)).to_numpy(int)

    (x, truth), (x_test, y_test) = table(800, 0), table(1000, 1)
    x.assign(label=(labels := noise.symmetric(truth, 0.2))).to_csv(tmp_path / "data.csv", index=False)
    x_test.assign(label=y_test).to_csv(tmp_path / "test.csv", index=False)
    flags = "--out", tmp_path / "run", "--test", tmp_path / "test.csv", "--effort", "quick"
    assert "for boosted trees" in steadfit("fit", tmp_path / "data.csv", *flags).out
    baseline = json.loads((tmp_path / "run/run.json").read_text())["test"]["plain_accuracy"]
    assert baseline >= lightgbm.LGBMClassifier(verbose=-1, n_jobs=1).fit(x, labels).score(x_test, y_test) > 0.85
