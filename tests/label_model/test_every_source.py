"""What every source of evidence must do."""

from dataclasses import replace

import numpy as np
import pytest

from steadfit.data.annotations import Annotations, Checks
from steadfit.label_model.beliefs import Beliefs, normalised
from steadfit.label_model.inference import Inference, Source
from steadfit.label_model.likelihood import Confusions
from steadfit.label_model.noise import Noise
from steadfit.sources.annotators import Annotators
from steadfit.sources.checks import CheckedRows
from steadfit.sources.given_rate import GivenRate
from steadfit.sources.label_column import LabelColumn

ROWS, CLASSES, RATE = 600, 3, 0.2
CONFUSIONS = Confusions(np.full(CLASSES, RATE / (CLASSES - 1)))


class World:
    """Exact beliefs from the inputs, and three annotators who are wrong on a fifth of the rows."""

    def __init__(self, rows=slice(None), names=(0, 1, 2)):
        random, names = np.random.default_rng(0), np.array(names)
        truth = random.integers(CLASSES, size=ROWS)
        prior = normalised(np.exp(1.5 * random.normal(1.5 * np.eye(CLASSES)[truth])))
        votes = (truth + (random.random((3, ROWS)) < RATE) * random.integers(1, CLASSES, (3, ROWS))) % CLASSES
        self.truth, self.votes, prior = names[truth[rows]], names[votes[:, rows]], prior[rows][:, names.argsort()]
        self.checked = np.flatnonzero(np.arange(ROWS)[rows] < 60)
        beliefs = Beliefs(np.tile(np.arange(CLASSES), (ROWS, 1)), prior, prior, prior, CLASSES)
        self.from_inputs = Inference(beliefs, np.ones(ROWS), (0.1, 0.3), True, Noise(CONFUSIONS, chance_of_none=0))
        self.from_labels = self.from_inputs.observing(LabelColumn(self.votes[0], CONFUSIONS))


def label_column(world):
    return world.from_inputs, LabelColumn(world.votes[0], CONFUSIONS)


def annotators(world):
    positions, who = np.tile(np.arange(ROWS), 3), np.repeat(np.arange(3), ROWS)
    votes = Annotations(ROWS, CLASSES, positions, who, world.votes.ravel(), strengths=np.ones(3 * ROWS))
    # Ties are drawn by lot, so the first annotator stands in for the majority.
    vars(votes)["given"] = world.votes[0]
    return world.from_inputs, Annotators(votes, world.from_labels)


def given_rate(world):
    too_trusting = world.from_inputs.observing(LabelColumn(world.votes[0], Confusions(CONFUSIONS.floor / 20)))
    return too_trusting, GivenRate(world.votes[0], RATE)


def checked_rows(world):
    checks = Checks(world.checked, world.truth[world.checked], np.ones(len(world.checked), bool))
    return world.from_labels, CheckedRows(world.votes[0], checks)


EVERY = [label_column, annotators, given_rate, checked_rows]
every_source = pytest.mark.parametrize("made", EVERY)


def observed(made, world):
    before, source = made(world)
    return before.observing(source)


def test_the_suite_covers_every_source():
    assert {type(made(World())[1]) for made in EVERY} == set(Source.__subclasses__())


@every_source
def test_it_leaves_a_posterior_and_a_range_and_changes_nothing_else(made):
    before, source = made(World())
    kept, after = before.beliefs.posterior.copy(), before.observing(source)
    assert after.beliefs.posterior.min() >= 0 and after.beliefs.posterior.sum(1) == pytest.approx(1, abs=1e-5)
    assert 0 <= after.noise_range[0] <= after.noise_range[1] <= 1
    assert np.array_equal(before.beliefs.posterior, kept) and after.beliefs.prior is before.beliefs.prior


@every_source
def test_honest_evidence_brings_the_posterior_nearer_the_truth(made):
    before, source = made(world := World())
    losses = [
        -each.beliefs.log_posterior[range(ROWS), world.truth].mean() for each in (before, before.observing(source))
    ]
    assert losses[1] < 0.97 * losses[0]


@every_source
def test_the_order_of_the_rows_and_the_names_of_the_classes_do_not_matter(made):
    order, names = np.random.default_rng(1).permutation(ROWS), [2, 0, 1]
    usual, other = (observed(made, world).beliefs.posterior for world in (World(), World(order, names)))
    assert other[:, names] == pytest.approx(usual[order], abs=1e-3)


@pytest.mark.parametrize(
    "confusions", [Confusions(np.array([0.4, 0.2])), Confusions.of_matrix(np.array([[0.8, 0.2], [0.4, 0.6]]))]
)
def test_a_label_counts_by_bayes_rule_and_a_guess_counts_for_nothing(confusions):
    prior = np.float32([[0.9, 0.1]] * 2)
    before = Inference(Beliefs(np.tile([0, 1], (2, 1)), prior, prior, prior, 2), np.ones(2), (0, 1), True)
    column = LabelColumn(np.array([1, -1]), confusions)
    np.testing.assert_allclose(before.observing(column).beliefs.posterior, [[0.75, 0.25], [0.9, 0.1]], rtol=1e-5)
    half_guessed = before.observing(replace(column, guessing=0.5)).beliefs.posterior
    np.testing.assert_allclose(half_guessed, [[0.825, 0.175], [0.9, 0.1]], rtol=1e-5)
