import json

import numpy as np
import pandas as pd
import pytest
from commands import refusal, steadfit
from sklearn import metrics

from steadfit import Classifier, load

RANDOM = np.random.default_rng(0)
Y = (RANDOM.random(1200) < 0.2).astype(int)
X = RANDOM.normal(1.2 * Y[:, None], size=(1200, 2))
PARAMETERS = [
    {"effort": "quick"},
    {"method": "ce", "model": "linear", "epochs": 20, "settings": {"validation": 0, "lr": 0.02}},
]


def odds(model):
    probabilities = model.predict_proba(X)
    return probabilities[:, 1] / probabilities[:, 0]


@pytest.mark.parametrize("parameters", PARAMETERS)
def test_a_weight_of_four_makes_a_class_four_times_as_likely(parameters):
    plain = odds(Classifier(**parameters).fit(X, Y))
    by_class = Classifier(**parameters, class_weight={1: 4}).fit(X, Y)
    by_row = Classifier(**parameters).fit(X, Y, sample_weight=1 + 3 * Y)
    assert np.median(odds(by_class) / plain) == pytest.approx(4, rel=0.05)
    assert np.median(odds(by_row) / plain) == pytest.approx(4, rel=0.2)
    assert by_row.audit_["flagged"].mean() < 0.01


def test_balanced_classes_are_recalled_alike_and_stay_so_in_a_run(tmp_path):
    model = Classifier(effort="quick", class_weight="balanced").fit(X, Y)
    assert metrics.recall_score(Y, model.predict(X), average=None) == pytest.approx([0.8, 0.8], abs=0.06)
    model.save(tmp_path)
    assert load(tmp_path).class_weight == "balanced" and np.array_equal(odds(load(tmp_path)), odds(model))


def test_rows_without_weight_teach_nothing():
    weights = np.arange(1200) % 2
    one, other = (Classifier(effort="quick").fit(X, np.where(weights, Y, y), sample_weight=weights) for y in (0, 1))
    np.testing.assert_allclose(odds(one), odds(other), rtol=1e-3)


@pytest.mark.parametrize(
    ("arguments", "parameters", "message"),
    [
        ({"sample_weight": -Y}, {}, f"no valid weight in row {Y.argmax()}"),
        ({"sample_weight": Y[1:]}, {}, "give each one weight"),
        ({"sample_weight": 0 * Y}, {}, "all weights are zero"),
        ({"sample_weight": Y}, {}, "only one class"),
        ({}, {"class_weight": {2: 5}}, "class_weight names '2'"),
        ({}, {"class_weight": "equal"}, '"balanced"'),
    ],
)
def test_faulty_weights_get_a_message(arguments, parameters, message):
    with pytest.raises(ValueError, match=message):
        Classifier(**parameters).fit(X, Y, **arguments)


def test_a_column_of_weights_is_no_feature_and_outlasts_a_refit_and_evaluate_agrees(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(X.round(3), columns=["a", "b"]).assign(label=Y)
    table.to_csv("test.csv", index=False)
    table.assign(cost=1 + 3 * Y).to_csv("data.csv", index=False)
    steadfit("fit", "data.csv", "--out", "run", "--weight", "cost", "--effort", "quick")
    steadfit("refit", "run")
    chances = load("run").predict_proba(table[["a", "b"]])[:, 1]
    expected = Classifier(effort="quick").fit(table[["a", "b"]], Y, sample_weight=1 + 3 * Y)
    np.testing.assert_allclose(chances, expected.predict_proba(table[["a", "b"]])[:, 1], atol=1e-6)

    figures = json.loads(steadfit("evaluate", "run", "test.csv", "--json").out)
    assert figures["auc"] == pytest.approx(metrics.roc_auc_score(Y, chances), abs=1e-4)
    assert figures["average_precision"] == pytest.approx(metrics.average_precision_score(Y, chances), abs=1e-3)
    assert figures["log_loss"] == pytest.approx(metrics.log_loss(Y, chances), abs=1e-5)
    bins = pd.DataFrame({"gap": np.maximum(chances, 1 - chances) - ((chances > 0.5) == Y)})
    gaps = bins.groupby((10 * np.maximum(chances, 1 - chances)).astype(int))["gap"].sum()
    assert figures["calibration_error"] == pytest.approx(gaps.abs().sum() / len(Y), abs=1e-4)

    table.assign(cost=["2"] * 1199 + [""]).to_csv("data.csv", index=False)
    assert "no valid weight in row 1199" in refusal("fit", "data.csv", "--out", "new", "--weight", "cost")
