import numpy as np
import pytest
import torch

from steadfit import noise
from steadfit.data.annotations import Annotations
from steadfit.data.scores import Scores
from steadfit.label_model.model import LabelModel
from steadfit.learners.memorisation import _among_runners_up, without_memorisation

ROWS, HELD_OUT, TRAIN = 3000, np.arange(1000), np.arange(1000, 3000)


def scored(classes, rate, pull):
    """Each training row's label is raised by `pull` times its gradient."""
    truth = np.arange(ROWS) % classes
    labels = noise.symmetric(truth, rate)
    logits = torch.tensor(np.random.default_rng(0).normal(3 * np.eye(classes)[truth], 0.2)).float()
    logits[TRAIN] += (pull * (1 - logits.softmax(1)) * torch.eye(classes)[labels])[TRAIN]
    return Scores.top(logits, torch.tensor(labels)[:, None]), labels, truth


def shifts(scores, labels, held_out=HELD_OUT):
    return (scores.logits - without_memorisation(scores, labels, TRAIN, held_out).logits)[:, :, 0]


@pytest.mark.parametrize("classes", [10, 40])
@pytest.mark.parametrize("pull", [0, 0.5])
def test_wrong_labels_are_lowered_by_what_training_added_and_other_classes_are_not(classes, pull):
    scores, labels, truth = scored(classes, 0.4, pull)
    lowered = shifts(scores, labels)
    of_labels = scores.at(lowered, torch.tensor(labels))
    assert float(of_labels[TRAIN][(labels != truth)[TRAIN]].mean()) == pytest.approx(pull, abs=0.05)
    assert torch.equal(lowered.abs().sum(1), of_labels) and not lowered[HELD_OUT].any()


def test_wrong_labels_that_training_made_runners_up_are_found():
    scores, labels, truth = scored(10, 0.4, 0.5)
    scores = without_memorisation(scores, labels, TRAIN, HELD_OUT)
    posterior = LabelModel().infer(scores, Annotations.single(labels, 10), held_out=HELD_OUT).posterior
    rate = 1 - float(scores.at(posterior.probabilities, torch.tensor(labels)).mean())
    assert rate == pytest.approx(np.mean(labels != truth), abs=0.02)


def test_two_classes_have_no_runners_up_and_are_lowered_evenly():
    scores, labels, _ = scored(2, 0.3, 2)
    of_labels = shifts(scores, labels).sum(1)[TRAIN]
    assert of_labels.min() > 0.1 and float(of_labels.std()) == pytest.approx(0, abs=1e-5)


def test_too_few_held_out_rows_change_nothing():
    scores, labels, _ = scored(10, 0.4, 0.5)
    assert not shifts(scores, labels, HELD_OUT[:19]).any()


def test_the_same_estimate_counts_for_less_from_fewer_rows():
    logits = torch.tensor(np.random.default_rng(0).normal(20 * np.eye(10)[[0] * 9], 2)).float()
    is_label = torch.eye(10, dtype=torch.bool)[1:]

    def shift(copies):
        raised = logits + is_label
        lowered = _among_runners_up(raised, is_label, logits.repeat(copies, 1), is_label.repeat(copies, 1))
        return float((raised - lowered).max())

    assert 0 < shift(1) < 0.5 and shift(1000) == pytest.approx(1, abs=0.01)
