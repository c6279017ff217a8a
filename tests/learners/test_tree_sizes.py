import json

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.ensemble import ExtraTreesRegressor

from steadfit import Classifier, load
from steadfit.learners import boosted_trees
from steadfit.models.forest import Forest
from steadfit.pipeline import stack


def saved_facts(model, run):
    model.save(run)
    return json.loads((run / "run.json").read_text())


def test_a_forest_keeps_only_its_leaves_shares_and_predicts_as_it_was_grown():
    random = np.random.default_rng(0)
    x, shares = random.normal(size=(200, 4)).astype(np.float32), random.dirichlet([0.3] * 5, 200)
    grown = ExtraTreesRegressor(6, max_leaf_nodes=20, random_state=0).fit(x, shares)
    forest = Forest.from_scikit_learn(grown)
    assert forest.shares.shape == (6 * 20, 5)
    np.testing.assert_allclose(forest(torch.tensor(x)).exp() - 0.1 / 5, grown.predict(x), atol=0.5 / 255)


def test_the_features_of_a_category_count_as_one_column_for_boosting(monkeypatch, tmp_path):
    monkeypatch.setattr(boosted_trees, "MOST_COLUMNS", 5)
    monkeypatch.setattr(boosted_trees, "MOST_CELLS", 0)
    table = pd.DataFrame({"size": np.random.default_rng(0).normal(size=120), "town": list("abcdefghijkl") * 10})
    for name, x in {"categories": table, "numbers": pd.get_dummies(table, dtype=float)}.items():
        model = Classifier(effort="quick", noise_rate=0).fit(x, table["size"] > 0)
        assert ("boosted trees" in saved_facts(model, tmp_path / name)["model"]) == (name == "categories")


@pytest.mark.parametrize("are_needed", [False, True])
def test_large_trees_are_kept_only_where_they_lower_the_held_out_loss(monkeypatch, tmp_path, are_needed):
    monkeypatch.setattr(stack, "FREE_MEGABYTES", -100)
    x = np.random.default_rng(0).uniform(-1, 1, (500, 6))
    y = (np.sin(9 * x[:, 0]) if are_needed else x.sum(1)) > 0
    model = Classifier(effort="quick", noise_rate=0).fit(x[:400], y[:400])
    facts = saved_facts(model, tmp_path / "run")
    assert ("boosted trees" in facts["model"]) == are_needed
    assert any("were left out" in reason for reason in facts["reasons"]) != are_needed
    assert model.score(x[400:], y[400:]) > 0.9
    np.testing.assert_allclose(load(tmp_path / "run").predict_proba(x), model.predict_proba(x), atol=1e-6)
