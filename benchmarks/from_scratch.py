"""`--no-pretrained` on whole image sets, beside plain training of the same network, with its cost."""

import argparse
import itertools
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from common import Record, Trial, arguments, trial
from torch.utils.flop_counter import FlopCounterMode

import steadfit.kernels.winograd  # noqa: F401 (a counter knows only the operations that were registered before it)
from steadfit.pipeline.baseline import fit_plainly
from steadfit.pipeline.fit import fit
from steadfit.pipeline.job import Job
from steadfit.pipeline.options import Options
from steadfit.pipeline.outcome import Fitted
from steadfit.research.corruption import KINDS, Noise

RATE = 0.4
BEST = ":best"  # after a data set's name: with that effort
PARTS = (*(f"fashion-mnist:{kind}" for kind in KINDS), "cifar10:symmetric", "cifar10n-worst", f"cifar10n-worst{BEST}")


def measured(train: Callable[[Job], Any], trial: Trial, counts_flops: bool) -> dict[str, Any]:
    """Counting slows a fit down, so it is either counted or timed."""
    started = time.perf_counter()
    with FlopCounterMode(display=False) if counts_flops else nullcontext() as counter:
        fitted = train(trial.job)
    cost = {"pflop": counter.get_total_flops() / 1e15} if counts_flops else {"seconds": time.perf_counter() - started}
    return cost | (trial.scores(fitted) if isinstance(fitted, Fitted) else {"accuracy": trial.accuracy(fitted[0])})


def compare(flags: argparse.Namespace, record: Record, part: str, seed: int) -> None:
    name, _, kind = part.removesuffix(BEST).partition(":")
    noise = Noise(kind, RATE, (name,) if kind == "asymmetric" else ()) if kind else None
    options = Options(seed=seed, pretrained=False, effort="best" if part.endswith(BEST) else "standard")
    this = trial(flags, name, options, noise=noise)
    for arm, train in (("steadfit", fit), ("plain", fit_plainly)):
        counts_flops = name.startswith("cifar") and arm == "steadfit"
        record.measure(measured, train, this, counts_flops, part=part, seed=seed, arm=arm)


if __name__ == "__main__":
    flags = arguments(__doc__, PARTS, data=True, seeds=1)
    record = Record(flags.out, "from-scratch")
    for part, seed in itertools.product(flags.only, flags.seeds):
        compare(flags, record, part, seed)
    record.print_means(["part", "arm"], ["accuracy", "f1", "seconds", "pflop"])
