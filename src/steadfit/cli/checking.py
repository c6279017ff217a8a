"""review and export."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from steadfit.cli import flags
from steadfit.errors import InputError, warn

if TYPE_CHECKING:
    from steadfit.review.state import Review


def review(
    run: flags.Run,
    queue: Annotated[int | None, Option(metavar="N", min=1, help="Write the next N rows to a file instead.")] = None,
    out: Annotated[Path | None, Option("--out", metavar="FILE", help="The table for --queue.")] = None,
    data: flags.MovedData = None,
    port: Annotated[int | None, Option(metavar="N", min=0, max=65535, help="Of the page; 0 is any free one.")] = None,
    encoding: flags.Encoding = None,
    checked: flags.Checked = None,
    checked_encoding: flags.CheckedEncoding = None,
) -> None:
    """Check labels on a local page, or in a spreadsheet. RUN learns from the answers."""
    if (queue is None) != (out is None):
        raise InputError("--queue and --out go together; give both, as in --queue 100 --out queue.csv, or neither.")
    from steadfit.io.answers import as_answers
    from steadfit.io.write import check_table_path
    from steadfit.review.sheet import write_queue
    from steadfit.review.state import Review
    from steadfit.wording import counted

    if out:
        check_table_path(out)
    opened, name = Review(run, data, encoding), shlex.quote(str(run))
    if checked:
        opened.add(as_answers(checked, opened.loop.examples.schema, checked_encoding, "--checked-encoding"), checked)
        _learn(opened)
    if queue and out:
        sheet, file = write_queue(opened, queue, out, checked_encoding), shlex.quote(str(out))
        options = {"--data": data, "--encoding": encoding} if data else {}
        same = "".join(f" {flag} {shlex.quote(str(value))}" for flag, value in options.items() if value)
        print(f"Wrote {counted(len(sheet), 'row')} to {out}, {sheet['sampled'].sum():,} of them drawn at random.")
        print("From the top, write each row's true class under label, even where the given one is right.")
        print(f"For the next rows: steadfit review {name}{same} --checked {file} --queue {queue} --out {file}")
        print(f"Or finish with: steadfit refit {name}{same} --checked {file}")
        return
    if not checked:
        from steadfit.review.server import Page

        Page(opened, port).wait()
        _learn(opened)
    print(f"The answers are in {run / 'checked.csv'}. To train anew on them: steadfit refit {name}")


def _learn(opened: "Review") -> None:
    try:
        is_changed = opened.save()
    except InputError as error:
        is_changed = False
        warn(f"The answers are saved, but the model in {opened.run} has yet to learn them. {error}")
    print(opened.learning.progress)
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
    onnx: Annotated[
        Path | None, Option(metavar="FILE", help="Write the classifier, to be run without steadfit.")
    ] = None,
    accept: Annotated[
        float | None, Option(metavar="P", min=0, max=1, help="Also take suggestions that are at least this probable.")
    ] = None,
    data: flags.MovedData = None,
    encoding: flags.Encoding = None,
) -> None:
    """Write the corrected data, tasks for Label Studio, or the classifier as an ONNX file."""
    from steadfit.review.unlearned import learn_what_is_left
    from steadfit.wording import counted, listed

    if [corrected, label_studio, onnx].count(None) != 2:
        raise InputError("Give one of --corrected, --label-studio and --onnx, to say what to write.")
    learn_what_is_left(run, data, encoding)
    if onnx:
        if accept is not None or data or encoding:
            raise InputError("--accept, --data and --encoding are about the data; leave them out with --onnx.")
        from steadfit.onnx_export.file import export_onnx

        print(f"Wrote {onnx}, which takes {listed(export_onnx(run, onnx))} and returns 'probabilities'.")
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
