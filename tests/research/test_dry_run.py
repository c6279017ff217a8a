import re
from pathlib import Path

import numpy as np
import pytest
from commands import refusal, steadfit

from steadfit.research.public_sets import how_to_get
from steadfit.research.recipe import read_recipe, shipped_names

RECIPE = """
data = ["blobs", "mnist", "pets"]
methods = ["ce", "co-teaching", { method = "s2e", set = { trials = 4, trial_length = 1.0 } }]
seeds = [0, 1]
model = "linear"
epochs = 3
noise_rate = 0.2
set = { validation = 0.25 }
"""


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("steadfit.research.dry_run.step_seconds", lambda job, rows: rows / 100)
    Path("recipe.toml").write_text(RECIPE)
    Path("data/blobs").mkdir(parents=True)
    for split in ("train", "test"):
        y = np.arange(200) % 2
        np.savez(f"data/blobs/{split}.npz", x=np.random.default_rng(0).normal(y[:, None], size=(200, 4)), y=y)


def planned(*flags):
    return re.sub(" +", " ", steadfit("bench", "recipe.toml", "--dry-run", *flags).out)


def test_it_lists_the_runs_with_their_time_and_how_to_get_what_is_missing():
    _, blobs, mnist, pets, total, get_mnist, get_pets = planned().split("\n\n")
    # Two seeds of three epochs on 150 rows at 10 ms each, and a third on top.
    assert "blobs: found" in blobs and "ce 2 runs 12 s" in blobs and "co-teaching 2 runs 24 s" in blobs
    assert (
        "mnist: missing" in mnist and "ce 2 runs 60 min" in mnist and "torchvision.datasets.MNIST('data'" in get_mnist
    )
    assert pets.endswith("s2e 2 runs") and "without pets" in total and str(Path("data/pets")) in get_pets
    assert sorted(path.name for path in Path().iterdir()) == ["data", "recipe.toml"]


def test_a_methods_further_trainings_are_counted():
    assert int(re.search(r"s2e 2 runs (\d+) min", planned("--only", "s2e", "--only", "blobs"))[1]) == 2


def test_finished_runs_are_left_out():
    steadfit("bench", "recipe.toml", "--only", "blobs", "--only", "ce", "--seed", 0)
    assert Path("results/recipe/results.md").exists()
    plan = planned("--only", "blobs", "--only", "ce")
    assert "1 run to do, 1 done already" in plan and "ce 1 run 6 s" in plan
    assert "epochs was 3 and is 2" in refusal("bench", "recipe.toml", "--dry-run", "--epochs", 2)


def test_every_set_of_a_shipped_recipe_comes_with_steadfit_or_with_directions():
    names = {run.data for name in shipped_names() for run in read_recipe(name).runs}
    assert {name for name in names if not how_to_get(name, Path("data"))} == {"digits"}
    assert "digits: found" in steadfit("bench", "digits", "--dry-run", "--only", "ce", "--rows", 100).out
