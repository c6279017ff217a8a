"""kill -9 at random moments of a fit, each followed by --resume, against a fit that was left alone."""

import multiprocessing
import random
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from common import Record, arguments
from sklearn.datasets import load_digits

from steadfit import noise
from steadfit.cli import main

KILLS = 20
METHODS = ("gss-sb", "co-teaching", "t-revision")  # one network, two networks, stages

# A process that has its imports behind it, so that the moments fall within the fit.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["__main__", "steadfit.workflow", "torch._dynamo"])


def fit(folder: Path, run: str, method: str, seconds: float | None = None) -> bool:
    """Whether it was still running after so many seconds, and was killed."""
    flags = f"--method {method} --model mlp --epochs 20 --noise-rate 0.3 --device cpu --resume".split()
    process = processes.Process(
        target=main, args=(["fit", str(folder / "data.npz"), "--out", str(folder / run), *flags],)
    )
    process.start()
    process.join(seconds)
    process.kill()
    process.join()
    return process.exitcode == -9


def survivals(method: str, folder: Path) -> dict[str, Any]:
    x, truth = load_digits(return_X_y=True)
    np.savez(folder / "data.npz", x=x, y=noise.symmetric(truth, 0.3))
    fit(folder, "warm", method)
    started = time.perf_counter()
    fit(folder, "alone", method)
    duration, moments = time.perf_counter() - started, random.Random(0)
    outcomes: list[tuple[bool, bool]] = []
    while len(outcomes) < KILLS:
        run = folder / str(moment := moments.uniform(0, duration))
        if fit(folder, run.name, method, moment):
            had_checkpoint = any(run.glob("checkpoints/*.checkpoint"))
            fit(folder, run.name, method)
            files = ("model.safetensors", "labels.csv")
            same = all((run / name).read_bytes() == (folder / "alone" / name).read_bytes() for name in files)
            outcomes.append((had_checkpoint, same))
    with_checkpoint, identical = map(sum, zip(*outcomes, strict=True))
    return {"kills": KILLS, "with_a_checkpoint": with_checkpoint, "identical": identical}


if __name__ == "__main__":
    flags = arguments(__doc__, METHODS)
    record = Record(flags.out, "kills")
    for method in flags.only:
        with tempfile.TemporaryDirectory() as folder:
            record.measure(survivals, method, Path(folder), method=method)
