import numpy as np
import pytest
import torch

from steadfit.data.annotations import Annotations
from steadfit.data.scores import Scores
from steadfit.label_model.class_prior import chance_of_equal_classes
from steadfit.label_model.likelihood import Hypothesis, Rows
from steadfit.label_model.model import LabelModel, transition_of

TRANSITION = np.array([[0.7, 0.3, 0.0], [0.0, 0.9, 0.1], [0.1, 0.1, 0.8]])


def labelled(logits, labels):
    return Scores.top(logits, labels[:, None]), labels


def inferred(rows, **assumed):
    scores, labels = rows
    return LabelModel(**assumed).infer(scores, Annotations.single(labels.numpy(), scores.num_classes))


def p_wrong_of(rows, **assumed):
    return 1 - rows[0].at(inferred(rows, **assumed).posterior.probabilities, rows[1]).numpy()


def scored(transition, separation=4.0, rows=6000):
    """Gaussian scores, whose exact log-odds are `separation` times the score."""
    random = np.random.default_rng(0)
    truth = random.integers(3, size=rows)
    given = (transition[truth].cumsum(1)[:, :-1] <= random.random((rows, 1))).sum(1)
    scores = separation * np.eye(3)[truth] + random.normal(size=(rows, 3))
    return labelled(torch.tensor(scores).float(), torch.tensor(given)), given != truth


def posterior(labels, floor=(0.0, 0.0), **noise):
    """Of the two classes in order, where the inputs alone say 0.9 and 0.1."""
    scores = Scores(torch.arange(2).expand(len(labels), -1), torch.tensor([[[0.9], [0.1]]] * len(labels)).log(), 2)
    hypothesis = Hypothesis(torch.tensor(floor), torch.tensor([1.0, 0.0]), torch.zeros(2), torch.zeros(2), **noise)
    return Rows.of(scores, torch.tensor(labels)).posterior(hypothesis)[1].T


@pytest.mark.parametrize("noise", [{"floor": (0.4, 0.2)}, {"pairs": torch.tensor([[0.8, 0.2], [0.4, 0.6]])}])
def test_posterior_is_bayes_rule(noise):
    torch.testing.assert_close(posterior([1, -1], **noise), torch.tensor([[0.75, 0.25], [0.9, 0.1]]))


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


def test_the_calibration_gives_the_prior_for_any_scores():
    scores, labels = two_gaussians(2.0, rate=0.2)
    inference = inferred((scores, labels))
    in_order = scores.logits.take_along_dim(scores.classes.argsort(1)[:, :, None], 1)
    torch.testing.assert_close(inference.calibration(in_order).exp().gather(1, scores.classes), inference.prior)


def test_a_later_round_cannot_talk_itself_into_noise():
    earlier = inferred(two_gaussians(3.0, rate=0))
    assert p_wrong_of(two_gaussians(4.0, rate=0.2), earlier=earlier).mean() < 0.01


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


def test_instance_dependence_moves_mistakes_towards_the_likelier_class():
    says_nothing = posterior([1], pairs=torch.full((2, 2), 0.5), dependence=1.0)
    torch.testing.assert_close(says_nothing, torch.tensor([[0.9, 0.1]]))
    joint = torch.tensor([[0.9 * 0.02 / 0.74, 0.1 * 0.08 / 0.26]])
    found = posterior([1], pairs=torch.tensor([[0.8, 0.2], [0.2, 0.8]]), dependence=1.0)
    torch.testing.assert_close(found, joint / joint.sum())


def chance(counts, lean=0.0):
    """Labellers call a row class 0 whenever its score is within `lean` of the best."""
    truth = np.repeat(np.arange(len(counts)), counts)
    scores = np.random.default_rng(0).normal(3.5 * np.eye(len(counts))[truth])
    given = np.where(scores[:, 0] + lean > scores.max(1), 0, truth)
    return chance_of_equal_classes(*labelled(torch.tensor(scores).float(), torch.tensor(given)))


def test_equal_classes_are_inferred_from_the_counts():
    assert chance([90, 110, 100, 80, 120, 100, 95, 105, 85, 115]) > 0.99
    assert chance([900, 60, 30, 10]) < 0.01


def test_a_lean_is_told_from_classes_that_are_unequal():
    assert chance([1000, 1000, 1000], lean=2) > 0.9
    assert chance([1300, 850, 850]) < 0.1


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
    assert p_wrong_of(rows).mean() == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize(("separation", "expected"), [(0.0, False), (1.0, True)])
@pytest.mark.parametrize("classes", [60, 500])
def test_skill_among_many_classes(classes, separation, expected):
    rows = scored_among(classes, separation)
    assert inferred(rows).better_than_chance is expected
