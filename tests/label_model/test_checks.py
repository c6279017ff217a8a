import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from steadfit.data.annotations import Checks
from steadfit.data.batches import Inputs
from steadfit.features.embedding import Embedding
from steadfit.label_model.acquisition import most_instructive
from steadfit.label_model.beliefs import Beliefs, normalised
from steadfit.label_model.optimise import softmax_regression
from steadfit.sources.checks import CheckedRows


def calibrated(seed, rows=600):
    """Two classes that overlap, with a fifth of the labels flipped, and the exact beliefs."""
    random = np.random.default_rng(seed)
    truth = random.integers(2, size=rows)
    x = random.normal(size=(rows, 4)).astype(np.float32)
    x[:, 0] += 2 * truth - 1
    given = np.where(random.random(rows) < 0.2, 1 - truth, truth)
    prior, classes = normalised(np.exp(x[:, :1] * [-1, 1])), np.tile([0, 1], (rows, 1))
    posterior = normalised(prior * np.where(classes == given[:, None], 0.8, 0.2))
    return Beliefs(classes, prior, posterior, prior, 2), given, truth, Embedding(Inputs(x)).directions


def test_softmax_regression_on_two_classes_is_logistic_regression():
    x = (random := np.random.default_rng(0)).normal(size=(80, 3))
    y = (x[:, 0] + random.normal(size=80) > 0).astype(int)
    weights = softmax_regression(np.stack([0 * x, x], 1), np.eye(2)[y], np.zeros(3), np.full(3, 2.0))[0]
    assert weights == pytest.approx(LogisticRegression(C=4, fit_intercept=False).fit(x, y).coef_[0], abs=0.02)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_a_function_of_the_components_is_a_network_on_the_features(form):
    x = (random := np.random.default_rng(0)).normal(size=(200, 6)).astype(np.float32)
    embedding = Embedding(Inputs(form(x)))
    weights, bias = random.normal(size=(len(embedding.spectrum), 3)), np.arange(3.0)
    logits = embedding.network(weights, bias)[0](torch.tensor(x)).detach().numpy()
    assert logits == pytest.approx(embedding.components @ weights + bias, abs=0.01)


def test_luck_among_doubtful_rows_does_not_overturn_beliefs_that_are_right():
    for seed in range(12):
        beliefs, given, truth, directions = calibrated(seed)
        at = np.argsort(beliefs.posterior.max(1))[:20]
        checked = CheckedRows(given, Checks(at, truth[at], np.zeros(20, bool)), directions).posterior(beliefs)
        assert not checked.is_surprising and np.delete(abs(checked.posterior - beliefs.posterior), at, 0).mean() < 0.02


def test_a_batch_does_not_ask_about_one_kind_of_row_twice():
    kinds, even = np.arange(300) % 5, np.full((300, 2), 0.5, np.float32)
    beliefs, directions = Beliefs(np.tile([0, 1], (300, 1)), even, even, even, 2), np.eye(5, dtype=np.float32)[kinds]
    kernel = CheckedRows(0 * kinds, Checks(), directions).posterior(beliefs).kernel
    order = most_instructive(kernel, even, np.array([0]), np.arange(300) > 0, 4)
    assert sorted(kinds[order[:4]]) == [1, 2, 3, 4] and sorted(order) == list(range(1, 300))


def test_answers_are_not_carried_over_to_a_class_that_they_have_not_met():
    """A rule calls half of class 1 class 0. Class 3 came later, and lies among the same inputs."""
    kinds = np.arange(500) % 5
    truth, given = np.array([0, 1, 1, 2, 3])[kinds], np.array([0, 0, 1, 2, 3])[kinds]
    sure = normalised(np.eye(4)[given] + 0.003)
    beliefs = Beliefs(np.tile(np.arange(4), (500, 1)), sure, sure, sure, 4)
    directions = np.eye(4, dtype=np.float32)[np.array([0, 1, 2, 3, 3])[kinds]]
    at = np.flatnonzero(kinds < 4)[:60]
    checked = CheckedRows(given, Checks(at, truth[at], np.zeros(60, bool)), directions).posterior(beliefs)
    assert checked.systematic > 0.9 and checked.posterior[np.arange(500), truth].min() > 0.7
