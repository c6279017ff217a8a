import builtins
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from steadfit import Classifier, load
from steadfit.errors import InputError

STORED = Path(__file__).parents[1] / "run" / "stored" / "format-2"


def test_without_openmp_a_fit_says_what_to_install_and_stored_trees_still_predict(monkeypatch):
    def without_openmp(name, *arguments, **keywords):
        if name == "lightgbm":
            raise OSError("dlopen(lib_lightgbm.dylib, 0x0006): Library not loaded: @rpath/libomp.dylib")
        return original(name, *arguments, **keywords)

    original, table = builtins.__import__, pd.read_csv(STORED / "table.csv")
    monkeypatch.setattr(builtins, "__import__", without_openmp)
    with pytest.raises(InputError, match="brew install libomp"):
        Classifier(effort="quick").fit(table, "label")
    assert "boosted trees" in (STORED / "table" / "run.json").read_text()
    expected = pd.read_csv(STORED / "table-expected.csv").iloc[:, 4:]
    np.testing.assert_allclose(load(STORED / "table").predict_proba(table), expected, atol=1e-4)
