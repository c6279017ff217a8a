"""Time and memory of `steadfit fit` on large seeded data, of which 20% of the labels are wrong.

The mixed tables get the default effort, and the Gaussian classes (rows x features x classes) `--effort quick`.
"""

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
        memory, used = process.memory_info(), process.cpu_times()
        resident, private = max(resident, memory.rss), max(private, memory.rss - getattr(memory, "shared", 0))
        time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    times = {"seconds": time.perf_counter() - started, "processor_seconds": used.user + used.system}
    return times | {"resident_gib": resident / 2**30, "private_gib": private / 2**30}


def judged(run: Path, test: Path, is_wrong: np.ndarray) -> dict[str, float]:
    scores = subprocess.check_output([*STEADFIT, "evaluate", run, test, "--json"])
    flagged = pd.read_csv(run / "labels.csv").sort_values("row")["flagged"]
    return {"accuracy": json.loads(scores)["accuracy"], "f1": f1_score(is_wrong, flagged)}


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
    return cost | judged(folder / "run", folder / "test.npz", labels != truth)


def orders(rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Eight numbers, three narrow and two wide categories and a date, with gaps. Two numbers say nothing."""
    effects, random = np.random.default_rng(0), np.random.default_rng(seed)
    x, days = random.normal(size=(rows, 8)), random.integers(730, size=rows)
    logits = np.c_[x[:, 0] + x[:, 1] * x[:, 2], 2 * np.sin(2 * x[:, 3]), 2 * (x[:, 4] > 0.5) - x[:, 5] + (days % 7 < 2)]
    table = pd.DataFrame(np.c_[x[:, :5], np.exp(x[:, 5:])].round(3)).add_prefix("x")
    for name, count in {"channel": 3, "plan": 6, "region": 12, "city": 300, "product": 5000}.items():
        shares = 1 / np.arange(3, count + 3)
        values = random.choice(count, rows, p=shares / shares.sum())
        logits += effects.normal(scale=0.7, size=(count, 3))[values]
        table[name] = np.char.add(f"{name}-", values.astype(str))
    table["ordered"] = np.datetime64("2024-01-01") + days
    for name in ("x1", "x5", "plan", "city"):
        table[name] = table[name].mask(random.random(rows) < 0.05)
    return table, (3 * logits + random.gumbel(size=logits.shape)).argmax(1)


def mixed(rows: int, folder: Path) -> dict[str, Any]:
    (table, truth), (test, test_truth) = orders(rows, seed=1), orders(TEST_ROWS, seed=2)
    labels = noise.symmetric(truth, 0.2)
    table.assign(label=labels).to_csv(folder / "train.csv", index=False)
    test.assign(label=test_truth).to_csv(folder / "test.csv", index=False)
    cost = watched("fit", folder / "train.csv", "--out", folder / "run")
    return cost | judged(folder / "run", folder / "test.csv", labels != truth)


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
    **{f"{rows}-mixed": partial(mixed, rows) for rows in (2000, 20_000, 200_000)},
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
