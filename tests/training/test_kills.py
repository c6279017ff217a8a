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
from processes import started

from steadfit import noise

TORCHRUN = ["torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    truth = np.arange(200) % 3
    np.savez("data.npz", x=np.random.default_rng(0).normal(3 * np.eye(3, 8)[truth]), y=noise.symmetric(truth, 0.3))


def fit(method, run="run"):
    small = "--model mlp --epochs 20 --effort quick --set width=16 --set batch_size=20"
    return f"fit data.npz --out {run} --method {method} {small} --noise-rate 0.3 --device cpu".split()


def wait_for_a_checkpoint(is_alive, errors):
    while not any(Path("run/checkpoints").glob("[!.]*.checkpoint")):
        assert is_alive(), errors.read()
        time.sleep(0.005)


def training(method):
    command = started(*fit(method), watched="stderr")
    wait_for_a_checkpoint(command.process.is_alive, command.printed)
    return command


def assert_same_results():
    for name in ("model.safetensors", "labels.csv"):
        assert Path("run", name).read_bytes() == Path("alone", name).read_bytes()
    assert not Path("run/checkpoints").exists()


@pytest.mark.parametrize(("method", "delay"), [("gss-sb", 0), ("co-teaching", 0.1), ("t-revision", 0.15)])
def test_a_killed_fit_resumes_to_the_same_weights(method, delay):
    command = training(method)
    time.sleep(delay)
    assert command.stopped_by(signal.SIGKILL)[0] == -signal.SIGKILL
    steadfit(*fit(method), "--resume")
    steadfit(*fit(method, "alone"))
    assert_same_results()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_exits(number):
    status, messages = training("cdr").stopped_by(number)
    assert status == 128 + number and "--resume" in messages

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
    launcher = [sys.executable, "-m", *TORCHRUN, "--local-addr=127.0.0.1", "--max-restarts=1"]
    process = psutil.Popen([*launcher, "-m", "steadfit", *fit("gss-sb")], stderr=subprocess.PIPE, text=True)
    wait_for_a_checkpoint(lambda: process.poll() is None, process.stderr)
    os.kill(process.children()[-1].pid, signal.SIGKILL)
    messages = process.communicate(timeout=200)[1]
    assert process.returncode == 0, messages
    assert messages.count("Data: 200 rows") == 2  # once for each attempt, by one rank
    assert len(Path("run/history.csv").read_text().splitlines()) == 1 + 20
