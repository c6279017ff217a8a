"""fit and refit."""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from steadfit.cli import flags
from steadfit.errors import InputError
from steadfit.progress import duration, log

if TYPE_CHECKING:
    from steadfit.workflow import FitRun


def fit(
    data: flags.Data,
    out: Annotated[Path, Option("--out", metavar="RUN", help="The folder to write.")],
    label: flags.Label = None,
    text: flags.Text = None,
    image: flags.Image = None,
    id_: flags.Id = None,
    group: flags.Group = None,
    ignore: flags.Ignore = None,
    keep: flags.Keep = None,
    encoding: flags.Encoding = None,
    method: Annotated[str, Option(metavar="NAME", help="One of those that `steadfit methods` lists.")] = "auto",
    model: Annotated[
        str, Option(metavar="NAME", help="linear, mlp, lenet, convnet, a resnet, timm:NAME, hf:NAME or a folder.")
    ] = "auto",
    optimizer: Annotated[str | None, Option(metavar="sgd|adamw|cdr", help="Replaces the networks' optimizer.")] = None,
    effort: Annotated[str, Option(metavar="quick|standard|best", help="How much time to spend.")] = "standard",
    no_pretrained: Annotated[bool, Option("--no-pretrained", help="Download nothing; learn from DATA alone.")] = False,
    noise_rate: Annotated[float | None, Option(metavar="R", help="The share of wrong labels, if known.")] = None,
    epochs: flags.Epochs = None,
    seed: flags.Seed = 0,
    device: flags.Device = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any other setting; may be repeated.")
    ] = None,
    checked: flags.Checked = None,
    test: Annotated[
        Path | None, Option(metavar="DATA", help="Also train plainly, and report both accuracies on this.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the plan and a time estimate, and stop.")] = False,
    resume: Annotated[bool, Option("--resume", help="Go on with a fit that was interrupted.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace RUN's results; checked.csv is kept.")] = False,
) -> None:
    """Train a classifier, and list the labels that are probably wrong."""
    from steadfit.io.answers import as_answers
    from steadfit.io.read import read_data
    from steadfit.pipeline.cost import check_memory, estimated_seconds
    from steadfit.pipeline.job import prepare
    from steadfit.pipeline.options import Options
    from steadfit.ranks import joined
    from steadfit.training.engine import Runtime
    from steadfit.workflow import FitRun, plan_lines, read_test

    options = Options(
        method=method,
        model=model,
        optimizer=optimizer,  # type: ignore[arg-type]
        effort=effort,  # type: ignore[arg-type]
        pretrained=not no_pretrained,
        noise_rate=noise_rate,
        epochs=epochs,
        seed=seed,
        settings=flags.settings_of(assignments),
    )
    with joined(device) as ranks:
        examples = read_data(data, flags.columns_of(label, text, image, id_, group, ignore, encoding, keep))
        answers = as_answers(checked) if checked else None
        job = prepare(examples, options, Runtime(ranks, seed), answers)
        tested = read_test(test, encoding, examples) if test else None
        if dry_run:
            if ranks.leads:
                print("\n".join(plan_lines(job)))
                check_memory(job)
                print(f"Time: about {duration(estimated_seconds(job))} on {ranks.device}.")
            return
        restarted = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0") != "0"
        _complete(FitRun(job, out, encoding, answers, tested), resume=resume or restarted, overwrite=overwrite)


def refit(
    run: flags.Run, data: flags.MovedData = None, checked: flags.Checked = None, device: flags.Device = None
) -> None:
    """Train again with RUN's settings, and learn from its checked.csv."""
    import pandas as pd

    from steadfit.errors import warn
    from steadfit.io.answers import as_answers
    from steadfit.pipeline.job import prepare
    from steadfit.pipeline.options import Options
    from steadfit.ranks import joined
    from steadfit.run.checked import latest, stored_answers
    from steadfit.run.folder import load_findings
    from steadfit.run.queue import with_sample_marked
    from steadfit.run.source import is_unchanged, reread
    from steadfit.training.engine import Runtime
    from steadfit.workflow import FitRun

    findings, answers = load_findings(run), stored_answers(run)
    if findings.facts.options["model"] == "own":
        raise InputError(f"{run} was trained with a module of your own; use Classifier.fit(..., checked=...).")
    options = Options(**findings.facts.options)
    examples, columns = reread(findings, data)
    new_answers = as_answers(checked) if checked else None
    if new_answers is not None:
        answers = with_sample_marked(findings.audit.table, latest(pd.concat([answers, new_answers])))
    if answers is None:
        warn(f"{run} has no checked.csv, so there are no checks to learn from; steadfit review makes one.")
    elif answers["key"].isna().any() and not is_unchanged(findings, examples):
        raise InputError(
            f"{examples.source} has changed, and checks without a key cannot be matched to it; "
            "pass the data that they were made for with --data."
        )
    with joined(device) as ranks:
        job = prepare(examples, options, Runtime(ranks, options.seed), answers)
        _complete(FitRun(job, run, columns.encoding, new_answers), resume=True, overwrite=True)


def _complete(work: "FitRun", *, resume: bool, overwrite: bool) -> None:
    try:
        fitted, run = work.complete(resume=resume, overwrite=overwrite), work.run
    except KeyboardInterrupt as stop:
        log.info("Stopped. Run the same command with --resume to go on.")
        raise SystemExit(128 + getattr(stop, "signal_number", 2)) from None
    if not work.job.runtime.ranks.leads:
        return
    if fitted is None:
        print(f"{run} is already complete.")
        return
    print(fitted.audit.verdict())
    if test := fitted.facts.test:
        print(f"Test accuracy: {test.accuracy:.1%}, against {test.plain_accuracy:.1%} for plain training.")
    print(f"Open {run / 'report.html'}, or check the labels with: steadfit review {shlex.quote(str(run))}")
