import itertools
from dataclasses import replace

import numpy as np
import pytest

from steadfit.data.annotations import Checks
from steadfit.review import stopping
from steadfit.review.stopping import advice_on, milestones


@pytest.fixture
def loop(model):
    return model._session.loop


def advice(loop, labels, count, sampled=lambda place: place % 3 == 2):
    places = np.arange(count)
    checks = Checks(places, np.searchsorted(loop.classes, labels[:count]), sampled(places))
    state = loop.state(replace(checks, sampled=np.zeros(count, bool)))  # which spares measuring the accuracy
    return advice_on(loop, replace(state, checks=checks))


def test_milestones():
    assert list(itertools.islice(milestones(), 11)) == [100, 125, 150, 175, 200, 250, 300, 350, 400, 500, 600]


def test_without_random_rows_it_never_says_stop(loop, ruled):
    given = ruled[1].to_numpy()
    assert advice(loop, given, 300, lambda place: place < 4)[1].startswith("Go on with 26 more random rows")
    # The first 100 were given under a filter, so they do not show that there is no pattern.
    assert advice(loop, given, 140, lambda place: place >= 100) == (
        150,
        "Go on to 150, which will show whether to stop.",
    )
    assert advice(loop, given, 150, lambda place: place >= 100)[1].startswith("You can stop: the first 150 answers")


def test_an_open_question_comes_before_stopping(loop, ruled, monkeypatch):
    checked = loop.checked
    monkeypatch.setattr(loop, "checked", lambda checks: replace(checked(checks), questions=np.array([399])))
    assert advice(loop, ruled[1].to_numpy(), 120)[1].startswith("Go on with the queue")


def test_the_advice_holds_though_later_answers_move_the_model(loop, ruled):
    labels = ruled[2].to_numpy().copy()
    labels[150:] = np.where(labels[150:] == "fly", "ant", labels[150:])
    told = [advice(loop, labels, count) for count in range(90, 330, 30)]
    assert [text.startswith("You can stop") for _, text in told] == [False] + [True] * 7
    assert [goal for goal, _ in told] == [100, *range(120, 330, 30)]


def test_a_pattern_that_comes_to_light_later_is_followed(loop, ruled):
    labels = np.r_[ruled[1][:100], ruled[2][100:].map({"ant": "fly", "bee": "bee", "fly": "fly"})]
    assert "showed no pattern" in advice(loop, labels, 100)[1]
    assert "the answers show a pattern" in advice(loop, labels, 150)[1]


@pytest.mark.parametrize(("moved", "share"), [(0, "none"), (0.004, "under 1%"), (0.02, "only 2%")])
def test_a_small_change_is_not_rounded_to_nothing(loop, ruled, monkeypatch, moved, share):
    monkeypatch.setattr(stopping, "_milestone", lambda *_: stopping.Milestone(True, True, moved))
    assert f"76 to 100 changed {share} of the suggestions" in advice(loop, ruled[1].to_numpy(), 100)[1]
