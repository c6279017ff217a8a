import os
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from commands import steadfit

from steadfit.run.folder import load_run, save_run

MARKUP = "</script><img src=x onerror=window.hacked=1>"
CLASSES = ["cat", "=SUM(A1)", MARKUP]


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Sixty rows, of which row i is given class i % 3 and the last none. The audit is set, so that tests know it."""
    folder, rows = tmp_path_factory.mktemp("trained"), np.arange(60)
    pd.DataFrame(
        {
            "text": [f"<script>window.hacked=1</script> note {i} is about {'abc'[i % 3] * 5}" for i in rows],
            "Key": [f"{i % 3}.{i % 7}0" for i in rows],
            "label": [CLASSES[i % 3] for i in rows[:-1]] + [""],
        }
    ).to_csv(folder / "data.csv", index=False)
    run = folder / "run"
    options = ["--method", "ce", "--model", "linear", "--epochs", "10", "--no-pretrained"]
    steadfit("fit", folder / "data.csv", "--out", run, *options)
    # Rows 0 to 5 are suspect, the first most, and the next class is suggested for them.
    p_wrong = np.r_[0.99, 0.95, 0.9, 0.85, 0.8, 0.75, np.full(53, 0.1), 0]
    fitted = load_run(run)
    table = fitted.audit.table.assign(
        suggested=[CLASSES[(i + (i < 6)) % 3] for i in rows],
        p_suggested=np.r_[p_wrong[:6], np.full(53, 0.9), 0.92],
        p_wrong=p_wrong,
        flagged=rows < 6,
    )
    save_run(run, replace(fitted, audit=replace(fitted.audit, table=table)), (run / "report.html").read_text("utf-8"))
    return folder


@pytest.fixture
def data(trained):
    return trained / "data.csv"


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained / "run", tmp_path / "run")


@pytest.fixture
def markup():
    return MARKUP


@pytest.fixture(scope="module")
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        (pytest.fail if "CI" in os.environ else pytest.skip)("Chromium is not on PATH.")
    from playwright.sync_api import sync_playwright

    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[f"--disable-{name}" for name in quiet])
