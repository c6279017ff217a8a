"""convnet's settings for images of each size, and for runs of each length."""

from functools import partial

import numpy as np
import pytest
from commands import steadfit
from safetensors.numpy import load_file

from steadfit.data.pixels import PixelFormat
from steadfit.features.representations import Images
from steadfit.pipeline.network_plan import NetworkPlan
from steadfit.pipeline.options import Options
from steadfit.pipeline.plan import PLAN_VERSION, Plan, make_plan
from steadfit.training.checkpoints import Checkpoints, Stopped

FASHION, CIFAR = (1, 28, 28), (3, 32, 32)


def chosen(shape, rows=50_000, version=PLAN_VERSION, model="convnet", **options):
    channels, height, width = shape
    images = Images(PixelFormat(height, width, channels, [0.0] * channels, [1.0] * channels))
    network = NetworkPlan(Options(model=model, **options), Plan(images, model, version=version), rows, 10)
    return vars(network.recipe) | vars(network.method()) | network.maker(shape)[0]


@pytest.mark.parametrize(
    ("shape", "widths", "epochs", "batch_size", "lr"),
    [
        ((1, 8, 8), [32, 64], [4, 10, 25], 128, 0.05),
        (FASHION, [16, 32, 64], [4, 10, 25], 128, 0.05),
        ((1, 40, 40), [32, 64, 128], [6, 13, 42], 181, 0.059),
        ((1, 96, 96), [64, 128, 256], [7, 17, 68], 256, 0.07),
        ((3, 12, 12), [64, 128, 256], [7, 17, 68], 256, 0.07),
        (CIFAR, [64, 128, 256], [7, 17, 68], 256, 0.07),
    ],
)
def test_the_network_and_its_run_grow_with_the_values_in_an_image(shape, widths, epochs, batch_size, lr):
    efforts = [chosen(shape, effort=effort) for effort in ("quick", "standard", "best")]
    assert [each["epochs"] for each in efforts] == epochs
    assert all((each["widths"], each["batch_size"], each["lr"]) == (widths, batch_size, lr) for each in efforts)


@pytest.mark.parametrize("effort", ["quick", "standard", "best"])
@pytest.mark.parametrize("rows", [500, 2999, 6000, 50_000])
@pytest.mark.parametrize("shape", [FASHION, CIFAR])
def test_only_quick_runs_and_wide_networks_on_many_rows_differ_from_the_first_releases(shape, rows, effort):
    since = (
        {"relight": True, "bias_scale": 11, "pools_mean": True, "smooth": True}
        if shape == CIFAR and rows >= 3000
        else {}
    )
    first = chosen(shape, rows, version=1, effort=effort)
    warmup = {"warmup": 0.429 if shape == CIFAR else 0.5} if effort == "quick" else {}
    assert chosen(shape, rows, effort=effort) == first | since | warmup
    assert not any(map(first.get, since))


@pytest.mark.parametrize(
    ("options", "cutout", "mixup"),
    [
        ({}, False, 0),
        ({"effort": "best"}, True, 1),
        ({"effort": "best", "epochs": 29}, False, 0),
        ({"epochs": 30}, True, 1),
        ({"settings": {"cutout": True}}, True, 0),
        ({"effort": "best", "settings": {"cutout": False}}, False, 1),
        ({"effort": "best", "settings": {"mixup": 0}}, True, 0),
        ({"model": "resnet18", "settings": {"cutout": True}, "version": 1}, True, 1),
        ({"effort": "best", "settings": {"cutout": False}, "version": 1}, False, 0),
    ],
)
def test_many_visits_turn_on_blanking_and_mixing_and_each_has_its_own_switch(options, cutout, mixup):
    settings = chosen(CIFAR, **options)
    assert (settings["cutout"], settings["mixup"]) == (cutout, mixup)


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        (3000, {}, (0.04, 2.5)),
        (3000, {"settings": {"warmup": 0.15}}, (0.15, 2.5)),
        (3000, {"epochs": 17}, (0.15, 1.8)),
        (3000, {"shape": FASHION, "epochs": 68}, (0.15, 1.8)),
        (4243, {}, (0.077, 2.12)),
        (6000, {}, (0.15, 1.8)),
    ],
)
def test_a_long_run_on_few_images_doubts_their_labels_sooner_and_more(rows, options, expected):
    settings = chosen(**{"shape": CIFAR} | options, rows=rows, effort="best")
    assert (settings["warmup"], settings["sharpness"]) == expected


@pytest.mark.parametrize(
    ("shape", "options", "epochs"),
    [
        (CIFAR, {"effort": "quick"}, 3),
        (FASHION, {"effort": "quick"}, 2),
        (FASHION, {}, 2),
        (CIFAR, {"epochs": 3}, 1),
        (CIFAR, {"effort": "quick", "settings": {"warmup": 0.15}}, 1),
    ],
)
def test_a_short_run_learns_from_the_labels_before_it_doubts_them(shape, options, epochs):
    settings = chosen(shape, **options)
    assert round(settings["warmup"] * settings["epochs"]) == epochs


def test_a_checkpoint_of_the_first_release_goes_on_under_its_own_rules(tmp_path, monkeypatch):
    def save_and_stop(self, name, snapshot):
        del self.identity["plan"]
        save(self, name, snapshot)
        raise Stopped(2)

    monkeypatch.chdir(tmp_path)
    np.savez("data.npz", x=np.random.default_rng(0).integers(256, size=(24, 40, 40), dtype=np.uint8), y=[0, 1] * 12)
    fit = ["fit", "data.npz", "--model", "convnet", "--epochs", "2", "--set", "cutout=true", "--out"]
    save = Checkpoints.save
    with monkeypatch.context() as patch:
        patch.setattr("steadfit.pipeline.job.make_plan", partial(make_plan, version=1))
        steadfit(*fit, "whole")
        patch.setattr(Checkpoints, "save", save_and_stop)
        steadfit(*fit, "resumed", status=130)
    steadfit(*fit, "resumed", "--resume")
    np.testing.assert_equal(*(load_file(f"{run}/model.safetensors") for run in ("resumed", "whole")))
