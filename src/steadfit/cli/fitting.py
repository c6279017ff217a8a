"""fit and refit."""

import os
import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from steadfit.cli import flags
from steadfit.errors import InputError, warn
from steadfit.progress import duration, log

if TYPE_CHECKING:
    from steadfit.data.examples import Examples
    from steadfit.pipeline.job import Job
    from steadfit.pipeline.outcome import TestFacts
    from steadfit.workflow import FitRun


def fit(
    data: flags.Data,
    out: Annotated[Path, Option("--out", metavar="RUN", help="The folder to write.")],
    label: Annotated[
        list[str] | None, Option("--label", metavar="COL", help="The column of labels; or repeated, each annotator's.")
    ] = None,
    annotator: Annotated[str | None, Option(metavar="COL", help="Who voted, if DATA has a line for each vote.")] = None,
    votes: Annotated[Path | None, Option(metavar="FILE", help="Votes on DATA: row (or id), annotator, label.")] = None,
    text: flags.Text = None,
    image: flags.Image = None,
    id_: flags.Id = None,
    group: flags.Group = None,
    ignore: flags.Ignore = None,
    keep: flags.Keep = None,
    weight: Annotated[str | None, Option(metavar="COL", help="A column that says how much each row counts.")] = None,
    unlabelled: flags.Unlabelled = None,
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
    checked_encoding: flags.CheckedEncoding = None,
    test: flags.Test = None,
    test_encoding: flags.TestEncoding = None,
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
        voters = tuple(label) if label and len(label) > 1 else ()
        columns = flags.columns_of(
            label[0] if label and not voters else None, text, image, id_, group, ignore, encoding, keep
        )
        columns = replace(columns, voters=voters, annotator=annotator, votes=votes)
        top_folders = options.general.top_folders_are_classes
        examples = read_data(
            data, replace(columns, unlabelled=tuple(unlabelled or ()), top_folders=top_folders, weight=weight)
        )
        answers = as_answers(checked, examples.schema, checked_encoding, "--checked-encoding") if checked else None
        job = prepare(examples, options, Runtime(ranks, seed), answers)
        test_encoding = test_encoding or encoding
        tested = read_test(test, test_encoding, job) if test else None
        if dry_run:
            if ranks.leads:
                print("\n".join(plan_lines(job)))
                check_memory(job)
                print(f"Time: about {duration(estimated_seconds(job))} on {ranks.device}.")
            return
        restarted = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0") != "0"
        work = FitRun(job, out, encoding, answers, tested, test_encoding, checked=checked)
        _complete(work, resume=resume or restarted, overwrite=overwrite)


def refit(
    run: flags.Run,
    data: flags.MovedData = None,
    checked: flags.Checked = None,
    device: flags.Device = None,
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="Of the data or, with --checked and no --data, of the checked labels.")
    ] = None,
    checked_encoding: flags.CheckedEncoding = None,
    test: flags.Test = None,
    test_encoding: flags.TestEncoding = None,
    resume: Annotated[bool, Option("--resume", help="Go on with an interrupted refit, as happens anyway.")] = False,
) -> None:
    """Train again with RUN's settings, and learn from its checked.csv."""
    import pandas as pd

    from steadfit.data.checks import located
    from steadfit.data.keys import row_keys
    from steadfit.io.answers import as_answers
    from steadfit.pipeline.job import prepare
    from steadfit.pipeline.options import Options
    from steadfit.ranks import joined
    from steadfit.run.checked import latest, stored_answers
    from steadfit.run.folder import load_findings
    from steadfit.run.queue import with_sample_marked
    from steadfit.run.source import is_unchanged, reread
    from steadfit.training.engine import Runtime
    from steadfit.workflow import FitRun, read_test, warn_of_new_labels

    findings, answers = load_findings(run), stored_answers(run)
    if findings.facts.options["model"] == "own":
        raise InputError(f"{run} was trained with a model of your own; use Classifier.fit(..., checked=...).")
    options = Options(**findings.facts.options)
    checked_flag = "--checked-encoding" if data or checked_encoding else "--encoding"
    if checked and checked_flag == "--encoding":
        encoding, checked_encoding = None, encoding
    examples, columns = reread(findings, data, encoding)
    new_answers = as_answers(checked, examples.schema, checked_encoding, checked_flag) if checked else None
    given = [each for each in (answers, new_answers) if each is not None]
    if not is_unchanged(findings, examples):
        warn_of_new_labels(examples, findings.classes, columns.encoding, "--data and --encoding")
        if any(each.dropna(subset="label").filter(["key", "id"]).isna().all(axis=1).any() for each in given):
            raise InputError(
                f"{examples.source} has changed, and checks without a key cannot be matched to it; "
                "pass the data that they were made for with --data."
            )
    if given:
        keys = row_keys(examples)
        answers = latest(pd.concat([located(each, examples, keys) for each in given]))
        answers = with_sample_marked(findings.audit.table, answers)
    else:
        warn(f"{run} has no checked.csv, so there are no checks to learn from; steadfit review makes one.")
    with joined(device) as ranks:
        job, old = prepare(examples, options, Runtime(ranks, options.seed), answers), findings.facts.test
        test_encoding = test_encoding or (old.encoding if old and not test else columns.encoding)
        tested = read_test(test, test_encoding, job) if test else _earlier_test(old, test_encoding, job)
        work = FitRun(job, run, columns.encoding, new_answers, tested, test_encoding, old, checked)
        _complete(work, resume=True, overwrite=True)


def _earlier_test(old: "TestFacts | None", encoding: str | None, job: "Job") -> "Examples | None":
    from steadfit.workflow import read_test

    if old is None or old.path is None:
        return None
    try:
        return read_test(Path(old.path), encoding, job)
    except InputError as error:
        warn(f"The test accuracy is not measured again: {error}")
        return None


def _complete(work: "FitRun", *, resume: bool, overwrite: bool) -> None:
    from steadfit.pipeline.evaluation import leak_line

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
    print(fitted.audit.verdict(), *fitted.audit.other_findings(), sep="\n")
    if (test := fitted.facts.test) and test.is_old:
        print(f"Test accuracy: {test.accuracy:.1%} is old, from before a refit; measure again with refit --test DATA.")
    elif test:
        print(f"Test accuracy: {test.accuracy:.1%}, against {test.plain_accuracy:.1%} for plain training.")
    if test and test.leaked:
        print(leak_line(test.leaked, test.accuracy_without_leaks))
    print(f"Open {run / 'report.html'}, or check the labels with: steadfit review {shlex.quote(str(run))}")
