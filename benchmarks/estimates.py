"""The time that `steadfit fit --dry-run` foretells, beside the time that the fit then takes.

Both are by the clock, so other work on the machine should slow them alike. Each fit starts with an empty feature cache.
"""

import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import Record, arguments
from scale import STEADFIT, watched

# The first rows of each set that are used: two tables, text and photographs for an encoder, and images for convnet.
CASES = {"adult-sym20": None, "letters-sym20": None, "ag-news": 600, "cifar10": 150, "fashion10k-sym40": 1000}
SECONDS = {"s": 1, "min": 60, "h": 3600}


def first_rows(source: Path, rows: int | None, folder: Path) -> Path:
    if source.suffix == ".npz":
        np.savez(folder / source.name, **{name: values[:rows] for name, values in np.load(source).items()})
    else:
        pd.read_csv(source, dtype=str, keep_default_na=False)[:rows].to_csv(folder / source.name, index=False)
    return folder / source.name


def measure(data: Path, name: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["STEADFIT_CACHE"] = str(Path(folder, "cache"))
        train = first_rows(next((data / name).glob("train.*")), CASES[name], Path(folder))
        command = "fit", train, "--out", Path(folder, "run")
        plan = subprocess.check_output([*STEADFIT, *command, "--dry-run"], text=True)
        rows, amount, unit = re.search(r"Data: ([\d,]+) rows.*Time: about ([\d.]+) (\w+)", plan, re.DOTALL).groups()
        foretold = {"rows": int(rows.replace(",", "")), "estimate": float(amount) * SECONDS[unit]}
        return foretold | watched(*command)


if __name__ == "__main__":
    flags = arguments(__doc__, list(CASES), data=True)
    record = Record(flags.out, "estimates")
    for name in flags.only:
        record.measure(measure, flags.data, name, data=name)
