"""Learning from checked rows. One round of the review queue, 5% of the rows, is answered from the true labels."""

import argparse
import itertools
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from common import Record, Trial, arguments, trial

from steadfit.io.answers import as_answers
from steadfit.pipeline.fit import fit
from steadfit.pipeline.options import Options
from steadfit.pipeline.outcome import Fitted
from steadfit.run.queue import next_rows

SETS = ("ag-news", "hausa-news", "music-genre", "sentiment", "cifar10n-aggregate-features", "fashion10k-pair40")
SHARE = 0.05


def compare(flags: argparse.Namespace, record: Record, name: str, seed: int) -> None:
    options = Options(seed=seed)
    this = trial(flags, name, options)
    first, count = cache(partial(fit, this.job)), round(SHARE * len(this.truth))

    def replacing_top() -> dict[str, Any]:
        top, labels = np.argsort(-first().audit.table["p_wrong"].to_numpy())[:count], this.job.labels.copy()
        labels[top] = this.truth[top]
        return scores(this, fit(this.relabelled(labels)), top)

    def learning() -> dict[str, Any]:
        queue = next_rows(first().audit.table, None, count)
        answers = queue[["row", "sampled"]].assign(label=pd.Series(this.job.classes[this.truth]))
        return scores(this, fit(trial(flags, name, options, as_answers(answers)).job), queue.index.to_numpy())

    measure = partial(record.measure, data=name, seed=seed)
    measure(lambda: scores(this, first(), np.empty(0, int)), arm="no checks")
    measure(replacing_top, arm="top labels replaced")
    measure(learning, arm="learning from checks")


def scores(trial: Trial, fitted: Fitted, checked: np.ndarray) -> dict[str, Any]:
    return trial.scores(fitted, among=~np.isin(np.arange(len(trial.truth)), checked))


if __name__ == "__main__":
    flags = arguments(__doc__, SETS, data=True, seeds=3)
    record = Record(flags.out, "checks")
    for name, seed in itertools.product(flags.only, flags.seeds):
        compare(flags, record, name, seed)
    record.print_means(["data", "arm"], ["accuracy", "f1", "rate", "true_rate"])
