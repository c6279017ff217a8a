"""Makes the runs in stored/, which every later version must open: python tests/run/make_stored_runs.py

Each format has a folder of its own. Once a format is released, leave its folder as it is.
"""

import json
import shutil
from contextlib import chdir, suppress
from pathlib import Path

import numpy as np
import pandas as pd

from steadfit.cli import main
from steadfit.run.folder import FORMAT

ROWS, NAMES = np.arange(90), np.array(["cat", "dog", "owl"])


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
    Path("answers.csv").write_text("row,label,sampled\n0,cat,false\n1,dog,true\n")


if __name__ == "__main__":
    folder = Path(__file__).parent / "stored" / f"format-{FORMAT}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    with chdir(folder):
        write_data()
        for data, options in (
            ("table.csv", "--set width=8 --set folds=2"),
            ("text.csv", ""),
            ("images.npz", "--set width=8"),
        ):
            run = Path(data).stem
            steadfit(f"fit {data} --out {run} --no-pretrained --checked answers.csv {options}")
            steadfit(f"predict {run} {data} --out {run}-expected.csv --probabilities")
            description = json.loads(Path(run, "run.json").read_text())
            description["data"]["path"] = data
            Path(run, "run.json").write_text(json.dumps(description, indent=2) + "\n")
        for path in [Path("answers.csv"), *Path().glob("*/.*.lock")]:
            path.unlink()
