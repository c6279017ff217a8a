"""The targets on which auto trains a network."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from steadfit.data.batches import Inputs, Pixels
from steadfit.methods.posterior import OnlinePosterior
from steadfit.models.network import Network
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
    method.loss(logits, Batch(run, run.every_row, run.inputs.take(run.train_rows))).backward()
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


def step_on_flat_images(rows, epoch=2, mixup=1.0):
    """Row i is an image of brightness i. Gives the brightness that the network saw, the targets, and the method."""
    torch.manual_seed(0)
    index = np.arange(rows)
    images = np.broadcast_to(index.astype(np.uint8)[:, None, None, None], (rows, 16, 16, 1)).copy()
    task = Task(Pixels(images, [0.0], [1.0]), index % 3, 3, index, index[:0])
    logits, seen = torch.randn(rows, 3, requires_grad=True), []

    network = Network()
    network.body, network.head = lambda inputs: seen.append(inputs.amax((1, 2, 3))), lambda _: logits

    run = Context(task, Recipe(augment="shift", cutout=True), [], Ranks(torch.device("cpu")))
    method = OnlinePosterior(warmup=0.2, mixup=mixup)
    vars(method)["run"], run.stage, run.epoch, run.networks = run, Stage("train", 10), epoch, [network]
    method.setup()
    method.average[run.every_row] = torch.full((rows, 3), 1 / 3)
    method.log_likelihood.copy_(50 * torch.eye(3))
    method.step(Batch(run, run.every_row, run.inputs.take(run.train_rows))).backward()
    return seen[0], logits.detach().softmax(1) - rows * logits.grad, method


def test_the_second_half_of_a_batch_is_mixed_and_its_targets_alike():
    seen, aimed, _ = step_on_flat_images(40)
    own = torch.arange(40)
    assert seen[:20].tolist() == own[:20].tolist()
    weight = aimed[own, own % 3].min()
    partners = ((seen - weight * own) / (1 - weight)).round().long()
    assert 0.5 <= weight < 0.99
    assert sorted(partners[20:].tolist()) == own[20:].tolist()
    expected = weight * F.one_hot(own % 3) + (1 - weight) * F.one_hot(partners % 3)
    torch.testing.assert_close(aimed, expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("rows", [2, 3, 40])
def test_a_mixture_does_not_change_the_beliefs(rows):
    method = step_on_flat_images(rows)[2]
    every_row, unmixed = method.run.every_row, [row < rows // 2 for row in range(rows)]
    assert (method.average[every_row].std(1) > 1e-4).tolist() == unmixed


@pytest.mark.parametrize("unmixed", [{"epoch": 1}, {"mixup": 0}])
def test_nothing_is_mixed_in_the_warm_up_or_for_cutout_alone(unmixed):
    assert step_on_flat_images(40, **unmixed)[0].tolist() == list(range(40))
