import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

import steadfit
from steadfit import Regressor
from steadfit.effort import EFFORTS
from steadfit.errors import InputError

# Repeated rows and weighted ones fall into other folds, as under any cross-validation.
NOT_AS_REPEATS = {f"check_sample_weight_equivalence_on_{kind}_data": "folds" for kind in ("dense", "sparse")}


def quick(**parameters):
    return Regressor(effort="quick", **parameters)


def coverage(model, x, values, level=0.9):
    low, high = model.predict_interval(x, level).T
    return np.mean((low <= values) & (values <= high))


@pytest.fixture(scope="module")
def fitted(world):
    return quick().fit(world.X, world.slipped)


@pytest.mark.filterwarnings("ignore::steadfit.errors.DataWarning")
@parametrize_with_checks([quick()], expected_failed_checks=lambda _: NOT_AS_REPEATS)
def test_scikit_learns_contract(estimator, check, monkeypatch):
    # The checks make a hundred fits, and ask little of each.
    monkeypatch.setitem(EFFORTS, "quick", replace(EFFORTS["quick"], landmarks=64, boosting_rounds=20))
    monkeypatch.setattr("steadfit.pipeline.stack.RIDGE_FOLDS", 3)
    check(estimator)


def test_slips_are_found_named_and_not_learned(fitted, world):
    audit = fitted.audit_
    assert audit["flagged"].tolist() == (world.factors != 1).tolist()
    for factor, words in {100: "100 times the expected value", 0.1: "a tenth of the", 0: "zero, where"}.items():
        assert audit["reason"][world.factors == factor].str.contains(words).all()
    assert np.median(abs(audit["suggested"] / world.price - 1)) < 0.05
    assert fitted.score(world.test, world.test_price) > 0.96


def test_the_intervals_hold_true_values_and_grow_with_the_value(fitted, world):
    for level in (0.5, 0.9):
        assert coverage(fitted, world.test, world.test_price, level) == pytest.approx(level, abs=0.06)
    widths, order = np.ptp(fitted.predict_interval(world.test), axis=1), np.argsort(world.test_price)
    assert widths[order[-50:]].mean() > 2 * widths[order[:50]].mean()
    with pytest.raises(InputError, match="between 0 and 1"):
        fitted.predict_interval(world.test, 90)


def test_the_spread_follows_an_input_that_the_value_does_not(world):
    values = world.X["a"] + np.random.default_rng(1).normal(0, np.where(world.X["d"] > 0, 1, 0.2))
    model = quick().fit(world.X, values)
    widths = np.ptp(model.predict_interval(world.test), axis=1)
    assert widths[world.test["d"] > 0.5].mean() > 2.5 * widths[world.test["d"] < -0.5].mean()
    assert model.audit_["flagged"].mean() < 0.02


@pytest.mark.parametrize(
    "scatter",
    [
        lambda random, mean: np.exp(mean + random.normal(size=600)),
        lambda random, mean: mean + 0.3 * random.standard_t(2.5, 600),
        lambda random, mean: random.poisson(np.exp(mean / 2 + 1)),
        lambda random, mean: np.exp(mean + random.normal(size=600) / 3) * (random.random(600) < 0.4),
        lambda random, mean: 1e9 + mean / 100 + random.normal(size=600) / 1000,
    ],
    ids=["skewed", "heavy tails", "counts", "mostly zero", "far from zero"],
)
def test_right_values_of_any_shape_are_not_flagged(world, scatter):
    values = scatter(np.random.default_rng(2), world.X["a"].to_numpy())
    model = quick().fit(world.X, values)
    assert model.audit_["flagged"].mean() <= 0.02 and model.score(world.X, values) > 0.1
    assert abs(model.predict(world.X).mean() - values.mean()) < 0.05 * values.std()


def test_a_source_in_other_units_is_named(world):
    sites = np.resize(["north", "south", "east", "west", "centre"], 600)
    model = quick().fit(world.X, world.price * np.where(sites == "west", 100, 1), sources=sites)
    worst = model.slices_.iloc[0]
    assert (worst["value"], worst["status"]) == ("west", "noisy") and "100 times" in worst["odd"]
    assert model.audit_["flagged"].tolist() == (sites == "west").tolist()
    assert model.score(world.test, world.test_price) > 0.96


def test_checks_mend_a_bias_that_the_model_has_learned(world, tmp_path):
    model = quick().fit(world.X, world.price * np.where(world.X["c"] > 0, 1.3, 1))
    before = model.score(world.test, world.test_price)
    model.learn({row: world.price[row] for row in model.queue(100, random=100)["row"]})
    assert 1 - model.score(world.test, world.test_price) < (1 - before) / 3
    assert model.verdict_ == "verified" and "mean absolute error of" in str(model.progress())
    model.save(tmp_path)
    for again in (steadfit.load(tmp_path), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(again.predict_interval(world.test), model.predict_interval(world.test))
    with pytest.raises(InputError, match="'cheap' is no number"):
        model.learn({0: "cheap"})


def test_each_annotator_has_a_bias_and_a_spread(world, tmp_path):
    random, truth = np.random.default_rng(3), 50 + 10 * world.X["a"].to_numpy()
    habits = {"exact": (0, 0.5), "high": (4, 1), "loose": (0, 4)}
    model = quick().fit(
        world.X, votes=pd.DataFrame({name: truth + random.normal(*each, 600) for name, each in habits.items()})
    )
    model.save(tmp_path)
    annotators = steadfit.load(tmp_path).annotators_.set_index("annotator")
    assert annotators["bias"]["high"] - annotators["bias"]["exact"] == pytest.approx(4, abs=0.5)
    assert annotators["spread"].idxmax() == "loose" and model.score(world.X, truth) > 0.99


def test_other_rows_are_audited_by_the_model(fitted, world):
    factors = np.resize([1] * 9 + [10], 300)
    assert fitted.audit(world.test, world.test_price * factors)["flagged"].tolist() == (factors > 1).tolist()


def test_the_users_estimator_learns_the_right_values_and_gets_intervals(world):
    model = quick(model=HistGradientBoostingRegressor(max_iter=40, learning_rate=0.2)).fit(world.X, world.slipped)
    assert np.array_equal(model.predict(world.test), model.estimator_.predict(world.test))
    assert model.score(world.test, world.test_price) > 0.85
    assert coverage(model, world.test, world.test_price) == pytest.approx(0.9, abs=0.06)
    with pytest.raises(InputError, match="a scikit-learn regressor, not LogisticRegression"):
        quick(model=LogisticRegression()).fit(world.X, world.slipped)


def test_pictures_without_an_encoder():
    brightness = np.random.default_rng(0).uniform(20, 200, 100)
    pixels = (brightness[:, None, None] + np.random.default_rng(1).uniform(0, 30, (100, 12, 12))).astype(np.uint8)
    assert quick().fit(pixels, brightness).score(pixels, brightness) > 0.95


def test_an_answer_goes_to_a_copy_but_not_to_another_measurement_of_the_same_inputs(world):
    rows = [*range(150), 0, 0]
    model = quick().fit(world.X.iloc[rows].reset_index(drop=True), world.price[rows] * np.r_[np.ones(151), 1.05])
    assert model.learn({0: 12.5}).checked_["row"].tolist() == [0, 150]


def test_ratings_that_the_inputs_hardly_explain_are_not_flagged(world):
    random = np.random.default_rng(4)
    ratings = (13 + world.X["a"] + 4 * random.normal(size=600)).round().clip(1, 25)
    ratings = np.where(random.random(600) < 0.6, (ratings - 1) // 6 * 6 + 1, ratings)
    assert quick().fit(world.X, ratings).audit_["flagged"].mean() < 0.02


def test_a_heap_of_ones_is_no_slip_of_ten_but_a_fraction_is(world):
    random = np.random.default_rng(4)
    ratings = (8 + world.X["a"].to_numpy() / 2 + 1.5 * random.normal(size=600)).round().clip(1, 10)
    ratings[random.random(600) < 0.08] = 1
    assert quick().fit(world.X, ratings).audit_["flagged"].mean() < 0.02
