"""Exported ONNX files beside `predict`, and how soon `predict` starts."""

import subprocess
import sys
import time

import numpy as np
import onnxruntime
from common import Record, arguments

from steadfit.data.examples import Columns
from steadfit.io.read import read_data
from steadfit.onnx_export.comparison import file_inputs
from steadfit.onnx_export.file import export_onnx
from steadfit.pipeline.fit import fit
from steadfit.pipeline.job import prepare
from steadfit.pipeline.options import Options
from steadfit.ranks import Ranks
from steadfit.run.folder import save_run
from steadfit.run.loading import load_predictor
from steadfit.training.engine import Runtime

# The first rows of training and test data that are used; an encoder's few say as much as many would.
ROWS = {
    "adult-sym20": (None, None),
    "spambase": (None, None),
    "wine-quality": (None, None),
    "letters-sym20": (None, None),
    "cifar10n-worst-features": (2000, 2000),
    "ag-news": (300, 40),
    "cifar10": (100, 20),
}
TIMED_ROWS, STARTS = 300, 5


def measure(flags, name):
    run, ranks, (train_rows, test_rows) = flags.out / "serving" / name, Ranks.alone("cpu"), ROWS[name]
    train, test = (next((flags.data / name).glob(f"{part}.*")) for part in ("train", "test"))
    if not (run / "run.json").exists():
        run.mkdir(parents=True, exist_ok=True)
        save_run(
            run, fit(prepare(read_data(train, Columns()).taken(slice(train_rows)), Options(), Runtime(ranks, 0))), ""
        )
    export_onnx(run, file := run / "model.onnx")
    predictor, options = load_predictor(run), onnxruntime.SessionOptions()
    examples = read_data(test, Columns(), schema=predictor.schema).taken(slice(test_rows))
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)
    feed, seconds = file_inputs(session, predictor, examples), []
    difference = np.abs(session.run(None, feed)[0] - predictor.probabilities(examples, ranks)).max()
    for row in range(min(TIMED_ROWS, len(examples))):
        one, started = {key: values[row : row + 1] for key, values in feed.items()}, time.perf_counter()
        session.run(None, one)
        seconds.append(time.perf_counter() - started)
    figures = {"difference": float(difference), "ms": 1000 * np.median(seconds), "MB": file.stat().st_size / 1e6}
    return figures | (start_up(run, test) if name == "adult-sym20" else {})


def start_up(run, table):
    """Median seconds of a whole process."""
    (run / "row.csv").write_text("".join(table.read_text().splitlines(keepends=True)[:2]))
    commands = {
        "imports": ["-c", "import torch, pandas"],
        "predict": ["-m", "steadfit", "predict", run, run / "row.csv", "--out", run / "predicted.csv"],
    }
    seconds = {name: [] for name in commands}
    for name in list(commands) * STARTS:
        started = time.perf_counter()
        subprocess.run([sys.executable, *commands[name]], check=True, capture_output=True)
        seconds[name].append(time.perf_counter() - started)
    return {f"{name}_seconds": np.median(each) for name, each in seconds.items()}


if __name__ == "__main__":
    flags = arguments(__doc__, list(ROWS), data=True)
    record = Record(flags.out, "serving")
    for name in flags.only:
        record.measure(measure, flags, name, data=name)
