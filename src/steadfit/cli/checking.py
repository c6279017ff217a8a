"""review and export."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from steadfit.cli import flags
from steadfit.errors import InputError, warn

if TYPE_CHECKING:
    from steadfit.review.state import Review

USUAL_QUEUE = 20


def review(
    run: flags.Run,
    random: Annotated[int, Option(metavar="N", min=0, help="Ask N random rows first; 30 verify the labels.")] = 0,
    reviewer: Annotated[str | None, Option(metavar="NAME", help="Who answers. Each gets rows of their own.")] = None,
    queue: Annotated[int | None, Option(metavar="N", min=1, help="Write the next N rows to a file instead.")] = None,
    out: Annotated[Path | None, Option("--out", metavar="FILE", help="The table to write the rows to.")] = None,
    checked: flags.Checked = None,
    new_class: Annotated[
        list[str] | None, Option(metavar="NAME", help="A class or tag that --checked may add; may be repeated.")
    ] = None,
    conflicts: Annotated[
        bool, Option("--conflicts", help="List the rows on which reviewers disagree; with --out, to settle them.")
    ] = False,
    data: flags.MovedData = None,
    port: Annotated[int | None, Option(metavar="N", min=0, max=65535, help="Of the page; 0 is any free one.")] = None,
    encoding: flags.Encoding = None,
    checked_encoding: flags.CheckedEncoding = None,
) -> None:
    """Check labels on a local page, or in a spreadsheet. RUN learns from the answers."""
    if conflicts and (queue or random):
        raise InputError("--conflicts lists rows of its own; leave --queue and --random out.")
    if (queue and not out) or (out and not (queue or random or conflicts)) or (random and checked and not out):
        raise InputError("--queue (or --random) and --out go together, as in --queue 100 --out queue.csv.")
    if new_class and not checked:
        raise InputError("--new-class is for the answers of --checked; on the page, press C and type the class.")
    from steadfit.data.checks import DROP, reviewer_name
    from steadfit.io.answers import as_answers
    from steadfit.io.write import check_table_path
    from steadfit.review.progress import refit_advice
    from steadfit.review.sheet import write_conflicts, write_queue
    from steadfit.review.state import Review
    from steadfit.wording import counted

    if out:
        check_table_path(out)
    opened, name = Review(run, data, encoding, reviewer=reviewer_name(reviewer)), shlex.quote(str(run))
    source = {"--data": data, "--encoding": encoding} if data else {}
    again = f"steadfit review {name}{_options(source | {'--reviewer': reviewer})}"
    if checked:
        answers = as_answers(checked, opened.loop.examples.schema, checked_encoding, "--checked-encoding")
        opened.add(answers, checked, new_class or ())
    elif not (out or conflicts):
        from steadfit.review.server import Page

        Page(opened, port, random).wait()
    if checked or not (out or conflicts):
        _learn(opened)
    if conflicts:
        _list_conflicts(opened)
    if len(opened.answers.disputed()) and not (conflicts and out):
        print(f"Settle the conflicts on the page, or in a sheet: {again} --conflicts --out conflicts.csv")

    asked_for = opened.loop.spelling.asked_for
    if out and conflicts:
        if len(opened.answers.disputed()):
            print(f"Wrote {counted(len(write_conflicts(opened, out, checked_encoding)), 'row')} to {out}.")
            print(f"Write each row's {asked_for} under label, and then: {again}{_options({'--checked': out})}")
        else:
            print(f"There is nothing to settle, so {out} was not written.")
    elif out:
        sheet = write_queue(opened, queue or random, random, out, checked_encoding)
        rest = {
            "--checked": out,
            "--queue": queue or USUAL_QUEUE,
            "--random": max(0, random - len(sheet)),
            "--out": out,
        }
        print(f"Wrote {counted(len(sheet), 'row')} to {out}, {sheet['sampled'].sum():,} of them drawn at random.")
        print(f"From the top, write each row's {asked_for} under label, even where the given one is right, or {DROP}.")
        print(f"For the next rows: {again}{_options(rest)}")
        print(f"Or finish with: {again}{_options({'--checked': out})}")
    elif not conflicts:
        print(f"The answers are in {run / 'checked.csv'}. {refit_advice(opened.loop, opened.answers)}")
        print(f"To refit: steadfit refit {name}{_options(source)}")
        print(f"For the corrected data: steadfit export {name}{_options(source)} --corrected corrected.csv")


def _options(values: dict[str, Any]) -> str:
    return "".join(f" {flag} {shlex.quote(str(value))}" for flag, value in values.items() if value)


def _list_conflicts(opened: "Review") -> None:
    from steadfit.data.reviewers import disagreements

    found = disagreements(opened.answers.table(), opened.answers.classes)
    for each in found.itertuples():
        print(f"Row {each.row} is {'open' if each.settled is None else f'settled as {each.settled}'}. {each.answers}")
    print(f"Open conflicts: {found['settled'].isna().sum():,}. Settled: {found['settled'].notna().sum():,}.")


def _learn(opened: "Review") -> None:
    try:
        is_changed = opened.save()
    except InputError as error:
        is_changed = False
        warn(f"The answers are saved, but the model in {opened.run} has yet to learn them. {error}")
    print(opened.progress())
    if is_changed:
        print(f"The model, labels.csv and the report in {opened.run} now follow the answers.")


def export(
    run: flags.Run,
    corrected: Annotated[
        Path | None, Option(metavar="FILE", help="Write the data with the checked labels: a table, or an .npz.")
    ] = None,
    label_studio: Annotated[
        Path | None, Option(metavar="FILE", help="Write tasks with the suggestions, to import in Label Studio.")
    ] = None,
    onnx: Annotated[Path | None, Option(metavar="FILE", help="Write the model, to be run without steadfit.")] = None,
    accept: Annotated[
        float | None, Option(metavar="P", min=0, max=1, help="Also take suggestions that are at least this probable.")
    ] = None,
    data: flags.MovedData = None,
    encoding: flags.Encoding = None,
) -> None:
    """Write the corrected data, tasks for Label Studio, or the model as an ONNX file."""
    from steadfit.review.unlearned import learn_what_is_left
    from steadfit.wording import counted, listed

    if [corrected, label_studio, onnx].count(None) != 2:
        raise InputError("Give one of --corrected, --label-studio and --onnx, to say what to write.")
    learn_what_is_left(run, data, encoding)
    if onnx:
        if accept is not None or data or encoding:
            raise InputError("--accept, --data and --encoding are about the data; leave them out with --onnx.")
        from steadfit.onnx_export.file import export_onnx

        inputs, output = export_onnx(run, onnx)
        print(f"Wrote {onnx}, which takes {listed(inputs)} and returns {output!r}.")
        return
    if label_studio:
        if accept is not None:
            raise InputError("Every task gets its suggestion; leave --accept out with --label-studio.")
        from steadfit.run.label_studio import export_tasks

        count, configuration = export_tasks(run, label_studio, data, encoding)
        print(f"Wrote {counted(count, 'task')} to {label_studio}. Import them in a project with this labelling setup:")
        print(configuration)
        return
    from steadfit.run.export import export_corrected

    assert corrected is not None
    changes = export_corrected(run, corrected, accept, data, encoding)
    suggestions = (
        "; --accept P also takes suggestions" if accept is None else f" and {changes.accepted:,} by suggestions"
    )
    print(f"Wrote {corrected}, with {counted(changes.checked, 'label')} changed by checks{suggestions}.")
    for who, (changed, dropped) in changes.by_reviewer.items():
        print(f"  {who} changed {changed:,}{f' and dropped {dropped:,}' * bool(dropped)}.")
    if changes.dropped:
        print(f"It leaves out {counted(changes.dropped, 'dropped row')}, which {run / 'checked.csv'} names.")
