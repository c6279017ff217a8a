"""The defaults beside LightGBM and cleanlab, on thirty tables with right and with wrong labels.

LightGBM is the mean of five early-stopped folds on the features that steadfit made, and cleanlab is `find_label_issues`
on their out-of-fold probabilities. Each then has 100 rows checked: our queue's, or cleanlab's most suspect. Times are
processor seconds, so run it on one thread.

The baselines have a record of their own, so deleting panel.jsonl measures only steadfit again.
"""

import argparse
import itertools
import re
import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from checks import GOAL, Simulation
from cleanlab.filter import find_label_issues
from common import CLEAN, Record, Trial, trial
from peers import matrix
from public_tables import PANEL_TABLES, SET_ASIDE
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedKFold
from tags_and_numbers import SETS as OTHER_TARGETS

from steadfit.data.labels import match_labels
from steadfit.errors import DataWarning
from steadfit.pipeline.fit import fit
from steadfit.pipeline.job import prepare
from steadfit.pipeline.options import Options

BOOSTING = {"learning_rate": 0.07, "num_leaves": 15, "verbose": -1, "num_threads": 1}


def judged(this: Trial, probabilities: np.ndarray) -> dict[str, float]:
    labels = match_labels(this.test.labels, this.job.classes)[0]
    chances = np.pad(probabilities, [(0, 0), (0, labels.max() + 1)])[np.arange(len(labels)), labels]
    return {"accuracy": np.mean(probabilities.argmax(1) == labels), "log_loss": -np.log(chances.clip(1e-6)).mean()}


def ours(this: Trial, options: Options) -> dict[str, Any]:
    started = time.process_time()
    fitted = fit(prepare(this.job.examples, options, replace(this.job.runtime, seed=options.seed)))
    seconds, predictor, ranks = time.process_time() - started, fitted.predictor, this.job.runtime.ranks
    figures, many = (
        judged(this, predictor.probabilities(this.test, ranks)),
        this.test.taken(np.arange(5000) % len(this.test)),
    )
    started = time.process_time()
    predictor.probabilities(many, ranks)
    predict_seconds, table, (low, high) = time.process_time() - started, fitted.audit.table, fitted.audit.noise_range
    simulation = Simulation(this)
    vars(simulation)["first"] = fitted
    if this.is_wrong.any():
        state = simulation.after(options.seed)
        figures["f1_checked"] = f1_after_checks(this, state.audit.table["flagged"], state.checks.positions)
    return figures | {
        "predict_seconds": predict_seconds,
        "seconds": seconds,
        "megabytes": sum(tensor.nbytes for tensor in predictor.model.state_dict().values()) / 1e6,
        "model": fitted.facts.model,
        **found(this, table["flagged"].to_numpy(), table["p_wrong"].to_numpy()),
        "p_flagged": table["p_wrong"][table["flagged"]].mean(),
        "rate": fitted.audit.noise_rate,
        "low": low,
        "high": high,
    }


def peers(this: Trial) -> dict[str, Any]:
    job, classes = this.job, len(this.job.classes)
    x, x_test = matrix(job.inputs), matrix(job.plan.representation.transform(this.test, job.runtime.ranks))
    labelled, started = np.flatnonzero(job.labels >= 0), time.process_time()
    parameters = BOOSTING | (
        {"objective": "binary"} if classes == 2 else {"objective": "multiclass", "num_class": classes}
    )
    boosters, out_of_fold = [], np.zeros((len(job.labels), classes))

    def predicted(booster: lightgbm.Booster, rows: Any) -> np.ndarray:
        p = booster.predict(rows, num_threads=1)
        return np.column_stack([1 - p, p]) if classes == 2 else p

    for parts in StratifiedKFold(5, shuffle=True, random_state=0).split(labelled, job.labels[labelled]):
        train, held = (labelled[part] for part in parts)
        data, stop = lightgbm.Dataset(x[train], job.labels[train]), lightgbm.early_stopping(30, verbose=False)
        boosters.append(
            lightgbm.train(parameters, data, 1000, [data.create_valid(x[held], job.labels[held])], callbacks=[stop])
        )
        out_of_fold[held] = predicted(boosters[-1], x[held])
    seconds, many = time.process_time() - started, x_test[np.arange(5000) % x_test.shape[0]]
    started = time.process_time()
    for booster in boosters:
        predicted(booster, many)
    times = {"seconds": seconds, "predict_seconds": time.process_time() - started}
    is_issue = np.zeros(len(job.labels), bool)
    is_issue[labelled] = find_label_issues(job.labels[labelled], out_of_fold[labelled], n_jobs=1)
    suspicion = 1 - out_of_fold[np.arange(len(is_issue)), job.labels]
    if this.is_wrong.any():
        times["f1_checked"] = f1_after_checks(this, is_issue, np.lexsort((-suspicion, ~is_issue))[:GOAL])
    return times | judged(this, np.mean([predicted(b, x_test) for b in boosters], 0)) | found(this, is_issue, suspicion)


def f1_after_checks(this: Trial, flagged: Any, checked: np.ndarray) -> float:
    """A checked row counts as flagged if its label is wrong."""
    flagged, among = np.array(flagged), this.job.labels >= 0
    flagged[checked] = this.is_wrong[checked]
    return f1_score(this.is_wrong[among], flagged[among])


def found(this: Trial, flagged: np.ndarray, suspicion: np.ndarray) -> dict[str, Any]:
    among = this.job.labels >= 0
    return this.detection(flagged, suspicion, among) | {
        "precision": this.is_wrong[flagged].mean() if flagged.any() else None,
        "true_rate": this.is_wrong[among].mean(),
    }


def print_table(record: Record, baselines: Record, arm: str, names: list[str]) -> None:
    lines = pd.DataFrame(record.lines()).query("data in @names and arm == @arm").reindex(columns=["data", *FIGURES])
    theirs = pd.DataFrame(baselines.lines()).reindex(columns=["data", *FIGURES]).set_index("data")
    table = lines.groupby("data", sort=False).mean()
    for name in ("log_loss", "seconds", "predict_seconds"):
        table[name] /= theirs[name]
    table["lead"] = 100 * (table["accuracy"] - theirs["accuracy"])
    table["cleanlab_f1"], table["cleanlab_flagged"] = theirs["f1"], theirs["flagged"]
    table["cleanlab_checked"] = theirs["f1_checked"]
    table["holds"] = (table["low"] <= table["true_rate"]) & (table["true_rate"] <= table["high"])
    print("Log loss and times are relative to LightGBM's, and the lead is over its accuracy, in points.")
    print(table.to_string(float_format="{:.3f}".format, na_rep=""))
    variants = table.index.str.extract(r"(sym20|missed30|true)$", expand=False).fillna("as given")
    parts = np.where(
        table.index.str.replace("-(sym20|missed30)$", "", regex=True).isin(SET_ASIDE), "set aside", "others"
    )
    print(table.groupby([parts, variants]).mean().to_string(float_format="{:.3f}".format, na_rep=""))


FIGURES = ["accuracy", "log_loss", "flagged", "f1", "p_flagged", "precision"]
FIGURES += ["ap", "f1_checked", "true_rate", "low", "rate", "high", "seconds", "predict_seconds", "megabytes"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of prepared data sets")
    parser.add_argument(
        "--only",
        default=f"^({'|'.join(PANEL_TABLES)})(-sym20|-missed30)?$",
        metavar="PATTERN",
        help=f"of the names of any sets of classes in the folder; NAME{CLEAN} has the true labels",
    )
    parser.add_argument("--effort", default="standard")
    parser.add_argument("--equal-classes", action="store_true", help="tell steadfit that they are")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--no-peers", action="store_true", help="on wide features, LightGBM takes hours")
    parser.add_argument("--out", type=Path, default=Path("results"), help="the folder for the record")
    parser.add_argument("--device", help="by default a GPU if there is one")
    flags = parser.parse_args()
    warnings.simplefilter("ignore", DataWarning)
    sets = sorted(path.parent.name for path in flags.data.glob("*/truth.csv") if path.parent.name not in OTHER_TARGETS)
    # The tables come with their right labels under a name of their own.
    sets += [name + CLEAN for name in sets if not re.search("-(sym20|missed30)$", name) and f"{name}-sym20" not in sets]
    names = [name for name in sets if re.search(flags.only, name)]
    record, baselines = Record(flags.out, "panel"), Record(flags.out, "panel-baselines")
    arm = flags.effort + ", equal classes" * flags.equal_classes
    for name, seed in itertools.product(names, flags.seeds):
        options = Options(effort=flags.effort, seed=seed, settings={"equal_classes": flags.equal_classes or None})
        this = trial(flags, name, options)
        if not flags.no_peers and this.job.plan.has_features:
            baselines.measure(peers, this, data=name, arm="peers")
        record.measure(ours, this, options, data=name, arm=arm, seed=seed)
    print_table(record, baselines, arm, names)
