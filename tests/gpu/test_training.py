"""Every method on a real GPU. tests/training/test_devices.py covers what a pretend device can show."""

import signal
from functools import cache

import numpy as np
import pytest
import torch
from torch import nn

from steadfit.data.batches import Pixels
from steadfit.methods.posterior import OnlinePosterior
from steadfit.methods.registry import METHODS
from steadfit.models.catalogue import IMAGE_MODELS, build, design
from steadfit.models.network import Ensemble
from steadfit.ranks import Ranks
from steadfit.training.checkpoints import Checkpoints, Stopped
from steadfit.training.context import Task
from steadfit.training.engine import Runtime, train
from steadfit.training.recipe import Recipe

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"),
    pytest.mark.filterwarnings("error:.*deterministic"),
]

SHIPPED = {name: method for name, method in METHODS.items() if method.__module__.startswith("steadfit.")}
every_method = pytest.mark.parametrize("name", ["auto", *SHIPPED])

ROWS = np.arange(150)
TRUTH = ROWS % 3
LABELS = (TRUTH + (ROWS % 10 == 1)) % 3
# A class is a colour, which no shift or flip changes.
IMAGES = np.random.default_rng(0).integers(40, 60, (150, 16, 16, 3)) + 150 * np.eye(3)[TRUTH, None, None]
INPUTS = Pixels(IMAGES.astype(np.uint8), [100.0] * 3, [60.0] * 3)


def trained(name, model="convnet", device="cuda", checkpoints=None, step_observer=None, **changes):
    method = SHIPPED.get(name, OnlinePosterior)(**{"trials": 2, "round_size": 1} if name == "s2e" else {})
    task = Task(INPUTS, LABELS, 3, ROWS[:120], ROWS[120:], 0.1)
    recipe = Recipe(**{"epochs": 12, "batch_size": 30, "augment": "shift-flip", **method.recipe} | changes)
    runtime = Runtime(Ranks.alone(device), checkpoints=checkpoints)
    architecture = design(model, INPUTS.shape, 3, 16)
    return train(task, method, recipe, lambda: build(architecture), runtime, step_observer=step_observer).networks


@cache
def uninterrupted(name):
    return trained(name)


def accuracy(networks):
    device = networks[0].head.weight.device
    with torch.no_grad():
        logits = Ensemble(networks).to(device)(INPUTS.to(device).take(torch.tensor(ROWS)))
    return (logits.argmax(1).cpu().numpy() == TRUTH).mean()


def weights(networks):
    return nn.utils.parameters_to_vector(p.contiguous() for network in networks for p in network.parameters()).cpu()


@every_method
def test_every_method_learns(name):
    assert accuracy(uninterrupted(name)) >= 0.9


@every_method
def test_a_training_that_is_stopped_within_an_epoch_resumes_to_the_same_weights(name, tmp_path):
    def stop(run, batch):
        if len(run.history) == 5 and run.step == 0:
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(Stopped):
        trained(name, checkpoints=Checkpoints(tmp_path, {}), step_observer=stop)
    assert torch.equal(weights(trained(name, checkpoints=Checkpoints(tmp_path, {}))), weights(uninterrupted(name)))


@pytest.mark.parametrize("name", ["ce", "cdr", "gss-sb", "gss-db", "gss-ssl", "gss-adaptive", "auto"])
def test_a_step_never_makes_the_host_wait(name):
    def watch_the_next_step(run, batch):
        torch.cuda.set_sync_debug_mode("error" if run.step == 1 else "default")

    try:
        trained(name, step_observer=watch_the_next_step)
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("model", IMAGE_MODELS)
def test_every_model_learns(model):
    assert accuracy(trained("ce", model, optimizer="adamw", lr=1e-3)) >= 0.9


# The devices' generators differ, so only methods that draw nothing within a step can agree.
@pytest.mark.parametrize(
    ("name", "optimizer"), [("ce", "sgd"), ("ce", "muon"), ("cdr", "sgd"), ("elr", "sgd"), ("co-teaching", "sgd")]
)
def test_float32_training_agrees_with_the_cpu(name, optimizer):
    settings = {"optimizer": optimizer, "epochs": 1, "augment": "none", "precision": "float32"}
    here, there = (weights(trained(name, device=device, **settings)) for device in ("cpu", "cuda"))
    start = weights(trained(name, device="cpu", lr=0.0, **settings))
    assert (there - here).norm() < 0.02 * (here - start).norm()
