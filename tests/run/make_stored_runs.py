"""Makes a folder in stored/, which every later version must open: python tests/run/make_stored_runs.py NAME

Run it with the version that is to be pinned. Once that is released, leave its folder as it is.
"""

import json
import os
import signal
import sys
from contextlib import chdir, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from steadfit.cli import main
from steadfit.training.checkpoints import Checkpoints

ROWS, NAMES = np.arange(90), np.array(["cat", "dog", "owl"])
FITS = {
    "table": "table.csv --checked answers.csv --set width=8 --set folds=2",
    "text": "text.csv --checked answers.csv",
    "images": "images.npz --checked answers.csv --set width=8",
    "votes": "table.csv --votes votes.csv --checked answers.csv --set width=8 --set folds=2",
    "named": "table.csv --method co-teaching --model mlp --set width=8 --noise-rate 0.1 --epochs 12 --test table.csv",
}
# In the subfolder further/, each with data of its own.
FURTHER = {
    "sites": "sites.csv --source site",
    "tags": "tags.csv --target tags",
    "numbers": "numbers.csv --target number",
}
INTERRUPTED = {
    "halted-gss": "table.csv --method gss-sb --model mlp --set width=8 --epochs 12",
    "halted-auto": "table.csv --set width=8 --set folds=2",
}


def steadfit(command: str) -> None:
    with suppress(SystemExit):
        main(command.split())


def write_data() -> None:
    random, truth = np.random.default_rng(0), ROWS % 3
    labels = NAMES[(truth + (ROWS % 10 == 0)) % 3]
    columns = {
        "size": (4 * truth + random.normal(size=90)).round(2),
        "shop": random.choice(["north", "south"], 90),
        "day": pd.date_range("2024-01-01", periods=90),
    }
    pd.DataFrame(columns | {"label": labels}).to_csv("table.csv", index=False)
    texts = [f"it {('purrs', 'barks', 'hoots')[row % 3]} on day {row}" for row in ROWS]
    pd.DataFrame({"text": texts, "label": labels}).to_csv("text.csv", index=False)
    pixels = random.integers(0, 100, (90, 8, 8, 3), np.uint8)
    pixels[ROWS, :, :, truth] += 150
    np.savez_compressed("images.npz", x=pixels, y=labels)
    votes = {"ann": labels, "bob": labels, "cyd": NAMES[truth]}
    pd.DataFrame(votes).to_csv("votes.csv", index=False)
    Path("answers.csv").write_text("row,label,sampled\n0,cat,false\n1,dog,true\n")


def write_further_data() -> None:
    random, rows = np.random.default_rng(0), np.arange(300)
    size, site = random.normal(size=300).round(2), np.array(["north", "south", "west"])[rows % 3]
    is_flipped = (site == "west") & (random.random(300) < 0.4)
    labels = {
        "sites": np.where((size > 0) != is_flipped, "cat", "dog"),
        "tags": np.select([size > 0.5, size > -0.5], ["cat|dog", "dog"], "owl"),
        "numbers": ((20 + 3 * size + random.normal(0, 0.2, 300)) * np.where(rows % 30 == 0, 10, 1)).round(2),
    }
    for name, label in labels.items():
        pd.DataFrame({"size": size, "site": site, "label": label}).to_csv(f"{name}.csv", index=False)


def finished(run: str, command: str) -> None:
    data = command.split()[0]
    steadfit(f"fit {command} --out {run} --no-pretrained")
    steadfit(f"predict {run} {data} --out {run}-expected.csv {'--probabilities' * ('number' not in command)}")
    manifest = Path(run, "run.json")
    manifest.write_text(manifest.read_text().replace(f"{Path.cwd()}/", ""))  # so that the paths hold anywhere


def interrupted(run: str, command: str) -> None:
    """Ctrl-C after the first epoch, which leaves a checkpoint in the middle of the second."""

    def stop(_: Checkpoints) -> bool:
        os.kill(os.getpid(), signal.SIGINT)
        return False

    with patch.object(Checkpoints, "is_due", stop):
        steadfit(f"fit {command} --out {run} --no-pretrained")
    steadfit(f"fit {command} --out {run}-whole --no-pretrained")
    steadfit(f"predict {run}-whole table.csv --out {run}-expected.csv --probabilities")
    for path in Path(f"{run}-whole").iterdir():
        path.unlink()
    Path(f"{run}-whole").rmdir()


if __name__ == "__main__":
    folder = Path(__file__).parent / "stored" / sys.argv[1]
    folder.mkdir(parents=True)
    with chdir(folder):
        write_data()
        for run, command in FITS.items():
            finished(run, command)
        for run, command in INTERRUPTED.items():
            interrupted(run, command)
        Path("commands.json").write_text(json.dumps(FITS | INTERRUPTED, indent=2) + "\n")
        Path("further").mkdir()
        with chdir("further"):
            write_further_data()
            for run, command in FURTHER.items():
                finished(run, f"{command} --effort quick")
        for path in [Path("answers.csv"), *Path().rglob(".*.lock")]:
            path.unlink()
