"""What every kind of target must do. An entry of TARGETS needs a world here."""

import numpy as np
import pandas as pd
import pytest
import torch

from steadfit import noise
from steadfit.audit.finding import Evidence
from steadfit.data.examples import Examples, Schema
from steadfit.data.scores import Scores
from steadfit.data.tag_sets import texts_of
from steadfit.targets import TARGETS, Assumptions

ROWS = 1500


def scores_of(logits):
    """From N×K×M."""
    logits = torch.tensor(logits).float()
    return Scores(torch.arange(logits.shape[1]).expand(logits.shape[:2]), logits, logits.shape[1])


def classes(rate):
    """Returns labels as a user writes them, the true ones, and scores that never saw them."""
    truth, names = np.arange(ROWS) % 3, np.array(["a", "b", "c"], object)
    logits = np.random.default_rng(0).normal(4 * np.eye(3)[truth])
    return names[noise.symmetric(truth, rate, seed=1)], names[truth], scores_of(logits[:, :, None])


def tags(rate):
    random, names = np.random.default_rng(0), np.array(["a", "b", "c"], object)
    truth = random.random((ROWS, 3)) < 0.33
    given, shares = truth & (random.random(truth.shape) >= rate), random.normal(truth * (1 - rate), 0.13)
    return texts_of(given, names), texts_of(truth, names), scores_of(shares[:, :, None])


def numbers(rate):
    random = np.random.default_rng(0)
    truth = random.uniform(50, 150, ROWS)
    given = truth * np.where(random.random(ROWS) < rate, random.choice([0.1, 10], ROWS), 1)
    centres = (random.normal(truth, 2) - 100) / 35
    return given, truth, scores_of(np.column_stack([centres, np.ones(ROWS)])[:, None])


WORLDS = {"class": classes, "tags": tags, "number": numbers}


@pytest.fixture(params=TARGETS)
def made(request):
    def make(rate, **assumed):
        """Every tenth label is missing. Returns the target, which labels are wrong, the scores, and the findings."""
        labels, truth, scores = WORLDS[request.param](rate)
        labels[::10], kind, rows = None, TARGETS[request.param], np.arange(ROWS)
        examples = Examples((), labels, rows, rows.astype(str), Schema({}, target=request.param))
        names, annotations = kind.parse(examples, True)
        target = kind(annotations, Assumptions(**assumed), classes=names)

        def issues(inference):
            return pd.DataFrame(target.issues(Evidence(examples, target, inference)))

        return target, (labels != truth) & pd.notna(labels), scores, issues

    return make


def test_a_row_without_a_label_teaches_nothing(made):
    target, _, scores, _ = made(0.2)
    for weights in (target.given().weights, target.infer(scores).weights):
        assert (weights > 0).tolist() == [row % 10 > 0 for row in range(ROWS)]


def test_wrong_labels_are_flagged_and_the_range_holds_their_share(made):
    target, is_wrong, scores, issues = made(0.2)
    inference = target.infer(scores)
    assert (issues(inference)["flagged"] != is_wrong).sum() < is_wrong.sum() / 10
    assert inference.noise_range[0] < is_wrong.sum() / (0.9 * ROWS) < inference.noise_range[1]


def test_right_labels_stay(made):
    target, _, scores, issues = made(0)
    assert not issues(target.infer(scores))["flagged"].any()


def test_labels_that_are_said_to_be_right_stay(made):
    target, _, scores, issues = made(0.2, is_clean=True)
    assert issues(target.infer(scores))["p_wrong"].max() < 1e-3


def test_a_given_rate_holds(made):
    target, _, scores, issues = made(0.2)
    table = issues(target.at_given_rate(target.infer(scores), 0.3))
    assert table["p_wrong"][table["given"].notna()].mean() == pytest.approx(0.3, abs=1e-3)


def test_scores_that_say_nothing_flag_nothing(made):
    target, _, scores, issues = made(0.2)
    inference = target.infer(scores[torch.randperm(ROWS, generator=torch.Generator().manual_seed(0))])
    assert not inference.better_than_chance and inference.noise_range == (0, 1)
    assert not issues(inference)["flagged"].any()


@pytest.mark.parametrize("made", ["class"], indirect=True)
def test_the_link_gives_its_out_of_fold_predictions_for_any_scores(made):
    target, _, scores, _ = made(0.2)
    link, predicted = target.link(scores, target.infer(scores))
    assert link(scores.logits).exp().numpy() == pytest.approx(predicted, abs=1e-4)
    assert predicted[range(ROWS), np.arange(ROWS) % 3].mean() > 0.95
