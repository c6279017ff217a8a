import shutil

import numpy as np
import pandas as pd
import pytest
from commands import steadfit


@pytest.fixture(scope="session")
def _pets():
    rows = np.arange(90)
    centres, names = np.array([[10, 10], [20, 10], [10, 20]]), np.array(["cat", "dog", "owl"])
    size, weight = (centres[rows % 3] + np.random.default_rng(0).normal(size=(90, 2))).round(2).T
    labels = names[(rows + (rows % 10 == 0)) % 3]
    return pd.DataFrame({"id": [f"P-{row}" for row in rows], "size": size, "weight": weight, "label": labels})


@pytest.fixture
def pets(_pets):
    """Ninety rows, which are a cat, a dog and an owl in turn. Every tenth is labelled as the next."""
    return _pets.copy()


@pytest.fixture
def truth():
    return ["cat", "dog", "owl"] * 30


@pytest.fixture(scope="session")
def trained(_pets, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    _pets.to_csv(folder / "pets.csv", index=False)
    steadfit("fit", folder / "pets.csv", "--out", folder / "run", "--effort", "quick")
    return folder


@pytest.fixture(autouse=True)
def workplace(trained, tmp_path, monkeypatch):
    """Each test works in a folder with pets.csv and its `run`."""
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
