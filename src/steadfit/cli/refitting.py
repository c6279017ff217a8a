"""The command refit."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from steadfit.cli import flags
from steadfit.cli.fitting import complete
from steadfit.errors import InputError, warn
from steadfit.progress import log

if TYPE_CHECKING:
    from steadfit.data.examples import DataFile, Examples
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
    add: Annotated[
        list[Path] | None,
        Option(metavar="DATA", help="A new batch, with the same columns. It may repeat earlier rows."),
    ] = None,
    label: Annotated[
        list[str] | None, Option(metavar="COL", help="The batch's labels, or each annotator's, if named otherwise.")
    ] = None,
    votes: Annotated[Path | None, Option(metavar="FILE", help="Votes on the batch, if RUN has such a file.")] = None,
) -> None:
    """Train again with RUN's settings and its checked.csv, on the same data or with a new batch."""
    batch = _batch(add or [], label or [], votes, encoding)

    from steadfit.data.checks import located
    from steadfit.data.mended import with_given
    from steadfit.io.answers import as_answers
    from steadfit.pipeline.job import prepare
    from steadfit.pipeline.options import Options
    from steadfit.ranks import joined
    from steadfit.review.class_answers import class_choices, refuse_slips
    from steadfit.run.checked import without_keys
    from steadfit.run.earlier_rows import earlier_labels, keeps_rows
    from steadfit.run.folder import load_findings
    from steadfit.run.source import answers_of, current_source, extended_source
    from steadfit.training.engine import Runtime
    from steadfit.workflow import FitRun, read_test, warn_of_new_labels

    findings = load_findings(run)
    if findings.facts.options["model"] == "own":
        raise InputError(f"{run} was trained with a model of your own; use Classifier.fit(..., checked=...).")
    options = Options(**findings.facts.options)
    if batch:
        examples, columns, identities, addition = extended_source(findings, data, encoding if data else None, batch)
    else:
        (examples, columns, identities), addition = current_source(findings, data, encoding), None
    if not batch or encoding:  # a batch's new classes are listed with its other changes
        warn_of_new_labels(
            examples,
            findings.spelling,
            encoding or columns.encoding,
            "--encoding" if batch else "--data and --encoding",
        )
    answers, new_answers = answers_of(run, findings, identities, examples.labels).kept_in(None), None
    if checked:
        new_answers = as_answers(checked, examples.schema, checked_encoding, "--checked-encoding")
        lines = new_answers.dropna(subset="label")
        is_named = lines["key"].notna() | identities.knows(lines["id"]) | (lines["row"] < 0) | ("cells" in lines)
        if not is_named.all() and not keeps_rows(findings, identities, examples.labels):
            raise without_keys(checked)
        remedy = "add the class with steadfit review --checked FILE --new-class {}"
        refuse_slips(new_answers, findings.spelling, class_choices(findings.spelling, answers.table()), remedy)
        new_answers = with_given(
            located(new_answers, identities), earlier_labels(findings, identities, examples.labels)
        )
        answers.add(new_answers, checked)
    elif not len(answers.table()) and not batch:
        log.info(f"{run} has no checked.csv, so there are no checks to learn from; steadfit review makes one.")
    with joined(device) as ranks:
        job, old = prepare(examples, options, Runtime(ranks, options.seed), answers.table()), findings.facts.test
        test_encoding = test_encoding or (old.encoding if old and not test else columns.encoding)
        tested = read_test(test, test_encoding, job) if test else _earlier_test(old, test_encoding, job)
        work = FitRun(
            job, run, columns.encoding, new_answers, tested, test_encoding, findings, checked, addition=addition
        )
        complete(work, resume=True, overwrite=True)


def _batch(paths: list[Path], label: list[str], votes: Path | None, encoding: str | None) -> "DataFile | None":
    from steadfit.data.examples import DataFile

    if len(paths) > 1:
        raise InputError(
            "A refit adds one batch; run it once for each, or put their tables in one folder and add that."
        )
    if not paths and (label or votes):
        raise InputError("--label and --votes describe a new batch; name it with --add, or leave them out.")
    for path in filter(None, [*paths, votes]):
        if not path.expanduser().exists():
            raise InputError(f"{path} does not exist; check the path.")
    voted = str(votes.expanduser().resolve()) if votes else None
    return DataFile(str(paths[0].expanduser().resolve()), encoding, label, voted) if paths else None


def _earlier_test(old: "TestFacts | None", encoding: str | None, job: "Job") -> "Examples | None":
    from steadfit.workflow import read_test

    if old is None or old.path is None:
        return None
    try:
        return read_test(Path(old.path), encoding, job)
    except InputError as error:
        warn(f"The test accuracy is not measured again: {error}")
        return None
