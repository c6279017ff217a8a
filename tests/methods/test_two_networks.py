"""That the methods with two networks do no harm on right labels, and that unlabelled rows earn their place."""

import numpy as np
import pytest
import torch
from sklearn.datasets import load_iris
from sklearn.preprocessing import scale

from steadfit import noise
from steadfit.data.batches import Inputs
from steadfit.methods.registry import METHODS
from steadfit.models.network import Ensemble
from steadfit.models.simple import MLP
from steadfit.ranks import Ranks
from steadfit.training.context import Task
from steadfit.training.engine import Runtime, train
from steadfit.training.recipe import Recipe


def accuracy(method, x, truth, labels, recipe, seed=0):
    """On the odd rows, after training on the even ones."""
    inputs, rows, classes = Inputs(x.astype(np.float32)), np.arange(len(x)), truth.max() + 1
    task = Task(inputs, labels, classes, rows[::2], rows[:0], float(np.mean(labels != truth)))
    runtime = Runtime(Ranks(torch.device("cpu")), seed)
    trained = train(task, method, recipe, lambda: MLP(inputs.shape, classes, [64, 64], 0), runtime)
    predicted = Ensemble(trained.networks)(inputs.take(torch.tensor(rows[1::2]))).argmax(1)
    return np.mean(predicted.numpy() == truth[1::2])


@pytest.mark.parametrize("name", [name for name, method in METHODS.items() if method.networks == 2])
def test_right_labels_lose_little(name):
    """One of iris's classes lies between the others: it is slow to be learned, and mixing them imitates it."""
    x, y = load_iris(return_X_y=True)
    assert accuracy(METHODS[name](), scale(x), y, y, Recipe(batch_size=16)) >= 0.92


@pytest.mark.parametrize("name", ["dividemix", "gss-ssl"])
def test_unlabelled_rows_help(name):
    """In so many dimensions, the rows with a right label are too few to show where the classes lie."""
    random, truth = np.random.default_rng(0), np.arange(600) // 2 % 4
    x = 0.4 * random.normal(size=(4, 64))[truth] + random.normal(size=(600, 64))
    problem = x, truth, noise.symmetric(truth, 0.5), Recipe(epochs=30, batch_size=60)
    gains = [
        accuracy(METHODS[name](), *problem, seed) - accuracy(METHODS[name](unlabelled_weight=0), *problem, seed)
        for seed in range(2)
    ]
    assert np.mean(gains) > 0.015


def test_gss_ssl_ends_with_the_norm_statistics_of_plain_rows():
    x, y = load_iris(return_X_y=True)
    inputs, rows = Inputs(x.astype(np.float32)), np.arange(len(x))
    task = Task(inputs, noise.symmetric(y, 0.5), 3, rows, rows[:0])
    recipe, runtime = Recipe(epochs=3, batch_size=150), Runtime(Ranks(torch.device("cpu")))
    for network in train(task, METHODS["gss-ssl"](), recipe, lambda: MLP([4], 3, [8], 0), runtime).networks:
        linear, norm = network.body[1][:2]
        torch.testing.assert_close(norm.running_var, linear(inputs.take(torch.tensor(rows))).var(0))
        assert norm.momentum == 0.1
