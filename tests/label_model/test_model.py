import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score

from steadfit.data.annotations import Annotations
from steadfit.data.scores import Scores
from steadfit.label_model.class_shares import chance_of_equal_classes
from steadfit.label_model.inference import transition_of
from steadfit.targets import Assumptions
from steadfit.targets.classes import Classes

TRANSITION = np.array([[0.7, 0.3, 0.0], [0.0, 0.9, 0.1], [0.1, 0.1, 0.8]])


def labelled(logits, labels):
    return Scores.top(logits, labels[:, None]), labels


def inferred(rows, first=None, **assumed):
    scores, labels = rows
    return Classes(Annotations.single(labels.numpy(), scores.num_classes), Assumptions(**assumed)).infer(scores, first)


def p_wrong_of(rows, **assumed):
    beliefs = inferred(rows, **assumed).beliefs
    return (beliefs.posterior * (beliefs.classes != rows[1].numpy()[:, None])).sum(1)


def scored(transition, separation=4.0, rows=6000):
    """Gaussian scores, whose exact log-odds are `separation` times the score."""
    random = np.random.default_rng(0)
    truth = random.integers(3, size=rows)
    given = (transition[truth].cumsum(1)[:, :-1] <= random.random((rows, 1))).sum(1)
    scores = separation * np.eye(3)[truth] + random.normal(size=(rows, 3))
    return labelled(torch.tensor(scores).float(), torch.tensor(given)), given != truth


def two_gaussians(distance, rate, rows=4000):
    """Scored as a model of the given labels would, with a little error of its own."""
    random = np.random.default_rng(0)
    truth = random.integers(2, size=rows)
    log_odds = distance * random.normal(distance * (truth - 0.5))
    given = np.where(random.random(rows) < rate, 1 - truth, truth)
    chance = rate + (1 - 2 * rate) / (1 + np.exp(-log_odds))
    scores = np.log(chance / (1 - chance)) + random.normal(0, 0.15, rows)
    return labelled(torch.tensor(np.column_stack([-scores, scores]) / 2).float(), torch.tensor(given))


@pytest.mark.parametrize("distance", [0.7, 1.5, 3.0])
def test_classes_that_overlap_are_not_taken_for_noise(distance):
    rows = two_gaussians(distance, rate=0)
    assert inferred(rows).noise_range[0] == 0 and (p_wrong_of(rows) > 1 / 3).mean() < 0.01


def test_the_range_is_narrow_where_classes_separate_and_wide_where_they_do_not():
    low, high = inferred(two_gaussians(4.0, rate=0.2)).noise_range
    assert 0.1 < low < 0.2 < high < 0.25
    low, high = inferred(two_gaussians(0.7, rate=0.2)).noise_range
    assert low == 0 and high > 0.25


def test_a_few_rows_without_a_mistake_leave_room_for_one():
    rows, _ = scored(np.eye(3), separation=8.0, rows=16)
    assert inferred(rows).noise_range[1] > 1 / 16


def test_a_later_round_cannot_talk_itself_into_noise():
    first = inferred(two_gaussians(3.0, rate=0))
    assert p_wrong_of(two_gaussians(4.0, rate=0.2), first=first).mean() < 0.01


@pytest.mark.parametrize("transition", [TRANSITION, np.eye(3)], ids=["noisy", "clean"])
def test_recovers_the_transition_matrix(transition):
    rows, _ = scored(transition)
    estimate = transition_of(inferred(rows).posterior, rows[1].numpy())
    np.testing.assert_allclose(estimate, transition, atol=0.025)


def test_p_wrong_is_calibrated():
    rows, is_wrong = scored(TRANSITION, separation=2.0, rows=20_000)
    p_wrong = p_wrong_of(rows)
    for low, high in ((0, 0.2), (0.2, 0.5), (0.5, 0.8), (0.8, 1)):
        among = (low <= p_wrong) & (p_wrong <= high)
        assert is_wrong[among].mean() == pytest.approx(p_wrong[among].mean(), abs=0.1)


@pytest.mark.parametrize(("separation", "expected"), [(0.0, False), (0.3, True)])
def test_skill(separation, expected):
    rows, _ = scored(TRANSITION, separation)
    assert inferred(rows).better_than_chance is expected


def labelled_by_eye(blur, rows=8000, classes=6):
    """The labeller sees each row's scores through noise, and most of it between each class and the next."""
    random = np.random.default_rng(0)
    truth = random.integers(classes, size=rows)
    similar = np.eye(classes) + 0.45 * np.roll(np.eye(classes), 1, 1)
    scores = 7 * similar[truth] + random.normal(size=(rows, classes))
    given = (scores + blur * random.gumbel(size=scores.shape) * (similar[truth] > 0)).argmax(1)
    return labelled(torch.tensor(scores).float(), torch.tensor(given)), given != truth


def test_mistakes_on_hard_rows_are_found_although_they_pass_for_overlap():
    rows, is_wrong = labelled_by_eye(blur=2.5)
    assert 0.1 < is_wrong.mean() < 0.3 and f1_score(is_wrong, p_wrong_of(rows) > 0.5) > 0.9
    assert inferred(rows).noise_range[1] >= is_wrong.mean()


def test_equal_classes_are_inferred_only_from_many_nearly_equal_counts():
    assert chance_of_equal_classes(np.array([90, 110, 100, 80, 120, 100, 95, 105, 85, 115])) > 0.99
    assert chance_of_equal_classes(np.array([900, 60, 30, 10])) < 0.01
    assert chance_of_equal_classes(np.array([1300, 850, 850])) < 0.1


def test_known_equal_classes_undo_a_lean():
    """Labellers call a row class 0 whenever its score is within 2 of the best, and a model learns that lean."""
    truth = np.arange(3000) % 3
    scores = np.random.default_rng(0).normal(3.0 * np.eye(3)[truth])
    given = np.where(scores[:, 0] + 2 > scores.max(1), 0, truth)
    scores += np.random.default_rng(1).normal(size=scores.shape)
    rows = labelled(torch.tensor(scores).float(), torch.tensor(given))
    told, untold = (inferred(rows, equal_classes=each).beliefs.prior.argmax(1) for each in (True, None))
    assert np.mean(told == truth) > np.mean(untold == truth) + 0.01


def scored_among(classes, separation, rows=4000):
    """More classes than the scores keep, with a fifth of the labels drawn anew."""
    random = np.random.default_rng(0)
    truth = random.integers(classes, size=rows)
    given = np.where(random.random(rows) < 0.2, random.integers(classes, size=rows), truth)
    scores = separation * np.eye(classes)[truth] + random.normal(size=(rows, classes))
    return labelled(torch.tensor(scores).float(), torch.tensor(given))


@pytest.mark.parametrize(("classes", "separation"), [(60, 3.5), (2000, 5.0)])
def test_the_rate_is_found_among_many_classes(classes, separation):
    rows = scored_among(classes, separation)
    assert p_wrong_of(rows, equal_classes=False).mean() == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize(("separation", "expected"), [(0.0, False), (1.0, True)])
@pytest.mark.parametrize("classes", [60, 500])
def test_skill_among_many_classes(classes, separation, expected):
    rows = scored_among(classes, separation)
    assert inferred(rows).better_than_chance is expected


def test_nothing_is_flagged_while_it_is_likelier_that_no_label_is_wrong():
    doubted = 0
    for distance in np.linspace(1, 2.5, 8):
        rows = two_gaussians(distance, rate=0.08, rows=1500)
        if 0.5 < inferred(rows).noise.chance_of_none < 0.9:
            doubted += 1
            assert 0 < p_wrong_of(rows).max() < 0.5
    assert doubted
