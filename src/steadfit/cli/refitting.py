"""The command refit."""

from pathlib import Path
from typing import TYPE_CHECKING

from steadfit.cli import flags
from steadfit.cli.fitting import complete
from steadfit.errors import InputError, warn
from steadfit.progress import log

if TYPE_CHECKING:
    from steadfit.data.examples import Examples
    from steadfit.pipeline.job import Job
    from steadfit.pipeline.outcome import TestFacts


def refit(
    run: flags.Run,
    data: flags.MovedData = None,
    checked: flags.Checked = None,
    device: flags.Device = None,
    encoding: flags.Encoding = None,
    checked_encoding: flags.CheckedEncoding = None,
    test: flags.Test = None,
    test_encoding: flags.TestEncoding = None,
) -> None:
    """Train again with RUN's settings, and learn from its checked.csv."""
    from steadfit.data.checks import located
    from steadfit.io.answers import as_answers
    from steadfit.pipeline.job import prepare
    from steadfit.pipeline.options import Options
    from steadfit.ranks import joined
    from steadfit.run.checked import without_keys
    from steadfit.run.folder import load_findings
    from steadfit.run.source import answers_of, current_source, keeps_rows
    from steadfit.training.engine import Runtime
    from steadfit.workflow import FitRun, read_test, warn_of_new_labels

    findings = load_findings(run)
    if findings.facts.options["model"] == "own":
        raise InputError(f"{run} was trained with a model of your own; use Classifier.fit(..., checked=...).")
    options = Options(**findings.facts.options)
    examples, columns, identities = current_source(findings, data, encoding)
    warn_of_new_labels(examples, findings.classes, columns.encoding, "--data and --encoding")
    answers, new_answers = answers_of(run, findings, identities, examples.labels).kept_in(None), None
    if checked:
        new_answers = as_answers(checked, examples.schema, checked_encoding, "--checked-encoding")
        lines = new_answers.dropna(subset="label")
        is_named = lines["key"].notna() | identities.knows(lines["id"]) | (lines["row"] < 0) | ("cells" in lines)
        if not is_named.all() and not keeps_rows(findings, identities, examples.labels):
            raise without_keys(checked)
        answers.add(located(new_answers, identities), checked)
    elif not len(answers.table()):
        log.info(f"{run} has no checked.csv, so there are no checks to learn from; steadfit review makes one.")
    with joined(device) as ranks:
        job, old = prepare(examples, options, Runtime(ranks, options.seed), answers.table()), findings.facts.test
        test_encoding = test_encoding or (old.encoding if old and not test else columns.encoding)
        tested = read_test(test, test_encoding, job) if test else _earlier_test(old, test_encoding, job)
        work = FitRun(job, run, columns.encoding, new_answers, tested, test_encoding, findings, checked)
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
