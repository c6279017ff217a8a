import copy

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

import steadfit
from steadfit import MultiLabelClassifier
from steadfit.errors import InputError

TAGS = ["billing", "login", "refund", "urgent"]
# Repeated rows and weighted ones fall into other folds, as under any cross-validation.
NOT_AS_REPEATS = {f"check_sample_weight_equivalence_on_{kind}_data": "folds" for kind in ("dense", "sparse")}


def quick(*arguments, **parameters):
    return MultiLabelClassifier(*arguments, effort="quick", **parameters)


@pytest.fixture(scope="module")
def fitted(world):
    return quick().fit(world.X, world.lists(world.kept))


@pytest.mark.filterwarnings("ignore::steadfit.errors.DataWarning")
@parametrize_with_checks([quick()], expected_failed_checks=lambda _: NOT_AS_REPEATS)
def test_scikit_learns_contract(estimator, check):
    check(estimator)


def test_missed_tags_are_found_and_not_learned(fitted, world):
    wrong, missed = fitted.p_wrong_by_tag_, world.marks & ~world.kept
    assert wrong.columns.tolist() == TAGS and ((wrong > 0.5) != missed).sum().sum() < 0.3 * missed.sum()
    assert fitted.audit_["suggested"].tolist() == world.lists(world.kept ^ (wrong.to_numpy() > 0.5))
    assert (
        fitted.transition_[:, 1, 0] == pytest.approx([0.3] * 4, abs=0.07) and fitted.transition_[:, 0, 1].max() < 0.02
    )
    assert fitted.score(world.test, world.lists(world.test_marks)) > 0.92
    assert fitted.predict(world.test) == world.lists(fitted.predict_proba(world.test) >= fitted.threshold_)
    assert "is probably missing" in fitted.suspects()["reason"].iloc[0]


def test_a_tag_is_found_by_its_partner_where_the_inputs_say_little(world):
    random = np.random.default_rng(1)
    marks = np.column_stack([world.marks[:, :2], np.tile(random.random((600, 1)) < 0.3, 2)])
    kept = marks & (random.random(marks.shape) > 0.3)
    model = quick().fit(world.X, kept)
    is_alone = kept[:, 2] & ~kept[:, 3]
    assert model.p_wrong_by_tag_[3][is_alone].min() > 0.5
    assert all("judging by the row's other tags" in reason for reason in model.audit_["reason"][is_alone])


def test_right_tags_are_not_flagged(world):
    assert quick().fit(world.X, world.marks).audit_["flagged"].mean() < 0.02


def test_many_tags_keep_a_few_candidates_for_each_row():
    random = np.random.default_rng(0)
    marks = np.zeros((2000, 80), bool)
    np.put_along_axis(marks, random.integers(80, size=(2000, 2)), True, 1)
    x, kept = marks + 0.1 * random.normal(size=marks.shape), marks & (random.random(marks.shape) > 0.3)
    model = quick().fit(x, sparse.csr_matrix(kept))
    assert model._fitted.beliefs.classes.shape == (2000, 32) and sparse.issparse(model.predict(x))
    assert model.transition_[:, 1, 0].mean() == pytest.approx(0.3, abs=0.04) and model.score(x, marks) > 0.97


def test_it_predicts_in_the_form_that_it_was_given(world):
    x, marks = world.X[:150], world.marks[:150]
    frame = quick().fit(x, pd.DataFrame(marks[:, ::-1], columns=TAGS[::-1])).predict(world.test)
    assert frame.columns.tolist() == TAGS[::-1] and frame.index.equals(world.test.index)
    cells = pd.Series([";".join(tags) for tags in world.lists(marks)])
    with pytest.raises(InputError, match="empty="):
        quick().fit(x, cells)
    joined = quick(empty="no-tags").fit(x, cells).predict(world.test)
    assert np.mean(joined == [";".join(tags) for tags in world.lists(frame[TAGS].to_numpy(bool))]) > 0.9


def test_a_row_without_a_label_gets_a_suggestion(world):
    labels = [*world.lists(world.marks)[:500], *[None] * 100]
    audit = quick().fit(world.X, labels).audit_[500:]
    assert audit["given"].isna().all() and not audit["flagged"].any()
    assert np.mean([a == b for a, b in zip(audit["suggested"], world.lists(world.marks)[500:], strict=True)]) > 0.75


def test_checks_mend_a_mistake_that_the_model_has_learned(world, tmp_path):
    given, truth = world.marks.copy(), world.lists(world.marks)
    given[world.X["a"] > 0, 3] = False
    model = quick().fit(world.X, world.lists(given))
    before = model.score(world.test, world.test_marks)
    for _ in range(2):
        model.learn({row: truth[row] for row in model.queue(60, random=40)["row"]})
    is_left = (given != world.marks).any(1) & ~model.audit_["row"].isin(model.checked_["row"])
    assert model.verdict_ == "verified" and model.audit_["flagged"][is_left].mean() > 0.5
    assert model.score(world.test, world.test_marks) > before + 0.015 and "micro F1 of" in str(model.progress())
    model.save(tmp_path)
    assert steadfit.load(tmp_path).predict(world.test) == model.predict(world.test)


def test_answers_are_spelled_as_the_tags_are(fitted):
    model = copy.deepcopy(fitted).learn({0: "Urgent, billing", 1: [], 2: {"login"}, 3: "(drop)"})
    assert model.checked_["label"].tolist() == ["billing|urgent", "[]", "login", "(drop)"]
    assert model.corrected()[:4].tolist() == [["billing", "urgent"], [], ["login"], None]
    with pytest.raises(InputError, match="Is 'loggin' meant to be 'login'"):
        model.learn({4: ["loggin"]})
    assert model.learn({4: ["spam", "login"]}, new_classes=["spam"]).corrected()[4] == ["login", "spam"]


def test_each_annotator_has_rates_of_their_own(world):
    random, rates = np.random.default_rng(2), {"keen": 0.05, "usual": 0.2, "lazy": 0.6}
    votes = pd.DataFrame(
        {name: world.lists(world.marks & (random.random((600, 4)) > rate)) for name, rate in rates.items()}
    )
    model = quick().fit(world.X, votes=votes)
    assert model.annotators_.set_index("annotator")["missed"].to_dict() == pytest.approx(rates, abs=0.06)
    right = [
        np.mean([a == b for a, b in zip(model.audit_[name], world.lists(world.marks), strict=True)])
        for name in ("given", "suggested")
    ]
    assert right[1] > 0.95 > right[0] + 0.05


def test_a_source_that_misses_tags_is_named(world):
    sites = np.resize(["north", "south", "east", "west"], 600)
    kept = world.marks & ((sites != "west")[:, None] | (np.random.default_rng(3).random((600, 4)) > 0.6))
    model = quick().fit(world.X, kept, sources=sites)
    assert model.verdict_ == "contradicted" and model.slices_["status"].tolist() == ["noisy"] + ["untried"] * 3
    assert model.slices_["value"][0] == "west" and model.audit_["flagged"][sites != "west"].mean() < 0.03


def test_the_users_estimator_learns_the_corrected_tags(world):
    model = quick(model=LogisticRegression()).fit(world.X, world.kept)
    assert len(model.estimator_.estimators_) == 4 and model.score(world.test, world.test_marks) > 0.9
    assert model.predict_proba(world.test).shape == (300, 4)


@pytest.mark.parametrize("asked", [{"method": "gce"}, {"model": "mlp"}, {"settings": {"finetune": True}}])
def test_what_needs_one_class_a_row_says_so(world, asked):
    with pytest.raises(InputError, match="needs one class a row, and these labels are tags"):
        quick(**asked).fit(world.X, world.kept)
