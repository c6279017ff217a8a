"""The papers' analyses, on any data whose true labels are known."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from steadfit.data.examples import Examples
from steadfit.data.labels import match_labels
from steadfit.data.pixels import native_shape
from steadfit.errors import InputError, warn
from steadfit.files import check_writable
from steadfit.io.write import write_table
from steadfit.pipeline.end_to_end import HIGHEST_RATE
from steadfit.pipeline.job import Job, prepare
from steadfit.pipeline.judging import judge
from steadfit.pipeline.options import Options
from steadfit.progress import log
from steadfit.research.measurements import Line, Watch
from steadfit.research.outputs import Outputs
from steadfit.research.plots import PLOTS
from steadfit.training.engine import Runtime
from steadfit.wording import listed

# The two papers' methods and those of GSS's Table S1, but for DivideMix, whose mixup leaves no row its own gradient.
METHODS = ("ce", "cdr", "gss-sb", "gce", "sl", "elr", "peer", "eg", "ciw", "co-teaching")


def diagnose(examples: Examples, truth: np.ndarray, options: Options, runtime: Runtime, out: Path) -> str:
    """Write each analysis as a table and a plot, and return a summary."""
    if options.model == "auto":
        options = replace(options, model=_default_model(examples))
    job = prepare(examples, options, runtime)
    true_classes = _true_classes(job, truth)
    check_writable(out)
    outputs = Outputs(out, "diagnose")
    outputs.protect(name + suffix for name in PLOTS for suffix in (".csv", ".png"))

    noise_rate = options.noise_rate
    if noise_rate is None:  # the true labels would tell it, but they must not steer training
        log.info("Estimating the noise rate.")
        noise_rate = min(judge(job).inference.beliefs.share_wrong(job.labels), HIGHEST_RATE)
    lines: dict[str, list[Line]] = defaultdict(list)
    for number, method in enumerate(METHODS, 1):
        log.info(f"[{number}/{len(METHODS)}] {method}")
        # The papers' analyses are of SGD.
        variant = job.variant(options=replace(options, method=method, optimizer="sgd"))
        for name, more in Watch(variant, true_classes, noise_rate).measured().items():
            lines[name] += more

    tables = {name: pd.DataFrame(lines[name]) for name in PLOTS if name in lines}
    steps = tables["critical-weights"].groupby(["method", "epoch", "layer", "weights"], sort=False, as_index=False)
    tables["critical-weights"] = steps.mean()
    for name, table in tables.items():
        with outputs.writing(f"{name}.csv") as draft:
            write_table(table, draft)
        with outputs.writing(f"{name}.png") as draft:
            PLOTS[name](table).savefig(draft)

    known = (true_classes >= 0) & (job.labels >= 0)
    last = tables["memorisation"].groupby("method", sort=False).last().drop(columns="epoch")
    return (
        f"{(true_classes != job.labels)[known].mean():.1%} of {known.sum():,} labels are wrong. Trained "
        f"{job.network.name}, telling the methods a noise rate of {noise_rate:.1%}. At the last epoch:\n\n"
        f"{last.reset_index().to_string(index=False, float_format='{:.1%}'.format)}\n\n"
        f"In {out}, as .png and .csv: {', '.join(tables)}."
    )


def _default_model(examples: Examples) -> str:
    if len(examples.inputs) == len(examples.of_kind("image", "pixels")) == 1:
        height, width, channels = native_shape(examples.inputs[0])
        if min(height, width) >= 16 and (channels > 1 or max(height, width) > 32):
            return "convnet"
    return "mlp"


def _true_classes(job: Job, truth: np.ndarray) -> np.ndarray:
    true_classes, unseen = match_labels(truth, job.classes)
    is_unseen = true_classes >= len(job.classes)
    known = (true_classes >= 0) & ~is_unseen & (job.labels >= 0)
    if not known.any():
        raise InputError(f"--truth gives no labelled row one of the classes {listed(job.classes.tolist())}; check it.")
    if (true_classes == job.labels)[known].all():
        raise InputError("Every label agrees with --truth, so there is no noise to study; steadfit corrupt adds some.")
    if unseen:
        warn(f"No row is labelled {listed(unseen)}; the rows of such a true class are trained on, but not measured.")
    return np.where(is_unseen, -1, true_classes)
