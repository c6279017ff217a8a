import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from steadfit.methods.registry import METHODS

NAMES = ["auto", "stack", *(name for name, method in METHODS.items() if method.__module__.startswith("steadfit."))]


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    torchrun = "torch.distributed.run --nproc-per-node=2 --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0"
    script = Path(__file__).with_name("two_ranks.py")
    command = [sys.executable, "-m", *torchrun.split(), "--local-addr=127.0.0.1", script]
    subprocess.run(command, cwd=folder, check=True, timeout=400)
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]


@pytest.mark.parametrize("name", NAMES)
def test_ranks_end_with_the_same_weights_and_row_state(outcomes, name):
    assert outcomes[0][name] == outcomes[1][name]
    assert np.mean(np.argmax(outcomes[0][name]["probabilities"], 1) == np.arange(301) % 3) > 0.8


def test_cdr_ranks_the_gradient_of_the_whole_batch(outcomes):
    shared, alone = (outcomes[0][name]["probabilities"] for name in ("linear", "linear alone"))
    np.testing.assert_allclose(shared, alone, atol=1e-4)
