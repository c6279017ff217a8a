"""Accuracy and detection with the defaults, beside plain training and cleanlab on the same inputs."""

import argparse
import itertools
from functools import cache, partial
from typing import Any

import numpy as np
import peers
from common import CLEAN, Record, Trial, arguments, trial

from steadfit.pipeline.fit import fit
from steadfit.pipeline.options import Options

FROM_SCRATCH = ("fashion10k-sym40", "fashion10k-pair40", f"mnist{CLEAN}")
SETS = (
    "cifar10n-aggregate-features",
    "cifar10n-worst-features",
    "ag-news",
    "sentiment",
    "music-genre",
    "hausa-news",
    f"cifar10n-worst-features{CLEAN}",
    *FROM_SCRATCH,
)


def ours(trial: Trial) -> dict[str, Any]:
    fitted = fit(trial.job)
    return trial.scores(fitted) | {"rows": np.flatnonzero(fitted.audit.table["flagged"]).tolist()}


def compare(flags: argparse.Namespace, record: Record, name: str, seed: int) -> None:
    measure = partial(record.measure, data=name, seed=seed)
    this = trial(flags, name, Options(seed=seed, pretrained=name not in FROM_SCRATCH))
    measure(ours, this, arm="steadfit")
    if name == "sentiment":
        measure(ours, trial(flags, name, Options(seed=seed, effort="best")), arm="steadfit, best")
    if name in FROM_SCRATCH:
        measure(peers.plain_network, this, arm="plain convnet")
        if seed == 0 and not name.endswith(CLEAN):  # it takes four trainings
            measure(peers.cleanlab_network, this, arm="cleanlab convnet")
        return
    both = cache(partial(peers.on_features, this))
    for family, arm in itertools.product(("linear", "trees")[: 1 + (name == "music-genre")], ("plain", "cleanlab")):
        measure(lambda family, arm: both(family)[arm], family, arm, arm=f"{arm} {family}")


def print_overlaps(record: Record) -> None:
    print("\nRows flagged under both of two seeds, as a share of those flagged under either:")
    lists: dict[tuple[str, str], list[set[int]]] = {}
    for line in record.lines():
        if line.get("rows") and not line["data"].endswith(CLEAN):
            lists.setdefault((line["data"], line["arm"]), []).append(set(line["rows"]))
    for (name, arm), seeds in lists.items():
        if overlaps := [len(a & b) / len(a | b) for a, b in itertools.combinations(seeds, 2)]:
            print(f"{name:30} {arm:18} {np.mean(overlaps):.3f}")


if __name__ == "__main__":
    flags = arguments(__doc__, SETS, data=True, seeds=3)
    record = Record(flags.out, "accuracy")
    for name, seed in itertools.product(flags.only, flags.seeds):
        compare(flags, record, name, seed)
    record.print_means(["data", "arm"], ["accuracy", "f1", "ap", "flagged", "rate", "true_rate"])
    print_overlaps(record)
