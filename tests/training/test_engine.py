from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from steadfit.data.batches import Inputs, Pixels
from steadfit.errors import InputError
from steadfit.models.simple import Linear
from steadfit.ranks import Ranks
from steadfit.training.checkpoints import Checkpoints
from steadfit.training.context import Task
from steadfit.training.engine import Runtime, train
from steadfit.training.method import Method
from steadfit.training.recipe import Recipe
from steadfit.training.rows import class_table
from steadfit.training.selection import ChosenEpoch

CPU = Ranks(torch.device("cpu"))
LABELS = np.arange(50) % 2
X = np.random.default_rng(0).normal(LABELS[:, None], size=(50, 3)).astype(np.float32)
TASK = Task(Inputs(X), LABELS, 2, np.arange(40), np.arange(40, 50))


def zeros():
    network = Linear([3], 2)
    for parameter in network.parameters():
        torch.nn.init.zeros_(parameter)
    return network


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
)
def test_plain_training_is_torchs_sgd(device):
    recipe = Recipe(epochs=5, batch_size=40, lr=0.1, schedule="constant")
    task = replace(TASK, validation_rows=np.arange(0))
    [ours] = train(task, Method(), recipe, zeros, Runtime(Ranks.alone(device))).networks
    theirs = zeros()
    optimizer = torch.optim.SGD(theirs.parameters(), 0.1, momentum=0.9, weight_decay=5e-4)
    for _ in range(5):
        optimizer.zero_grad()
        F.cross_entropy(theirs(torch.tensor(X[:40])), torch.tensor(LABELS[:40])).backward()
        optimizer.step()
    torch.testing.assert_close(ours.cpu().state_dict(), theirs.state_dict())


def test_an_epoch_visits_each_training_row_once_and_no_other():
    visits = []

    class Counting(Method):
        def loss(self, logits, batch):
            visits.extend(batch.rows.tolist())
            return super().loss(logits, batch)

    train(TASK, Counting(), Recipe(epochs=2, batch_size=13), zeros, Runtime(CPU))
    assert sorted(visits[:40]) == sorted(visits[40:]) == list(range(40))
    assert visits[:40] != visits[40:]


def test_a_loss_of_nan_stops_training_and_the_last_good_checkpoint_stays(tmp_path):
    class Diverging(Method):
        def loss(self, logits, batch):
            return super().loss(logits, batch) * (1 if batch.progress < 0.5 else torch.nan)

    checkpoints = Checkpoints(tmp_path, {})
    with pytest.raises(InputError, match="became nan in epoch 3"):
        train(TASK, Diverging(), Recipe(epochs=4), zeros, Runtime(CPU, checkpoints=checkpoints))
    tensors, facts = checkpoints.load("training")
    assert 1 <= len(facts["history"]) <= 2 and all(tensor.isfinite().all() for tensor in tensors.values())


@pytest.mark.parametrize(("stops_early", "expected"), [(True, 1), (False, 3)])
def test_the_chosen_epoch_is_the_first_best_or_the_last_as_good(stops_early, expected):
    chosen = ChosenEpoch()
    for line, accuracy in enumerate([0.6, 0.8, 0.8, 0.77, 0.7]):  # the standard error is 0.04
        chosen.consider(line, accuracy, 100, stops_early, lambda line=line: {"weight": torch.tensor(line)})
    assert chosen.line == chosen.tensors["weight"] == expected


@pytest.mark.parametrize(
    ("recipe", "factors"),
    [
        (Recipe(schedule="cosine"), [1, 0.5, 0.1464]),
        (Recipe(schedule="steps", milestones=(0.4, 0.7)), [1, 0.1, 0.01]),
        (Recipe(schedule="linear", lr_warmup=0.5), [0, 1, 0.5]),
    ],
)
def test_schedules(recipe, factors):
    assert [recipe.lr_factor(progress) for progress in (0, 0.5, 0.75)] == pytest.approx(factors, abs=1e-4)


def test_leading_entries_keep_the_largest_and_the_total():
    state, values = class_table(4, 5000, CPU), torch.rand(4, 5000, generator=torch.Generator().manual_seed(0)) ** 999
    state[torch.arange(4)] = values
    stored = state[torch.arange(4)]
    assert torch.equal(stored.topk(10).values, values.topk(10).values)
    torch.testing.assert_close(stored.sum(1), values.sum(1))
    assert sum(tensor.nbytes for tensor in state.tensors.values()) <= 4 * 800


def test_a_checkpoint_is_not_mapped_once_it_is_loaded_or_refused(tmp_path):
    Checkpoints(tmp_path, {"seed": 0}).save("training", ({"weight": torch.ones(5000)}, {}))
    tensors, _ = Checkpoints(tmp_path, {"seed": 0}).load("training")
    with pytest.raises(InputError, match="seed = 0") as refusal:  # its traceback holds the frame that opened the file
        Checkpoints(tmp_path, {"seed": 1}).verify()
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
    assert tensors["weight"].sum() == 5000 and refusal.tb


@pytest.mark.parametrize(
    ("relight", "stops_early", "are_plain"),
    [(True, False, [False, True]), (True, True, [True, True]), (False, True, [False, False])],
)
def test_a_network_that_may_be_kept_has_the_norms_of_images_that_were_not_relit(relight, stops_early, are_plain):
    def normed():
        network = Linear([1, 4, 4], 2)
        network.norm = torch.nn.BatchNorm2d(1)
        network.register_forward_pre_hook(lambda _, inputs: network.norm(*inputs))
        return network

    images = np.broadcast_to(np.arange(50, dtype=np.uint8)[:, None, None, None], (50, 4, 4, 1)).copy()
    method = type("Plain", (Method,), {"stops_early": stops_early})()
    history = train(
        replace(TASK, inputs=Pixels(images, [0.0], [1.0])),
        method,
        Recipe(epochs=2, lr=1e-4, augment="shift", relight=relight),
        normed,
        Runtime(CPU),
        observer=lambda run: {"mean": run.networks[0].norm.running_mean.item()},
    ).history
    assert [line["mean"] == pytest.approx(19.5) for line in history] == are_plain
