"""The targets on which auto trains a network."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from steadfit.auto.posterior import OnlinePosterior
from steadfit.data.batches import Inputs
from steadfit.ranks import Ranks
from steadfit.training.batch import Batch
from steadfit.training.context import Context, Task
from steadfit.training.method import Stage
from steadfit.training.recipe import Recipe


def scene(counts, wrong=0.4):
    """Given labels, and the logits of a network that can hardly tell the first two classes apart."""
    random = np.random.default_rng(0)
    truth = np.repeat(np.arange(3), counts)
    labels = np.where(random.random(len(truth)) < wrong, (truth + random.integers(1, 3, len(truth))) % 3, truth)
    means = np.array([[1.0, 0.3, -2], [0.7, 0.7, -2], [-2, -2, 2]])
    return labels, torch.tensor(random.normal(means[truth], 0.4)).float()


def targets(labels, logits, epoch=2, equal_classes=False, **settings):
    rows = np.arange(len(labels))
    task = Task(Inputs(logits.numpy()), labels, 3, rows, rows[:0], equal_classes=equal_classes)
    run, method = Context(task, Recipe(), [], Ranks(torch.device("cpu"))), OnlinePosterior(warmup=0.2, **settings)
    vars(method)["run"], run.stage, run.epoch = run, Stage("train", 10), epoch
    method.setup()
    method.average[run.every_row] = logits.softmax(1)
    method.begin_epoch()
    logits = logits.clone().requires_grad_()
    method.loss(logits, Batch(run, run.every_row)).backward()
    return logits.detach().softmax(1) - len(rows) * logits.grad, method


def test_the_warm_up_trains_on_the_given_labels():
    labels, logits = scene([50, 50, 50])
    torch.testing.assert_close(targets(labels, logits, epoch=1)[0], F.one_hot(torch.tensor(labels)).float())


def test_sharpening_moves_no_rows_from_a_weak_class_to_a_strong_one():
    labels, logits = scene([600, 300, 300])
    sharp, method = targets(labels, logits, epoch=9)
    likelihood = method.log_likelihood[labels]
    by_bayes, unheld = ((power * logits + likelihood).softmax(1) for power in (1, method.power()))
    assert unheld.mean(0)[1] < by_bayes.mean(0)[1] - 0.04
    torch.testing.assert_close(sharp.mean(0), by_bayes.mean(0), atol=0.01, rtol=0)
    assert sharp.max(1).values.mean() > by_bayes.max(1).values.mean() + 0.05


def test_classes_known_to_be_equal_get_equal_shares():
    shares = targets(*scene([400, 400, 400]), equal_classes=True)[0].mean(0)
    assert shares.tolist() == pytest.approx([1 / 3] * 3, abs=2e-3)


@pytest.mark.parametrize("equal_classes", [None, True])
def test_clean_labels_of_unequal_classes_stay_even_if_they_are_said_to_be_equal(equal_classes):
    labels = np.repeat(np.arange(3), [2000, 300, 100])
    aimed, _ = targets(labels, 4 * F.one_hot(torch.tensor(labels)).float(), equal_classes=equal_classes)
    assert aimed[range(len(labels)), labels].min() > 0.99
