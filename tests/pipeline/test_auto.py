"""What the defaults must do on data whose right answer is known."""

from functools import cache

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import f1_score

from steadfit import Classifier, noise

X, TRUTH = load_digits(return_X_y=True)
X, X_TEST, TRUTH, Y_TEST = X[::2], X[1::2], TRUTH[::2], TRUTH[1::2]
FEATURES, PIXELS = (64,), (8, 8)


def blobs(counts, separation):
    truth = np.repeat(np.arange(len(counts)), counts)
    return np.random.default_rng(0).normal(separation * np.eye(len(counts), 5)[truth]), truth


@cache
def fitted(shape, corrupt, rate):
    return Classifier(random_state=0).fit(X.reshape(-1, *shape), corrupt(TRUTH, rate))


@pytest.mark.parametrize(
    ("shape", "corrupt", "rate"),
    [(FEATURES, noise.symmetric, 0.4), (PIXELS, noise.pairflip, 0.3)],
    ids=["features", "pixels"],
)
def test_learns_the_true_classes_and_finds_the_wrong_labels(shape, corrupt, rate):
    labels, model = corrupt(TRUTH, rate), fitted(shape, corrupt, rate)
    assert model.score(X_TEST.reshape(-1, *shape), Y_TEST) > 0.9
    assert f1_score(labels != TRUTH, model.audit_["flagged"]) > 0.85
    # A network memorises some of so few images, which hides their wrong labels.
    assert -(0.05 if len(shape) == 1 else 0.09) < model.noise_rate_ - np.mean(labels != TRUTH) < 0.05


@pytest.mark.parametrize("shape", [FEATURES, PIXELS], ids=["features", "pixels"])
def test_clean_labels_are_left_alone(shape):
    model = Classifier().fit(X.reshape(-1, *shape), TRUTH)
    assert model.audit_["flagged"].mean() < 0.015 and model.noise_rate_ < 0.02


def test_the_transition_matrix_shows_which_way_labels_went():
    x, truth = load_digits(return_X_y=True)
    labels = noise.asymmetric(truth, 0.3, {3: 8})
    transition = Classifier(effort="quick").fit(x, labels).transition_
    assert transition[3, 8] == pytest.approx(np.mean(labels[truth == 3] == 8), abs=0.07)
    assert transition[8, 3] < 0.05


def test_a_rare_class_is_not_taken_for_noise():
    x, truth = blobs([2000, 2000, 20], separation=4)
    model = Classifier().fit(x, truth)
    assert model.audit_["flagged"][truth == 2].sum() <= 2
    assert np.mean(model.predict(x[truth == 2]) == 2) >= 0.8


@pytest.mark.filterwarnings("ignore:Only one or two rows")
def test_more_classes_than_the_scores_keep():
    random, shares = np.random.default_rng(1), np.linspace(1, 0.1, 400)  # seed 0 would also pick the wrong labels
    truth = random.choice(400, 6000, p=shares / shares.sum())
    x = random.normal(random.normal(size=(400, 24))[truth])
    (x, x_test), (truth, y_test) = np.split(x, [5000]), np.split(truth, [5000])
    labels = noise.symmetric(truth, 0.2)
    model = Classifier(effort="quick").fit(x, labels)
    assert f1_score(labels != truth, model.audit_["flagged"]) > 0.75
    assert model.noise_rate_ == pytest.approx(0.2, abs=0.06)
    with_checks = Classifier(effort="quick").fit(x, labels, checked=dict(enumerate(truth[:250])))
    assert min(model.score(x_test, y_test), with_checks.score(x_test, y_test)) > 0.55


def test_labels_that_the_inputs_cannot_explain_are_not_flagged():
    model = Classifier().fit(*blobs([150, 150], separation=0))
    assert not model.audit_["flagged"].any() and np.isnan(model.noise_rate_)


def test_another_seed_flags_nearly_the_same_rows():
    one = fitted(FEATURES, noise.symmetric, 0.4).audit_["flagged"]
    other = Classifier(random_state=1).fit(X, noise.symmetric(TRUTH, 0.4)).audit_["flagged"]
    assert (one & other).sum() / (one | other).sum() > 0.9


def test_checks_reveal_a_systematic_mistake():
    """Labellers called a whole cluster by the wrong name, which given labels alone cannot show."""
    x, cluster = blobs([400, 200, 150], separation=5)
    truth, labels = np.array([0, 1, 1])[cluster], np.array([0, 1, 0])[cluster]
    rows = np.random.default_rng(0).permutation(750)[:75]
    is_open = ~np.isin(np.arange(750), rows)
    before = Classifier().fit(x, labels)
    after = Classifier().fit(x, labels, checked=dict(zip(rows, truth[rows], strict=True)))
    assert before.score(x, truth) < 0.82 and after.score(x, truth) > 0.95
    assert f1_score((labels != truth)[is_open], after.audit_["flagged"][is_open]) > 0.85
