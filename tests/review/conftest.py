import copy
import shutil

import numpy as np
import pandas as pd
import pytest
from commands import steadfit
from report.conftest import chromium, data, markup, trained  # noqa: F401
from safetensors.torch import load_file, save_file

from steadfit import Classifier


@pytest.fixture
def run(trained, tmp_path):  # noqa: F811
    """Without beliefs, like a RUN of the first release, so that its audit alone says which rows are suspect."""
    run = shutil.copytree(trained / "run", tmp_path / "run")
    tensors = {name: each.clone() for name, each in load_file(run / "model.safetensors").items()}
    save_file({name: each for name, each in tensors.items() if "beliefs" not in name}, run / "model.safetensors")
    return run


def ruled_rows(count, seed):
    """Six clusters in three classes. A rule gives all of one cluster the wrong label, so the labels look clean."""
    random = np.random.default_rng(seed)
    clusters = random.integers(6, size=count)
    x = 5 * np.eye(14)[clusters] + random.normal(size=(count, 14))
    names, index = np.array(["ant", "bee", "fly"]), random.permutation(count) + 100
    frame = pd.DataFrame(x.round(2), index, [f"c{i}" for i in range(14)])
    given = np.where(clusters == 3, 1, clusters % 3)
    return frame, pd.Series(names[given], index), pd.Series(names[clusters % 3], index)


@pytest.fixture(scope="session")
def ruled():
    """The inputs, the given labels and the true ones, under a shuffled index."""
    return ruled_rows(400, 0)


@pytest.fixture(scope="session")
def unseen():
    return ruled_rows(300, 1)[::2]


@pytest.fixture(scope="session")
def _ruled_run(ruled, unseen, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ruled")
    for name, (x, labels) in {"data": ruled[:2], "test": unseen}.items():
        x.assign(label=labels).to_csv(folder / f"{name}.csv", index=False)
    steadfit("fit", folder / "data.csv", "--out", folder / "run", "--effort", "quick", "--test", folder / "test.csv")
    return folder / "run"


@pytest.fixture
def ruled_run(_ruled_run, tmp_path):
    return shutil.copytree(_ruled_run, tmp_path / "ruled")


@pytest.fixture(scope="session")
def _model(ruled):
    return Classifier(effort="quick").fit(*ruled[:2])


@pytest.fixture
def model(_model):
    return copy.deepcopy(_model)


@pytest.fixture(scope="session")
def with_copies(ruled):
    """A model of 100 rows, and of 15 more that are one input between two classes."""
    x, labels = ruled[0][:100].reset_index(drop=True), ruled[2][:100].tolist()
    between = pd.DataFrame([[2.5, 2.5] + [0.0] * 12] * 15, columns=x.columns)
    return Classifier(effort="quick").fit(pd.concat([x, between], ignore_index=True), labels + ["ant"] * 15)
