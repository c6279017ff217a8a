"""Plain training, the two papers and the default, on digits of which three labels in ten are wrong."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from steadfit import noise
from steadfit.files import check_writable
from steadfit.pipeline.evaluation import evaluate
from steadfit.pipeline.fit import fit
from steadfit.pipeline.job import prepare
from steadfit.pipeline.options import Options
from steadfit.progress import silenced
from steadfit.ranks import Ranks
from steadfit.research import measurements, plots
from steadfit.research.datasets import digits
from steadfit.research.outputs import Outputs
from steadfit.research.trial import run_trial
from steadfit.training.engine import Runtime

NOISE_RATE, EPOCHS = 0.3, 60
WIDTH = 64  # a wider network memorises much of so few rows before GSS starts to switch
TITLES = {"ce": "Plain training", "cdr": "CDR", "gss-sb": "GSS"}
PLOT = "memorisation.png"


def demo(out: Path) -> Iterator[str]:
    """Yields the lines to print, each as soon as it is known, and writes the plot."""
    outputs, runtime = Outputs(out, "demo"), Runtime(Ranks.alone("cpu"))
    check_writable(out)
    outputs.protect([PLOT])
    data = digits(as_images=False)
    truth = np.asarray(data.truth)
    labels = noise.symmetric(truth, NOISE_RATE)
    train, is_wrong = replace(data.train, labels=labels), labels != truth
    yield f"Corrupted {is_wrong.sum()} of {len(labels):,} labels of scikit-learn's digits.\n"
    yield _line("Test accuracy:", "kept epoch", "last epoch", "wrong labels memorised")

    histories = []
    for method, title in TITLES.items():
        options = Options(method=method, model="mlp", epochs=EPOCHS, noise_rate=NOISE_RATE, settings={"width": WIDTH})
        with silenced():
            result = run_trial(
                train,
                truth,
                data.tests,
                options,
                runtime,
                observer=lambda run: measurements.memorisation(run, torch.tensor(truth)[run.train_rows]),
            )
        histories.append(pd.DataFrame(result["history"]).assign(method=title))
        shares = result["test_accuracy"], result["test_accuracy_last"], result["history"]["wrong_memorised"][-1]
        yield _line(title, *(f"{share:.1%}" for share in shares))

    with silenced():
        fitted = fit(prepare(train, Options(), runtime))
    accuracy = evaluate(fitted.predictor, data.tests["test"], runtime.ranks)["accuracy"]
    # Its accuracy on the wrong labels is the share of them that it has memorised.
    memorised = evaluate(fitted.predictor, train.taken(np.flatnonzero(is_wrong)), runtime.ranks)["accuracy"]
    yield _line("steadfit's default", f"{accuracy:.1%}", "", f"{memorised:.1%}")

    flagged = fitted.audit.table["flagged"].to_numpy()
    found, mistaken = (flagged & is_wrong).sum(), (flagged & ~is_wrong).sum()
    yield f"\nThe default found {found} of the {is_wrong.sum()} wrong labels, and flagged {mistaken} that were right."
    with outputs.writing(PLOT) as draft:
        plots.memorisation(pd.concat(histories)).savefig(draft)
    yield f"{out / PLOT} shows the memorising epoch by epoch."


def _line(title: str, kept: str, last: str, memorised: str) -> str:
    return f"{title:<18}  {kept:>10}  {last:>10}  {memorised:>22}"
