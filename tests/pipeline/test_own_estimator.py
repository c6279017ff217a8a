import numpy as np
import pandas as pd
import pytest
from commands import refusal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_blobs, make_moons
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

from steadfit import Classifier, load, noise

X, TRUTH = make_blobs(300, centers=6 * np.eye(3, 4), random_state=0)
NAMES = np.array(["owl", "cat", "dog"])
Y = noise.symmetric(TRUTH, 0.25, seed=1)


@pytest.mark.parametrize("estimator", [KNeighborsClassifier(1), LinearSVC(), LogisticRegression()], ids=type)
def test_it_is_fitted_to_the_corrected_labels(estimator):
    model = Classifier(model=estimator).fit(X, NAMES[Y])
    assert not hasattr(estimator, "classes_") and type(model.estimator_) is type(estimator)
    assert model.predict(X).tolist() == model.estimator_.predict(X).tolist()
    assert model.score(X, NAMES[TRUTH]) > 0.98 and np.mean(model.audit_["flagged"] == (Y != TRUTH)) > 0.98
    assert hasattr(model, "predict_proba") == hasattr(estimator, "predict_proba")


def test_with_right_labels_it_is_the_users_usual_model_even_where_that_is_weak():
    x, y = make_moons(600, noise=0.15, random_state=0)
    weights = np.random.default_rng(0).uniform(1, 2, 600)
    model = Classifier(model=LogisticRegression()).fit(x, y, sample_weight=weights)
    usual = LogisticRegression().fit(x, y, sample_weight=weights)
    np.testing.assert_allclose(model.predict_proba(x), usual.predict_proba(x), atol=0.01)
    assert model.audit_["flagged"].mean() < 0.01 < 1 - usual.score(x, y)


def test_a_pipeline_gets_the_users_own_columns_and_a_grid_reaches_its_parameters():
    texts = [f"it {('hoots', 'purrs', 'barks')[true]} on day {row}" for row, true in enumerate(TRUTH)]
    table = pd.DataFrame({"note": texts, "shop": ["north", "south"] * 150, "pet": NAMES[Y]}, index=np.arange(300)[::-1])
    steps = make_column_transformer((TfidfVectorizer(), "note"), (OneHotEncoder(), ["shop"]), remainder="passthrough")
    model = clone(Classifier(model=make_pipeline(steps, LogisticRegression())))
    model.set_params(model__logisticregression__C=3).fit(table, "pet")
    assert model.estimator_[-1].C == 3 and model.score(table.drop(columns="pet"), NAMES[TRUTH]) > 0.98


def test_the_run_holds_no_pickle_and_takes_the_estimator_back(tmp_path):
    model = Classifier(model=LogisticRegression()).fit(X, NAMES[Y])
    model.save(tmp_path)
    loaded = load(tmp_path, model.estimator_)
    assert np.array_equal(loaded.predict_proba(X), model.predict_proba(X)) and loaded.noise_range_ == model.noise_range_
    for other in (None, LogisticRegression()):
        with pytest.raises(ValueError, match="fitted estimator_ that you kept"):
            load(tmp_path, other)
    assert "LogisticRegression" in refusal("evaluate", tmp_path, "test.csv")


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"model": Ridge()}, "scikit-learn classifier, not Ridge"), ({"model": LinearSVC(), "method": "gce"}, "networks")],
)
def test_what_cannot_work_gets_a_message(parameters, message):
    with pytest.raises(ValueError, match=message):
        Classifier(**parameters).fit(X, Y)
