import numpy as np
import pandas as pd
import pytest

CLASSES = np.array(["cat", "dog", "owl"])


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def truth():
    return CLASSES[np.arange(90) % 3]


@pytest.fixture
def pets():
    centres = np.array([[10, 10], [20, 10], [10, 20]])[np.arange(90) % 3]
    size, weight = (centres + np.random.default_rng(0).normal(size=(90, 2))).round(2).T
    return pd.DataFrame({"id": [f"P-{row}" for row in range(90)], "size": size, "weight": weight})


@pytest.fixture
def opinions(truth):
    """Ann is always right. Bob calls half of the cats dogs, and Cyd joins him on five. Nobody saw the last row."""
    rows = np.arange(90)
    bob, cyd = (np.where(rows % step == 0, "dog", truth) for step in (6, 18))
    return pd.DataFrame({"ann": truth, "bob": bob, "cyd": cyd})[:-1].reindex(rows)


@pytest.fixture
def lines(opinions):
    return opinions.reset_index(names="row").melt("row", var_name="annotator", value_name="label").dropna()
