"""The command fit."""

import json
import os
import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from steadfit.cli import flags
from steadfit.errors import InputError
from steadfit.progress import duration, log
from steadfit.settings import settings_for

if TYPE_CHECKING:
    from steadfit.data.examples import Columns, Examples
    from steadfit.ranks import Ranks
    from steadfit.workflow import FitRun


def fit(
    data: flags.Data,
    out: Annotated[Path, Option("--out", metavar="RUN", help="The folder to write.")],
    label: Annotated[
        list[str] | None,
        Option("--label", metavar="COL", help="The column of labels; or repeated, of each annotator or tag."),
    ] = None,
    target: Annotated[
        str | None, Option(metavar="class|tags|number", help="What each row has; by default, as the labels show.")
    ] = None,
    empty: flags.Empty = None,
    annotator: Annotated[str | None, Option(metavar="COL", help="Who voted, if DATA has a line for each vote.")] = None,
    votes: Annotated[Path | None, Option(metavar="FILE", help="Votes on DATA: row (or id), annotator, label.")] = None,
    text: flags.Text = None,
    image: flags.Image = None,
    id_: flags.Id = None,
    group: flags.Group = None,
    ignore: flags.Ignore = None,
    keep: flags.Keep = None,
    weight: Annotated[str | None, Option(metavar="COL", help="A column that says how much each row counts.")] = None,
    source: Annotated[
        str | None, Option(metavar="COL", help="Who or what made each label: a site, a vendor, a batch or a date.")
    ] = None,
    classes: Annotated[Path | None, Option(metavar="FILE", help="What each class means: label, description.")] = None,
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
    as_json: Annotated[bool, Option("--json", help="Print the verdict and the figures as JSON, and no more.")] = False,
) -> None:
    """Train a model, and list the labels that are probably wrong."""
    from steadfit.data.examples import COMBINATIONS
    from steadfit.io.read import read_data
    from steadfit.pipeline.general import General

    if as_json and dry_run:
        raise InputError("--json prints the result of a fit, and --dry-run makes none; leave one of them out.")
    settings, voters = flags.settings_of(assignments), tuple(label) if label and len(label) > 1 else ()
    columns = replace(
        flags.columns_of(label[0] if label and not voters else None, text, image, id_, group, ignore, encoding, keep),
        voters=voters,
        annotator=annotator,
        votes=votes,
        unlabelled=tuple(unlabelled or ()),
        top_folders=General(**settings_for(General, settings)).top_folders_are_classes,
        weight=weight,
        source=source,
        target=target,
        label_form=COMBINATIONS if target == "class" else "",
        empty=empty,
    )
    # A faulty file is refused before torch takes its seconds and its gigabytes.
    examples = None if resume else read_data(data, columns)

    from steadfit.io.answers import as_answers
    from steadfit.io.class_descriptions import as_descriptions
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
        settings=settings,
        descriptions=as_descriptions(classes, encoding) if classes else None,
    )
    with joined(device) as ranks:
        examples = _read_as_begun(data, columns, out, ranks) if examples is None else examples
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
        work = FitRun(job, out, encoding, job.answers, tested, test_encoding, checked=checked)
        complete(work, resume=resume or restarted, overwrite=overwrite, as_json=as_json)


def _read_as_begun(data: Path, columns: "Columns", run: Path, ranks: "Ranks") -> "Examples":
    """A fit that an earlier release left unfinished goes on with the data as that release read it."""
    from steadfit.io.label_forms import NO_MARKERS
    from steadfit.io.read import read_data
    from steadfit.run.storage import CHECKPOINTS
    from steadfit.training.checkpoints import Checkpoints

    begun = ranks.once(Checkpoints(run / CHECKPOINTS, {}).stored_identity)
    if begun and not begun.get("strict"):
        columns = replace(columns, strict=False, unlabelled=(*columns.unlabelled, NO_MARKERS))
    return read_data(data, columns)


def complete(work: "FitRun", *, resume: bool, overwrite: bool, as_json: bool = False) -> None:
    from steadfit.report.summary import summary_figures, summary_lines
    from steadfit.run.folder import load_findings

    try:
        fitted, run = work.complete(resume=resume, overwrite=overwrite), work.run
    except KeyboardInterrupt as stop:
        log.info(f"Stopped. Run the same command {'again' if work.refitted else 'with --resume'} to go on.")
        raise SystemExit(128 + getattr(stop, "signal_number", 2)) from None
    if not work.job.runtime.ranks.leads:
        return
    if as_json:
        found = fitted or load_findings(run)
        print(json.dumps(summary_figures(found.audit, found.facts), indent=2))
    elif fitted is None:
        print(f"{run} is already complete.")
    else:
        changes = fitted.facts.data.changes if work.addition else []
        print(*summary_lines(fitted.audit, fitted.facts), *changes, sep="\n")
        print(f"Open {run / 'report.html'}, or check the labels with: steadfit review {shlex.quote(str(run))}")
