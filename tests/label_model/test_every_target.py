"""What every kind of target must do. An entry of TARGETS needs a world here."""

import numpy as np
import pytest
import torch

from steadfit import noise
from steadfit.data.examples import Examples, Schema
from steadfit.data.scores import Scores
from steadfit.targets import TARGETS, Assumptions

ROWS = 1500


def classes(rate):
    """Returns labels as a user writes them, with every tenth missing, the truth, and scores that never saw them."""
    truth = np.arange(ROWS) % 3
    labels = np.array(["a", "b", "c"], object)[noise.symmetric(truth, rate, seed=1)]
    labels[::10] = None
    logits = np.random.default_rng(0).normal(4 * np.eye(3)[truth])
    return labels, truth, Scores.top(torch.tensor(logits).float(), torch.zeros(ROWS, 1, dtype=torch.long))


WORLDS = {"class": classes}


@pytest.fixture(params=TARGETS)
def made(request):
    def make(rate, **assumed):
        labels, truth, scores = WORLDS[request.param](rate)
        kind, rows = TARGETS[request.param], np.arange(ROWS)
        annotations = kind.parse(Examples((), labels, rows, rows.astype(str), Schema({})), True)[1]
        return kind(annotations, Assumptions(**assumed)), truth, scores

    return make


def errors(targets, truth):
    return np.mean((targets.likeliest != truth)[targets.weights > 0])


def test_a_row_without_a_label_teaches_nothing(made):
    target, _, scores = made(0.2)
    for targets in (target.given(), target.infer(scores).posterior):
        assert (targets.weights > 0).tolist() == [row % 10 > 0 for row in range(ROWS)]


def test_the_posterior_mends_wrong_labels_and_the_range_holds_their_share(made):
    target, truth, scores = made(0.2)
    inference, wrong = target.infer(scores), errors(target.given(), truth)
    assert errors(inference.posterior, truth) < wrong / 10
    assert inference.noise_range[0] < wrong < inference.noise_range[1]


def test_right_labels_stay(made):
    target, truth, scores = made(0)
    assert errors(target.infer(scores).posterior, truth) == 0


def test_labels_that_are_said_to_be_right_stay(made):
    target, _, scores = made(0.2, is_clean=True)
    assert np.array_equal(target.infer(scores).posterior.likeliest, target.given().likeliest)


def test_scores_that_say_nothing_change_nothing(made):
    target, _, scores = made(0.2)
    inference = target.infer(scores[torch.randperm(ROWS, generator=torch.Generator().manual_seed(0))])
    assert not inference.better_than_chance and inference.noise_range == (0, 1)
    assert np.array_equal(inference.posterior.likeliest, target.given().likeliest)


def test_the_link_gives_its_out_of_fold_predictions_for_any_scores(made):
    target, truth, scores = made(0.2)
    link, predicted = target.link(scores, target.infer(scores))
    assert link(scores.in_class_order().logits).exp().numpy() == pytest.approx(predicted, abs=1e-4)
    assert predicted[range(ROWS), truth].mean() > 0.95
