"""Learning from every vote, beside the majority, crowd-kit's Dawid-Skene, CROWDLAB and Snorkel's label model.

Each peer's consensus trains a tuned logistic regression on the features that steadfit made. CROWDLAB also gets that
model's out-of-fold probabilities, from the majority. A row without a vote counts among the rows, and a peer that
cannot label it gets the prediction of its classifier. `scale` makes up a million votes; it needs a quiet machine.
"""

import argparse
import itertools
import resource
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from common import Record, Trial, arguments
from peers import matrix, tuned
from scipy.stats import spearmanr
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import cross_val_predict

from steadfit import Classifier
from steadfit.data.examples import Columns
from steadfit.data.labels import match_labels
from steadfit.errors import DataWarning
from steadfit.io.votes import with_votes
from steadfit.pipeline.fit import fit
from steadfit.pipeline.job import Job, prepare
from steadfit.pipeline.options import Options
from steadfit.ranks import Ranks
from steadfit.research.datasets import locate
from steadfit.training.engine import Runtime

SETS = ["music-votes", "amazon-book-votes", "trec-rules", "cifar10n-votes"]
FEWEST_VOTES = 20  # of an annotator whose accuracy is compared


def voted(flags: argparse.Namespace, name: str, seed: int) -> Trial:
    data = locate(flags.data, name, ("test",), Columns()).read()
    train = with_votes(data.train, flags.data / name / "votes.csv", Columns())
    job = prepare(train, Options(seed=seed), Runtime(Ranks.alone(flags.device), seed))
    return Trial(job, match_labels(data.truth, job.classes)[0], data.tests["test"])


def ours(this: Trial) -> dict[str, Any]:
    job, fitted = this.job, fit(this.job)
    audit, annotations = fitted.audit, job.annotations
    consensus = match_labels(audit.table["suggested"].to_numpy(object), job.classes)[0]
    figures = this.scores(fitted, job.labels >= 0) | {"consensus": np.mean(consensus == this.truth)}
    figures |= {"p_consensus": audit.table["p_suggested"].mean(), "range": list(audit.noise_range)}
    if audit.annotators is not None:
        names = np.array(job.examples.votes.names)[annotations.annotators]
        true = pd.Series(annotations.labels == this.truth[annotations.positions]).groupby(names).mean()
        table = audit.annotators.query("votes >= @FEWEST_VOTES").set_index("annotator").assign(true=true)
        figures["rank_correlation"] = spearmanr(table["accuracy"], table["true"]).statistic
        figures["intervals_hold"] = table.eval("accuracy_low <= true <= accuracy_high").mean()
    return figures


def wide(job: Job) -> np.ndarray:
    votes = np.full((len(job.labels), job.annotations.annotators.max() + 1), -1)
    votes[job.annotations.positions, job.annotations.annotators] = job.annotations.labels
    return votes


def dawid_skene(job: Job) -> np.ndarray:
    from crowdkit.aggregation import DawidSkene

    votes = job.annotations
    lines = pd.DataFrame({"task": votes.positions, "worker": votes.annotators, "label": votes.labels})
    return DawidSkene(n_iter=100).fit_predict(lines).reindex(range(len(job.labels)), fill_value=-1).to_numpy(int)


def snorkel(job: Job, is_balanced: bool) -> np.ndarray:
    from snorkel.labeling.model import LabelModel

    model = LabelModel(cardinality=len(job.classes), verbose=False)
    counts = np.bincount(job.labels[job.labels >= 0], minlength=len(job.classes)) + 1
    shares = None if is_balanced else counts / counts.sum()
    model.fit(wide(job), class_balance=shares, n_epochs=500, seed=job.runtime.seed, progress_bar=False)
    return np.where(job.labels >= 0, model.predict(wide(job), tie_break_policy="random"), -1)


def crowdlab(job: Job) -> np.ndarray:
    from cleanlab.multiannotator import get_label_quality_multiannotator

    at = np.flatnonzero(job.labels >= 0)
    x, y, votes = matrix(job.inputs)[at], job.labels[at], pd.DataFrame(wide(job)[at])
    probabilities = cross_val_predict(tuned("linear", x, y, job.runtime.seed), x, y, cv=5, method="predict_proba")
    found = get_label_quality_multiannotator(
        votes.where(votes >= 0), probabilities, return_detailed_quality=False, return_annotator_stats=False
    )
    labels = job.labels.copy()
    labels[at] = found["label_quality"]["consensus_label"]
    return labels


PEERS: dict[str, Callable[[Job], np.ndarray]] = {
    "majority": lambda job: job.labels,
    "Dawid-Skene": dawid_skene,
    "CROWDLAB": crowdlab,
    "Snorkel, equal classes": partial(snorkel, is_balanced=True),
    "Snorkel, the majority's classes": partial(snorkel, is_balanced=False),
}


def peer(this: Trial, name: str) -> dict[str, Any]:
    job, labels = this.job, PEERS[name](this.job)
    x, x_test = matrix(job.inputs), matrix(job.plan.representation.transform(this.test, job.runtime.ranks))
    at = np.flatnonzero((labels >= 0) & (np.bincount(labels + 1)[labels + 1] >= 5))  # a fifth is held out
    model = tuned("linear", x[at], labels[at], job.runtime.seed) if np.ptp(labels[at]) else DummyClassifier()
    model.fit(x[at], labels[at])
    return {
        "consensus": np.mean(np.where(labels >= 0, labels, model.predict(x)) == this.truth),
        "accuracy": model.score(x_test, match_labels(this.test.labels, job.classes)[0]),
    }


def scale(rows: int = 200_000, annotators: int = 5000, classes: int = 5) -> dict[str, Any]:
    random = np.random.default_rng(0)
    truth = random.integers(classes, size=rows)
    x = (random.normal(size=(classes, 20))[truth] * 0.6 + random.normal(size=(rows, 20))).astype(np.float32)
    row, who = np.repeat(np.arange(rows), 5), random.integers(annotators, size=5 * rows)
    is_right = random.random(len(row)) < random.uniform(0.3, 0.95, annotators)[who]
    votes = pd.DataFrame({"row": row, "annotator": who})
    votes["label"] = np.where(is_right, truth[row], random.integers(classes, size=len(row)))
    figures = {}
    for name, labels in (("votes", {"votes": votes}), ("single", {"y": votes["label"].to_numpy()[::5]})):
        started = time.process_time()
        model = Classifier(effort="quick").fit(x, **labels)
        figures[f"{name}_seconds"] = time.process_time() - started
        figures[f"{name}_consensus"] = np.mean(model.audit_["suggested"] == truth)
        figures.setdefault("gigabytes", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)
    return figures


if __name__ == "__main__":
    flags = arguments(__doc__, ["scale", *SETS], data=True, seeds=3)
    record = Record(flags.out, "votes")
    warnings.simplefilter("ignore", DataWarning)
    if "scale" in flags.only:
        print(Record(flags.out, "votes-scale").measure(scale, data="scale"))
    for name, seed in itertools.product([name for name in flags.only if name in SETS], flags.seeds):
        this = voted(flags, name, seed)
        for arm in PEERS:
            record.measure(peer, this, arm, data=name, arm=arm, seed=seed)
        record.measure(ours, this, data=name, arm="steadfit", seed=seed)
    record.print_means(["data", "arm"], ["consensus", "accuracy", "rank_correlation"])
