"""The method cdr under each model's own optimizer."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from commands import steadfit
from safetensors.numpy import load_file
from torch import nn

from steadfit import Classifier
from steadfit.pipeline.network_plan import NetworkPlan
from steadfit.research.recipe import read_recipe, shipped_names
from steadfit.training.checkpoints import Checkpoints, Stopped
from steadfit.training.optimizers import follow_schedule, new_optimizer
from steadfit.training.recipe import Recipe

LABELS = np.arange(60) % 3
IMAGES = (np.random.default_rng(0).integers(0, 99, (60, 8, 8, 3)) + 150 * np.eye(3)[LABELS, None, None]).astype("u1")


def stepped(recipe, gradient, selects_weights, progress=0.5):
    weight, bias = nn.Parameter(torch.tensor([1, -2, 0.5, 0.1]).view(2, 2, 1, 1)), nn.Parameter(torch.ones(2))
    weight.grad, bias.grad = torch.tensor(gradient).view_as(weight), torch.tensor([1e-3, 1])
    optimizer = new_optimizer(recipe, [weight, bias], 0.5, selects_weights)
    follow_schedule(optimizer, recipe, progress, 0.5)
    optimizer.step()
    return torch.cat([weight.flatten(), bias])


@pytest.mark.parametrize("optimizer", ["sgd", "adamw", "muon"])
def test_the_optimizer_gets_the_critical_weights_gradient(optimizer):
    recipe, gradient = Recipe(optimizer=optimizer, lr=0.1, cdr_ramp=0.5), [0.1, 0.3, -0.4, 1.5]
    # The scores are 0.1, 0.6, 0.2 and 0.15.
    torch.testing.assert_close(stepped(recipe, gradient, True), stepped(recipe, [0, 0.15, -0.2, 0], False))
    torch.testing.assert_close(stepped(recipe, gradient, True, progress=0), stepped(recipe, gradient, False, 0))


@pytest.mark.parametrize(
    ("model", "options", "expected"),
    [
        ("convnet", {}, ("muon", 0.07)),
        ("linear", {}, ("adamw", 3e-3)),
        ("convnet", {"optimizer": "cdr"}, ("cdr", 0.03)),
        ("linear", {"settings": {"lr": 0.1}}, ("cdr", 0.1)),
        ("linear", {"settings": {"lr": 0.1}, "optimizer": "adamw"}, ("adamw", 0.1)),
    ],
)
def test_which_optimizer_it_takes(model, options, expected, tmp_path):
    options = options | {"settings": options.get("settings", {}) | {"width": 4}}
    Classifier("cdr", model, noise_rate=0.2, epochs=1, **options).fit(IMAGES, LABELS).save(tmp_path / "run")
    settings = json.loads((tmp_path / "run" / "run.json").read_text())["settings"]
    assert (settings["optimizer"], settings["lr"]) == expected


def test_the_papers_recipes_keep_sgd():
    def optimizer(options):
        model = "pretrained" if ":" in options.model else options.model
        plan = SimpleNamespace(model=model, representation=None, fine_tuning=None)
        return NetworkPlan(options, plan, 50_000, 10).recipe.optimizer

    papers = [name for name in shipped_names() if name.startswith(("cdr-", "gss-"))]
    runs = [run for name in papers for run in read_recipe(name).runs if run.options.method == "cdr"]
    assert {optimizer(run.options) for run in runs} == {"sgd", "cdr"}


@pytest.mark.parametrize("model", ["convnet", "linear"])
def test_a_checkpoint_of_the_first_release_goes_on_under_sgd(model, tmp_path, monkeypatch):
    """That release trained as --optimizer cdr does, and stored no optimizer's name."""

    def save_and_stop(self, name, snapshot):
        if name != "training":  # that release had no judges
            return
        if len(snapshot[1]["history"]) == 1:
            self.identity["optimizer"] = None
            del snapshot[1]["optimizer"]
        save(self, name, snapshot)
        raise Stopped(2)

    monkeypatch.chdir(tmp_path)
    np.savez("data.npz", x=IMAGES, y=LABELS)
    fit = f"fit data.npz --method cdr --model {model} --noise-rate 0.2 --epochs 3 --set width=4 --set validation=0"
    save = Checkpoints.save
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", save_and_stop)
        for flags in ("--optimizer cdr", "--resume"):
            steadfit(*f"{fit} --out resumed {flags}".split(), status=130)
    assert "goes on under" in steadfit(*f"{fit} --out resumed --resume".split()).err
    steadfit(*f"{fit} --out whole --optimizer cdr".split())
    np.testing.assert_equal(*(load_file(f"{run}/model.safetensors") for run in ("resumed", "whole")))
