"""The audit must not contradict itself: what says nothing about the labels may not change what it finds."""

import numpy as np
import pandas as pd
import pytest
from commands import steadfit
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score
from sklearn.model_selection import cross_val_predict

from steadfit import Classifier, audit_labels, noise
from steadfit.errors import DataWarning

pytestmark = pytest.mark.filterwarnings("ignore::steadfit.errors.DataWarning")
SEEDS = pytest.mark.parametrize("seed", range(3))


def fitted(x, y, *arguments, sample_weight=None, **options):
    return Classifier(*arguments, **{"effort": "quick"} | options).fit(x, y, sample_weight=sample_weight)


def flags(x, y, *arguments, **options):
    return fitted(x, y, *arguments, **options).audit_["flagged"].to_numpy()


def grades(seed, rows=600, blur=0.0, width=6):
    x = (random := np.random.default_rng(seed)).normal(size=(rows, width))
    merit = x[:, :6].sum(1) + blur * random.normal(size=rows)
    return x, np.digitize(merit, np.quantile(merit, [0.2, 0.4, 0.6, 0.8]))


def blobs(seed, rows, classes=3, gap=5.0):
    truth = np.arange(rows) % classes
    return np.random.default_rng(seed).normal(gap * np.eye(classes, 8)[truth]), truth


@pytest.mark.parametrize(("width", "zeros"), [(6, 1), (6, 200), (99, 1)])
def test_constant_columns_change_no_flag(width, zeros):
    x, truth = grades(width, blur=0.7, width=width)
    x[:, 6:] = x[:, 6:] / 2 + np.tile(x[:, :6], 16)[:, : width - 6]
    labels, padded = noise.symmetric(truth, 0.15), np.c_[x, np.zeros((len(x), zeros))]
    usual = flags(x, labels)
    assert usual.any() and np.mean(usual != flags(padded, labels)) <= 0.005


def test_the_order_of_rows_and_the_names_of_classes_matter_no_more_than_the_seed():
    changes = {"seed": 0, "order": 0, "names": 0}
    for seed in range(4):
        x, truth = blobs(seed, 600, gap=2.5)
        labels, order = noise.symmetric(truth, 0.2, seed=seed), np.random.default_rng(seed).permutation(600)
        usual = flags(x, labels)
        changes["seed"] += (usual != flags(x, labels, random_state=1)).sum()
        changes["order"] += (usual[order] != flags(x[order], labels[order])).sum()
        changes["names"] += (usual != flags(x, np.array(["z", "a", "m"])[labels])).sum()
    assert max(changes["order"], changes["names"]) < 1.5 * changes["seed"] < 0.05 * 4 * 600


@SEEDS
def test_a_weight_that_hardly_differs_from_one_changes_nothing(seed):
    x, truth = blobs(seed, 400, gap=2.5)
    labels, weights = noise.symmetric(truth, 0.1 * seed), np.r_[1.000001, np.ones(399)]
    usual, weighted = (fitted(x, labels, sample_weight=each).predict_proba(x) for each in (None, weights))
    assert weighted == pytest.approx(usual, abs=0.005)


@pytest.mark.parametrize(
    ("method", "shape"),
    [("auto", (8,)), ("ce", (8,)), ("gce", (8,)), ("gss-sb", (8,)), ("auto", (4, 4)), ("cdr", (4, 4))],
)
def test_random_labels_get_no_flag_under_any_method(method, shape):
    random = np.random.default_rng(len(method))
    assert not flags(random.random((200, *shape)), random.integers(3, size=200), method, "mlp").any()


@SEEDS
@pytest.mark.parametrize(("blur", "method"), [(0.0, "auto"), (1.5, "auto"), (1.5, "gce")])
def test_grades_are_not_taken_for_confusions(seed, blur, method):
    assert flags(*grades(seed, blur=blur), method).mean() <= 0.02


@SEEDS
def test_neighbouring_codes_are_told_apart(seed):
    random = np.random.default_rng(seed)
    codes = np.add.outer(random.integers(10**7, 10**8, 2 + seed), np.arange(3)).ravel()
    which = random.integers(len(codes), size=300)
    model = fitted(x := pd.DataFrame({"x": random.normal(size=300), "sku": codes[which]}), which % 2)
    assert not model.audit_["flagged"].any() and model.score(x, which % 2) == 1


@pytest.mark.parametrize(("method", "shape"), [("ce", (64,)), ("gce", (64,)), ("ce", (8, 8)), ("gce", (8, 8))])
def test_a_third_of_wrong_labels_is_found_among_180_digits(method, shape):
    x, truth = load_digits(return_X_y=True)
    rows = np.random.default_rng(len(method) + len(shape)).permutation(len(x))[:180]
    labels = noise.symmetric(truth[rows], 0.32)
    found = flags(x[rows].reshape(-1, *shape), labels, method, "mlp", effort="standard")
    assert f1_score(labels != truth[rows], found) > 0.75


@pytest.mark.parametrize(("copies", "jitter"), [(5, 0.002), (20, 0.002), (20, 0.02), (40, 0.0), (40, 0.005)])
def test_copies_do_not_vouch_for_each_other(copies, jitter):
    x, truth = blobs(copies, 60, gap=8.0)
    labels = np.where(np.arange(60) % 10 == 0, (truth + 1) % 3, truth)
    found = flags(np.random.default_rng(0).normal(np.repeat(x, copies, 0), jitter), np.repeat(labels, copies))
    assert np.mean(found != np.repeat(flags(x, labels), copies)) <= 1 / 60  # as without them, but for one row
    assert f1_score(np.repeat(labels != truth, copies), found) > 0.75


@SEEDS
def test_a_wrong_row_is_found_however_often_it_is_repeated(seed):
    x, truth = blobs(seed, 300)
    labels = noise.symmetric(truth, 0.1, seed=seed)
    rows = np.r_[np.arange(300), np.full(15 * (1 + seed), np.argmax(labels != truth))]
    assert flags(x[rows], labels[rows])[300:].all()


def patients(seed, count=60, visits=8):
    x, truth = blobs(seed, count * visits, 2, gap=3.0)
    order, wrong = np.argsort(truth, kind="stable"), np.arange(count) % 7 == 0
    table = pd.DataFrame(x[order, :2], columns=["a", "b"]).assign(patient_id=1000 + np.arange(count * visits) // visits)
    return table.assign(label=truth[order] ^ np.repeat(wrong, visits)), np.repeat(wrong, visits)


@SEEDS
def test_labels_that_are_wrong_by_patient_are_found(seed):
    table, is_wrong = patients(seed)
    assert f1_score(is_wrong, flags(table.drop(columns="label"), table["label"])) > 0.8


def test_the_plan_says_that_patients_share_a_fold_but_a_few_stores_stay_a_category(tmp_path):
    table = patients(0)[0]
    table.assign(store_id=table["label"] * 3 + table.index % 3).to_csv(data := tmp_path / "data.csv", index=False)
    plan = steadfit("fit", data, "--out", tmp_path / "run", "--dry-run")
    assert "patient_id: 60 groups, each kept in one fold" in plan.out and "store_id: 6 categories" in plan.out
    assert "groups" not in steadfit("fit", data, "--out", tmp_path / "run", "--dry-run", "--keep", "patient_id").out


@pytest.mark.parametrize("rate", [1e-7, 0.05], ids=["untrained", "trained"])
def test_the_held_out_agreement_is_that_of_the_shipped_network_and_not_of_its_judges(rate):
    (x, truth), (x_test, y_test) = blobs(0, 1200), blobs(1, 1200)
    model = fitted(x, noise.symmetric(truth, 0.2), "ce", "mlp", settings={"lr": rate})
    assert model._fitted.audit.agreement == pytest.approx(model.score(x_test, noise.symmetric(y_test, 0.2)), abs=0.12)
    assert (model.score(x_test, y_test) > 0.9) == (rate > 0.01)


@SEEDS
def test_probabilities_for_a_models_own_training_rows_are_recognised(seed, recwarn):
    x, truth = blobs(seed, 300)
    labels, forest = noise.symmetric(truth, 0.2, seed=seed), RandomForestClassifier(40, random_state=0)
    honest = audit_labels(labels, cross_val_predict(forest, x, labels, method="predict_proba"))
    assert f1_score(labels != truth, honest["flagged"]) > 0.8 and not recwarn
    with pytest.warns(DataWarning, match="look in-sample"):
        assert audit_labels(labels, forest.fit(x, labels).predict_proba(x)).attrs["noise_range"] == (0, 1)


@pytest.mark.parametrize("size", [5, 30])
def test_groups_that_are_unrelated_to_a_rare_class_do_not_inflate_it(size):
    x = (random := np.random.default_rng(size)).normal(size=(1500, 4))
    y = (2 * x[:, 0] + random.logistic(size=1500) > 3.7).astype(int)
    model = Classifier(effort="quick").fit(x, y, groups=np.arange(1500) // size)
    assert model.predict_proba(x)[:, 1].mean() == pytest.approx(y.mean(), abs=0.025)


def test_scattered_mistakes_in_groups_of_one_class_are_found():
    x, truth = blobs(0, 1200, gap=3.5)
    labels = noise.symmetric(truth, 0.1)
    model = Classifier(effort="quick").fit(x, labels, groups=np.arange(1200) // 60 * 3 + truth)
    assert f1_score(labels != truth, model.audit_["flagged"]) > 0.85 and model.score(x, truth) > 0.95


def test_a_merchants_id_stays_a_feature():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"merchant_id": random.integers(40, size=600), "amount": random.normal(size=600)})
    assert fitted(table, table["merchant_id"] % 3).score(table, table["merchant_id"] % 3) == 1


def test_three_odd_answers_do_not_overturn_every_label():
    x, truth = blobs(0, 300)
    model = Classifier(effort="quick").fit(x, truth, checked={0: 1, 1: 2, 2: 0})
    assert not model.audit_["flagged"].any() and model.score(x, truth) > 0.98
