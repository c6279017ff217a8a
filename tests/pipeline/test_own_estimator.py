import numpy as np
import pandas as pd
import pytest
from commands import refusal
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_blobs, make_moons
from sklearn.ensemble import VotingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from steadfit import Classifier, load, noise
from steadfit.learners.estimator import OwnEstimator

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


def fitted_with(estimator, weights):
    return OwnEstimator(estimator, X, np.arange(300), np.arange(3), seed=0).fitted(np.arange(300), Y, weights)


def scaled(final):
    return make_pipeline(StandardScaler(), final)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "wrapped",
    [
        scaled,
        lambda final: GridSearchCV(final, {"C": [1]}, cv=2),
        lambda final: GridSearchCV(scaled(final), [{"logisticregression": [final]}], scoring="f1_macro", cv=2),
        lambda final: scaled(GridSearchCV(scaled(final), {}, cv=2)),
        lambda final: VotingClassifier([("one", final), ("other", "drop")], voting="soft"),
    ],
)
def test_weights_reach_the_classifier_within(wrapped, routing):
    weights = 1.0 + 5 * (Y == 0)
    with config_context(enable_metadata_routing=routing):
        found = fitted_with(wrapped(LogisticRegression()), weights).predict_proba(X)
    np.testing.assert_allclose(found, LogisticRegression().fit(X, Y, weights).predict_proba(X), atol=0.02)


def test_weights_follow_a_request_where_only_routing_can_carry_them():
    weights = 1.0 + 5 * (Y == 0)
    with config_context(enable_metadata_routing=True):
        estimator = OneVsRestClassifier(LogisticRegression().set_fit_request(sample_weight=True))
        expected = clone(estimator).fit(X, Y, sample_weight=weights).predict_proba(X)
        np.testing.assert_allclose(fitted_with(estimator, weights).predict_proba(X), expected)


def test_a_search_with_a_candidate_that_takes_no_weights_refuses_them():
    search = GridSearchCV(scaled(LinearSVC()), {"linearsvc": [LinearSVC(), KNeighborsClassifier()]})
    with pytest.raises(ValueError, match="takes no sample_weight"):
        fitted_with(search, 1.0 + Y)


def test_a_search_over_a_pipeline_is_fitted_with_weights_under_routing():
    search = GridSearchCV(scaled(LogisticRegression()), {"logisticregression__C": [0.1, 1]}, cv=2)
    with config_context(enable_metadata_routing=True):
        model = Classifier(model=search, effort="quick").fit(X, Y, sample_weight=1 + np.arange(300) % 2)
        assert model.score(X, TRUTH) > 0.98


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
