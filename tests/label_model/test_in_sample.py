import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from steadfit.data.annotations import Annotations
from steadfit.data.scores import Scores
from steadfit.label_model.in_sample import InSample
from steadfit.label_model.likelihood import Fit, Hypothesis, Rows
from steadfit.label_model.model import LabelModel

TRUTH, HELD_OUT = np.arange(2000) % 6, np.arange(300)


def mean_p_wrong(logits, labels, held_out):
    scores = Scores.top(torch.tensor(logits).float(), torch.tensor(labels)[:, None])
    posterior = LabelModel().infer(scores, Annotations.single(labels, 6), held_out=held_out).posterior
    return 1 - float(scores.at(posterior.probabilities, torch.tensor(labels)).mean())


def test_confusions_that_only_the_training_rows_show_are_not_believed():
    """Classes 0 and 1 look alike, and on the training rows the label's score was lowered until they look the same."""
    own = np.eye(6)[TRUTH]
    logits = np.random.default_rng(0).normal(1.5 * own + 5 * np.where(TRUTH[:, None] < 2, np.arange(6) < 2, own))
    logits[len(HELD_OUT) :] -= 1.5 * own[len(HELD_OUT) :]
    assert mean_p_wrong(logits, TRUTH, None) > 0.1
    assert mean_p_wrong(logits, TRUTH, HELD_OUT) < 0.01


def test_confusions_that_the_held_out_rows_show_too_are_believed():
    random = np.random.default_rng(0)
    labels = np.where(random.random(2000) < 0.3, (TRUTH + 1) % 6, TRUTH)
    logits = random.normal(5 * np.eye(6)[TRUTH])
    assert mean_p_wrong(logits, labels, HELD_OUT) == pytest.approx(np.mean(labels != TRUTH), abs=0.01)


@pytest.mark.parametrize(("kept", "trust"), [(0.9, 1), (0.5, 1), (0.47, math.exp(-1)), (0.3, 0)])
def test_trust_falls_as_another_label_outnumbers_a_class_s_own(kept, trust):
    rows = Rows.of(Scores(torch.arange(2)[None], torch.zeros(1, 2, 1), 2), torch.tensor([0]))
    even = Hypothesis(torch.zeros(2), torch.ones(2), torch.zeros(2), torch.zeros(2))
    fit = Fit(replace(even, pairs=torch.tensor([[kept, 1 - kept], [0, 1]])), 0, rate=0.5, explained=0, overlap=0)
    assert InSample(rows, torch.tensor([False])).trust_in(fit) == pytest.approx(trust, abs=1e-4)
