"""Time and memory of `steadfit fit` on large seeded data, of which 20% of the labels are wrong."""

import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
from common import Record, arguments
from PIL import Image
from sklearn.metrics import f1_score

from steadfit import Classifier, noise

STEADFIT = [sys.executable, "-m", "steadfit"]
TEST_ROWS = 10_000


def watched(*command: object) -> dict[str, float]:
    """Resident memory counts the pages of a mapped file, which the system can drop at will. Private memory does not."""
    started, resident, private = time.perf_counter(), 0, 0
    process = psutil.Popen([*STEADFIT, *map(str, command)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        memory = process.memory_info()
        resident, private = max(resident, memory.rss), max(private, memory.rss - getattr(memory, "shared", 0))
        time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return {"seconds": time.perf_counter() - started, "resident_gib": resident / 2**30, "private_gib": private / 2**30}


def gaussian_rows(rows: int, features: int, classes: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    centres, random = (
        np.random.default_rng(0).standard_normal((classes, features), np.float32),
        np.random.default_rng(seed),
    )
    truth = random.integers(classes, size=rows)
    x = random.standard_normal((rows, features), np.float32)
    x += centres[truth]
    return x, truth


def gaussian(rows: int, features: int, classes: int, folder: Path) -> dict[str, Any]:
    x, truth = gaussian_rows(rows, features, classes, seed=1)
    labels = noise.symmetric(truth, 0.2)
    np.savez(folder / "train.npz", x=x, y=labels)
    x, y = gaussian_rows(TEST_ROWS, features, classes, seed=2)
    np.savez(folder / "test.npz", x=x, y=y)
    cost = watched("fit", folder / "train.npz", "--out", folder / "run", "--effort", "quick")
    scores = subprocess.check_output([*STEADFIT, "evaluate", folder / "run", folder / "test.npz", "--json"])
    flagged = pd.read_csv(folder / "run" / "labels.csv").sort_values("row")["flagged"]
    return cost | {"accuracy": json.loads(scores)["accuracy"], "f1": f1_score(labels != truth, flagged)}


def jpegs(count: int, folder: Path) -> dict[str, Any]:
    random = np.random.default_rng(0)
    truth = random.integers(3, size=count)
    for row, label in enumerate(noise.symmetric(truth, 0.2)):
        pixels = random.integers(0, 128, (12, 12, 3), np.uint8)
        pixels[:, :, truth[row]] += 100
        (folder / "images" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).resize((96, 96)).save(folder / "images" / str(label) / f"{row}.jpg")
    flags = ["--no-pretrained", "--epochs", 1, "--set", "width=8"]
    return watched("fit", folder / "images", "--out", folder / "run", *flags)


def leading_entries(method: str, _: Path) -> dict[str, Any]:
    """On 300 classes that overlap, with each row's state cut to its leading entries, and whole."""
    from steadfit.training import context

    (x, truth), test = gaussian_rows(15_000, 32, 300, seed=1), gaussian_rows(TEST_ROWS, 32, 300, seed=2)
    accuracies, budget = {}, context.BYTES_PER_ROW
    for name, context.BYTES_PER_ROW in (("whole", 10**6), ("leading", budget)):
        accuracies[name] = Classifier(method, "mlp").fit(x, noise.symmetric(truth, 0.2)).score(*test)
    return accuracies


PARTS = {
    "200000x128x5000": partial(gaussian, 200_000, 128, 5000),
    "100000x384x14": partial(gaussian, 100_000, 384, 14),
    "1000000x384x14": partial(gaussian, 1_000_000, 384, 14),
    "25000-jpegs": partial(jpegs, 25_000),
    "100000-jpegs": partial(jpegs, 100_000),
    "leading-gss-sb": partial(leading_entries, "gss-sb"),
    "leading-elr": partial(leading_entries, "elr"),
}

if __name__ == "__main__":
    flags = arguments(__doc__, list(PARTS))
    record = Record(flags.out, "scale")
    for part in flags.only:
        with tempfile.TemporaryDirectory() as folder:
            record.measure(PARTS[part], Path(folder), part=part)
