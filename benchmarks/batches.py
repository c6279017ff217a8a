"""A second batch with a new class: `banking-rules`, 50 checks, `refit --add later.csv`, and 20 more checks.

The queue is answered from the true labels, in rounds of ten. Each seed shuffles the rows, and so draws other ones.
"""

import argparse
import tempfile
import warnings
from contextlib import redirect_stdout, suppress
from io import StringIO
from pathlib import Path
from typing import Any

import pandas as pd
from common import Record, arguments

import steadfit
from steadfit.cli import main
from steadfit.errors import DataWarning

NAME, ROUND, FIRST_CHECKS, LATER_CHECKS = "banking-rules", 10, 50, 20


def command(*words: object) -> None:
    with redirect_stdout(StringIO()), suppress(SystemExit):
        main(list(map(str, words)))


def checked(run: Path, truth: pd.Series, count: int) -> steadfit.Classifier:
    model = steadfit.load(run)
    for _ in range(count // ROUND):
        queue = model.queue(ROUND)
        model.learn(dict(zip(queue["row"], truth[queue["id"]], strict=True)))
    model.save(run, overwrite=True)
    return model


def two_batches(flags: argparse.Namespace, effort: str, seed: int) -> dict[str, Any]:
    def read(name: str) -> pd.DataFrame:
        return pd.read_csv(flags.data / NAME / f"{name}.csv")

    first, later, test = read("train"), read("later"), read("later-test")
    truth = pd.concat([read("truth"), read("later-truth")])["label"].set_axis(pd.concat([first, later])["ticket_id"])
    with tempfile.TemporaryDirectory() as name:
        folder, run = Path(name), Path(name) / "run"
        for file, table in (("first.csv", first), ("later.csv", later)):
            table.sample(frac=1, random_state=seed).to_csv(folder / file, index=False)
        device = ["--device", flags.device] if flags.device else []
        command("fit", folder / "first.csv", "--out", run, "--effort", effort, "--seed", seed, *device)
        known = checked(run, truth, FIRST_CHECKS).classes_
        command("refit", run, "--add", folder / "later.csv", *device)
        added = steadfit.load(run)
        model = checked(run, truth, LATER_CHECKS)
    audit = added.audit_
    is_right_and_new = ~audit["given"].isin(known) & (audit["given"] == audit["id"].map(truth))
    return {
        "new_class_flagged": float(audit["flagged"][is_right_and_new].mean()),
        "accuracy_when_added": added.score(test[["text"]], test["label"]),
        "checks_in_batch": int(model.checked_["id"].isin(later["ticket_id"]).sum()),
        "accuracy": model.score(test[["text"]], test["label"]),
    }


if __name__ == "__main__":
    flags = arguments(__doc__, ["standard", "quick"], data=True, seeds=3)
    warnings.simplefilter("ignore", DataWarning)
    record = Record(flags.out, "batches")
    for effort in flags.only:
        for seed in flags.seeds:
            record.measure(two_batches, flags, effort, seed, effort=effort, seed=seed)
    record.print_means(["effort"], ["new_class_flagged", "accuracy_when_added", "checks_in_batch", "accuracy"])
