"""review and export."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from steadfit.cli import flags
from steadfit.errors import InputError


def review(
    run: flags.Run,
    queue: Annotated[int | None, Option(metavar="N", min=1, help="Write the next N rows to a file instead.")] = None,
    out: Annotated[Path | None, Option("--out", metavar="FILE", help="The table for --queue.")] = None,
    data: flags.MovedData = None,
    port: Annotated[int | None, Option(metavar="N", min=0, max=65535, help="Of the page; 0 is any free one.")] = None,
    encoding: flags.Encoding = None,
) -> None:
    """Check labels on a local page, or in a spreadsheet."""
    if (queue is None) != (out is None):
        raise InputError("--queue and --out go together; give both, as in --queue 100 --out queue.csv, or neither.")
    from steadfit.io.write import check_table_path
    from steadfit.review.server import serve
    from steadfit.review.sheet import write_queue
    from steadfit.review.state import Review
    from steadfit.wording import counted

    if queue and out:
        check_table_path(out)
        sheet = write_queue(Review(run, data, encoding), queue, out)
        print(f"Wrote {counted(len(sheet), 'row')} to {out}, {sheet['sampled'].sum():,} of them drawn at random.")
        print("From the top, write each row's true class under label, even where the given one is right.")
        print(f"Then learn from them with: steadfit refit {shlex.quote(str(run))} --checked {shlex.quote(str(out))}")
    else:
        serve(Review(run, data, encoding), port)
        print(f"The answers are in {run / 'checked.csv'}. Learn from them with: steadfit refit {shlex.quote(str(run))}")


def export(
    run: flags.Run,
    corrected: Annotated[
        Path | None, Option(metavar="FILE", help="Write the data with the checked labels: a table, or an .npz.")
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
    """Write the corrected data, or the classifier as an ONNX file."""
    from steadfit.wording import counted, listed

    if [corrected, onnx].count(None) != 1:
        raise InputError("Give one of --corrected and --onnx, to say what to write.")
    if onnx:
        if accept is not None or data or encoding:
            raise InputError("--accept, --data and --encoding are about the data; leave them out with --onnx.")
        from steadfit.onnx_export.file import export_onnx

        print(f"Wrote {onnx}, which takes {listed(export_onnx(run, onnx))} and returns 'probabilities'.")
        return
    from steadfit.run.export import export_corrected

    assert corrected is not None
    changes = export_corrected(run, corrected, accept, data, encoding)
    suggestions = (
        "; --accept P also takes suggestions" if accept is None else f" and {changes.accepted:,} by suggestions"
    )
    print(f"Wrote {corrected}, with {counted(changes.checked, 'label')} changed by checks{suggestions}.")
