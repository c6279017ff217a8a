"""The command refit."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from steadfit.cli import flags
from steadfit.cli.fitting import complete
from steadfit.errors import InputError, warn

if TYPE_CHECKING:
    from steadfit.data.examples import Examples
    from steadfit.pipeline.job import Job
    from steadfit.pipeline.outcome import TestFacts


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
        complete(work, resume=True, overwrite=True)


def _earlier_test(old: "TestFacts | None", encoding: str | None, job: "Job") -> "Examples | None":
    from steadfit.workflow import read_test

    if old is None or old.path is None:
        return None
    try:
        return read_test(Path(old.path), encoding, job)
    except InputError as error:
        warn(f"The test accuracy is not measured again: {error}")
        return None
