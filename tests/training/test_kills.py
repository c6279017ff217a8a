"""Real signals to real processes. benchmarks/kills.py does the same at many more moments."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from commands import refusal, steadfit
from sklearn.datasets import load_digits

from steadfit import noise

TORCHRUN = ["torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]


@pytest.fixture(autouse=True)
def digits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, truth = load_digits(return_X_y=True)
    np.savez("data.npz", x=x, y=noise.symmetric(truth, 0.3))


def fit(method, run="run"):
    return f"fit data.npz --out {run} --method {method} --model mlp --epochs 20 --noise-rate 0.3 --device cpu".split()


def started(*arguments):
    """Returns once it has written a checkpoint."""
    process = psutil.Popen([sys.executable, "-m", *arguments], stderr=subprocess.PIPE, text=True)
    while not any(Path("run/checkpoints").glob("[!.]*.checkpoint")):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)
    return process


def assert_same_results():
    for name in ("model.safetensors", "labels.csv"):
        assert Path("run", name).read_bytes() == Path("alone", name).read_bytes()
    assert not Path("run/checkpoints").exists()


@pytest.mark.parametrize(("method", "delay"), [("gss-sb", 0.05), ("co-teaching", 0.2), ("t-revision", 0.3)])
def test_a_killed_fit_resumes_to_the_same_weights(method, delay):
    process = started("steadfit", *fit(method))
    time.sleep(delay)
    process.kill()
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    steadfit(*fit(method), "--resume")
    steadfit(*fit(method, "alone"))
    assert_same_results()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_exits(number):
    process = started("steadfit", *fit("cdr"))
    process.send_signal(number)
    assert "--resume" in process.communicate()[1]
    assert process.returncode == 128 + number

    assert "unfinished fit" in refusal(*fit("cdr"))
    assert "seed = 0, not 1" in refusal(*fit("cdr"), "--resume", "--seed", 1)
    Path("data.npz").rename("kept.npz")
    np.savez("data.npz", x=np.load("kept.npz")["x"] + 1, y=np.load("kept.npz")["y"])
    assert "made with data = " in refusal(*fit("cdr"), "--resume")
    Path("kept.npz").replace("data.npz")

    steadfit(*fit("cdr"), "--resume")
    steadfit(*fit("cdr", "alone"))
    assert_same_results()


def test_torchrun_recovers_a_killed_rank():
    process = started(*TORCHRUN, "--local-addr=127.0.0.1", "--max-restarts=1", "-m", "steadfit", *fit("gss-sb"))
    os.kill(process.children()[-1].pid, signal.SIGKILL)
    messages = process.communicate(timeout=200)[1]
    assert process.returncode == 0, messages
    assert messages.count("Data: 1,797 rows") == 2  # once for each attempt, by one rank
    assert len(Path("run/history.csv").read_text().splitlines()) == 1 + 20
