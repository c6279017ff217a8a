import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import spearmanr

from steadfit import Classifier
from steadfit.data.annotations import Annotations, Checks
from steadfit.label_model.beliefs import Beliefs
from steadfit.sources.annotators import consensus, from_votes_alone, rules_among
from steadfit.sources.copying import independence

pytestmark = pytest.mark.filterwarnings("ignore::steadfit.errors.DataWarning")
ROWS = 1500


def world(classes=3, gap=1.0, shares=None, rows=ROWS):
    random = np.random.default_rng(0)
    truth = random.choice(classes, rows, p=shares)
    return random, gap * np.eye(classes)[truth] + random.normal(size=(rows, classes)), truth


def voter(random, truth, accuracy, cover=1.0):
    classes = truth.max() + 1
    votes = np.where(
        random.random(len(truth)) < accuracy, truth, (truth + random.integers(1, classes, len(truth))) % classes
    )
    return np.where(random.random(len(truth)) < cover, votes, -1)


def annotations(columns, **others):
    table = np.column_stack(columns)
    rows, who = np.nonzero(table >= 0)
    return Annotations(len(table), table.max() + 1, rows, who, table[rows, who], strengths=np.ones(len(rows)), **others)


def fitted(x, columns, **arguments):
    votes = pd.DataFrame(np.column_stack(columns)).where(lambda frame: frame >= 0)
    return Classifier(effort="quick").fit(x, votes=votes, **arguments)


@pytest.mark.parametrize("classes", [4, 40])
def test_two_experts_outweigh_three_guessers(classes):
    random, _, truth = world(classes)
    votes = annotations([voter(random, truth, accuracy) for accuracy in (0.95, 0.95, 0.3, 0.3, 0.3)])
    assert np.mean(from_votes_alone(votes) == truth) > max(0.94, np.mean(votes.given == truth))


def test_experts_among_guessers_are_no_copies():
    random, _, truth = world(2, rows=300)
    votes = annotations([voter(random, truth, accuracy) for accuracy in (0.98, 0.98, 0.98, *[0.5] * 8)])
    assert np.mean(from_votes_alone(votes) == truth) > 0.98 > 0.9 > np.mean(votes.given == truth)


def test_an_annotator_who_swaps_two_classes_is_understood():
    random, _, truth = world()
    swapped = np.array([1, 0, 2])[truth]
    votes = annotations([swapped, *(voter(random, truth, 0.75) for _ in range(3))])
    assert np.mean(from_votes_alone(votes) == truth) > 0.97 > 0.8 > np.mean(votes.given == truth)


def test_one_vote_a_row_is_weighed_by_bayes_rule():
    random, x, truth = world(gap=3.0)
    given, who = voter(random, truth, 0.7), random.integers(2, size=ROWS)
    prior, classes = softmax(3 * x, 1).astype(np.float32), np.tile(np.arange(3), (ROWS, 1))
    exact = prior * np.where(classes == given[:, None], 0.7, 0.15)
    exact /= exact.sum(1, keepdims=True)
    votes = annotations([np.where(who == each, given, -1) for each in range(2)])
    assert np.abs(consensus(Beliefs(classes, prior, exact, prior, 3), votes) - exact).mean() < 0.005


def test_copies_count_as_one_vote():
    random, _, truth = world()
    weak, others = voter(random, truth, 0.55), [voter(random, truth, 0.8) for _ in range(3)]
    votes = annotations([weak, weak, weak, weak, *others])
    weights = independence(votes, rules_among(votes))
    assert (
        weights[votes.annotators < 4] == pytest.approx(0.25, abs=0.01) and (weights[votes.annotators >= 4] == 1).all()
    )
    assert np.mean(from_votes_alone(votes) == truth) > 0.85 > 0.6 > np.mean(votes.given == truth)


def rule(random, truth, named, recall, false_alarms):
    return np.where(random.random(len(truth)) < np.where(truth == named, recall, false_alarms), named, -1)


def test_a_narrow_rule_beats_one_that_fires_on_everything():
    random, _, truth = world()
    broad, narrow = rule(random, truth, 0, 0.95, 0.8), [rule(random, truth, named, 0.6, 0.01) for named in (1, 2)]
    votes = annotations([broad, *narrow])
    is_conflict = (broad >= 0) & ((narrow[0] >= 0) ^ (narrow[1] >= 0))
    assert rules_among(votes).all() and np.mean((from_votes_alone(votes) == truth)[is_conflict]) > 0.95


def test_checks_show_which_of_two_annotators_is_right():
    random, _, truth = world(2, rows=300)
    checks = Checks(np.arange(100), truth[:100], np.zeros(100, bool))
    votes, even = annotations([voter(random, truth, 0.6), truth], checks=checks), np.full((300, 2), 0.5, np.float32)
    posterior = consensus(Beliefs(np.tile([0, 1], (300, 1)), even, even, even, 2), votes)
    assert posterior.argmax(1).tolist() == truth.tolist()


def test_inputs_and_votes_together_beat_either():
    random, x, truth = world(gap=2.0)
    accuracies = np.linspace(0.35, 0.95, 12)
    columns = [voter(random, truth, accuracy, cover=0.25) for accuracy in accuracies]
    model, votes = fitted(x, columns), annotations(columns)
    audit, is_right = model.audit_, model.audit_["suggested"] == truth
    assert is_right.mean() > 0.03 + max(np.mean(from_votes_alone(votes) == truth), np.mean(x.argmax(1) == truth))
    assert audit["p_suggested"].mean() == pytest.approx(is_right.mean(), abs=0.05)
    unvoted = audit[votes.given < 0]
    assert len(unvoted) > 20 and unvoted["given"].isna().all() and not unvoted["flagged"].any()
    assert model.noise_range_[0] < np.mean((audit["given"] != truth)[votes.given >= 0]) < model.noise_range_[1]

    table = model.annotators_.sort_values("annotator", key=lambda names: names.astype(int))
    true = np.array([np.mean((column == truth)[column >= 0]) for column in columns])
    assert table["votes"].tolist() == [(column >= 0).sum() for column in columns]
    assert spearmanr(table["accuracy"], true).statistic > 0.95
    assert np.mean((table["accuracy_low"] <= true) & (true <= table["accuracy_high"])) > 0.9


def test_votes_judge_each_other_where_the_inputs_say_nothing():
    random, x, truth = world(gap=0)
    model = fitted(x, [voter(random, truth, accuracy) for accuracy in (0.95, 0.9, 0.4, 0.4, 0.4)])
    assert np.mean(model.audit_["suggested"] == truth) > 0.92 > 0.88 > np.mean(model.audit_["given"] == truth)
    assert model.audit_["flagged"].sum() > 50


@pytest.mark.parametrize("kind", ["unanimous", "one vote each", "exact rules", "probabilities"])
def test_right_votes_on_classes_that_overlap_are_left_alone(kind):
    random, x, truth = world(2, shares=[0.85, 0.15])
    who = random.integers(30, size=ROWS)
    columns = {
        "unanimous": [truth] * 3,
        "one vote each": [np.where(who == each, truth, -1) for each in range(30)],
        "exact rules": [rule(random, truth, named, recall, 0) for named in (0, 1) for recall in (0.9, 0.3)],
        "probabilities": list((0.1 + 0.8 * np.eye(2)[truth]).T),
    }[kind]
    model = fitted(x, columns)
    assert model.audit_["flagged"].mean() <= 0.005
    assert model.predict_proba(x)[:, 1].mean() == pytest.approx(0.15, abs=0.03)


def test_unsure_probabilities_yield_to_the_inputs_and_sure_ones_do_not():
    random, x, truth = world(2, gap=2.0)
    said = 1 / (1 + np.exp(-2 * (2 * truth - 1 + random.normal(size=ROWS))))
    model = Classifier(effort="quick").fit(x, np.column_stack([1 - said, said]))
    audit, is_sure = model.audit_, abs(said - 0.5) > 0.45
    assert np.mean(audit["suggested"] == truth) > 0.93 > 0.86 > np.mean(audit["given"] == truth)
    assert audit["flagged"][is_sure].mean() < 0.03 < 0.15 < audit["flagged"][~is_sure].mean()


def test_probabilities_stand_where_the_inputs_say_nothing():
    _, x, truth = world(gap=0, shares=[0.7, 0.2, 0.1], rows=200)
    audit = Classifier(effort="quick").fit(x, 0.1 + 0.7 * np.eye(3)[truth]).audit_
    assert audit["suggested"].tolist() == truth.tolist() and np.allclose(audit["p_suggested"], 0.8)
