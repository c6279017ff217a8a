"""Accuracy and detection with the defaults, beside plain training and cleanlab on the same inputs."""

import argparse
import itertools
from functools import cache, partial
from typing import Any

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
    low, high = fitted.audit.noise_range
    return trial.scores(fitted) | {"low": low, "high": high}


def compare(flags: argparse.Namespace, record: Record, name: str, seed: int) -> None:
    measure = partial(record.measure, data=name, seed=seed)
    this = trial(flags, name, Options(seed=seed, pretrained=name not in FROM_SCRATCH))
    measure(ours, this, arm="steadfit")
    if name in FROM_SCRATCH:
        measure(peers.plain_network, this, arm="plain convnet")
        if seed == 0 and not name.endswith(CLEAN):  # it takes four trainings
            measure(peers.cleanlab_network, this, arm="cleanlab convnet")
        return
    both = cache(partial(peers.on_features, this))
    for family, arm in itertools.product(("linear", "trees")[: 1 + (name == "music-genre")], ("plain", "cleanlab")):
        measure(lambda family, arm: both(family)[arm], family, arm, arm=f"{arm} {family}")


if __name__ == "__main__":
    flags = arguments(__doc__, SETS, data=True, seeds=3)
    record = Record(flags.out, "accuracy")
    for name, seed in itertools.product(flags.only, flags.seeds):
        compare(flags, record, name, seed)
    record.print_means(["data", "arm"], ["accuracy", "f1", "ap", "flagged", "rate", "true_rate"])
