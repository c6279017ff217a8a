"""Keeping an output file from replacing what cannot be made again."""

import re
import warnings
from pathlib import Path

import pandas as pd

from steadfit.data.cells import name_key, to_texts
from steadfit.data.identity import NO_ROW
from steadfit.errors import DataWarning, InputError
from steadfit.files import is_same_file
from steadfit.io.answers import answers_in, columns_by_key
from steadfit.io.read import is_part_of
from steadfit.io.table_files import read_table
from steadfit.io.write import unescape, write_table
from steadfit.run.manifest import Manifest
from steadfit.run.storage import ANNOTATORS, CHECKED, RESULTS, is_run

QUEUE_COLUMNS: tuple[str, ...] = ("row", "label", "key", "sampled", "given", "suggested", "p_wrong", "id")
QUEUE_COLUMNS += ("reviewer", "settles", "steadfit_note")
_ASKED = ".asked.csv"  # the classes that each line of a queue was written with
_LARGEST_ANSWERS = 2**28  # bytes


def protect(out: Path, run: Path | None, *inputs: Path | None, is_queue: bool = False) -> None:
    """Before a file that was made from `run` and the `inputs` is written to `out`.

    A queue replaces nothing but a sheet that has been taken in, and `protect_sheet` is left to see to that.
    """
    for data in filter(None, inputs):
        if _holds(data, out):
            raise InputError(f"{out} is the data itself, which is never changed; choose another file to write.")
    for folder in filter(None, [run, out.parent if is_run(out.parent) else None]):
        if any(is_same_file(out, folder / name) for name in (*RESULTS, CHECKED, ANNOTATORS)):
            raise InputError(f"{out} is one of the run's own files; choose another file to write.")
    if run is None or not out.is_file():
        return
    manifest = Manifest.read(run)
    schema, trained, names = manifest.schema, manifest.facts.data, _names_in(out)
    for role, facts in (("trained", trained), ("tested", manifest.facts.test)):
        if facts and facts.path and _holds(Path(facts.path), out):
            raise InputError(f"{out} is the data that {run} was {role} on; choose another file to write.")
    if any(_holds(Path(file[name]), out) for file in trained.added for name in ("path", "votes") if file[name]):
        raise InputError(f"{out} is a batch that {run} was trained on; choose another file to write.")
    if schema.votes and is_same_file(out, Path(schema.votes)):
        raise InputError(f"{out} holds the votes that {run} was trained on; choose another file to write.")
    if "label weight" in names or "predicted" in names:  # an export, or predictions
        return
    if out.name in [
        Path(path).name for path in (trained.path, schema.votes, *(file["path"] for file in trained.added)) if path
    ]:
        raise InputError(f"{out} may be the data that {run} was trained on, moved; choose another file to write.")
    if {"annotator", "label"} <= names:
        raise InputError(f"{out} holds annotators' votes; choose another file to write.")
    names_rows = {"row", "key"} & names or (len(names) <= 3 and {"id", name_key(schema.id)} & names)
    if names_rows and "label" in names and not is_queue:
        protect_sheet(out, run)


def _holds(data: Path, out: Path) -> bool:
    return is_same_file(out, data) or is_part_of(data.expanduser(), out)


def _names_in(out: Path) -> set[str]:
    """Of a file that cannot be read, such as a queue in a spreadsheet's own encoding, the words of its first line."""
    try:
        if out.stat().st_size <= _LARGEST_ANSWERS:
            with warnings.catch_warnings(action="ignore", category=DataWarning):
                return set(map(name_key, read_table(out, None, ["row", "label"]).header))
    except InputError:
        pass
    return set(map(name_key, re.findall(r"\w+", _first_line(out))))


def _first_line(path: Path) -> str:
    with path.open("rb") as file:
        return file.readline(100_000).replace(b"\0", b"").decode("ascii", "ignore").lower()


def protect_sheet(out: Path, run: Path, encoding: str | None = None) -> None:
    """Refuses unless all that a person has put into the file is in the RUN's checked.csv."""
    if not out.is_file() or not out.stat().st_size:
        return
    try:
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            loss = _loss(out, run, encoding)
    except InputError:
        loss = "is no queue, or has lines that cannot be read as answers"
    if loss:
        raise InputError(f"{out} {loss}, so it is kept as it is; choose another file to write.")


def _loss(out: Path, run: Path, encoding: str | None) -> str | None:
    from steadfit.run.folder import load_findings  # which `predict` is quicker without
    from steadfit.run.source import stored_answers

    findings, table = load_findings(run), read_table(out, encoding, ["row", "label"])
    frame, schema, spelling = table.frame, findings.schema, findings.spelling
    if (table.dialect and "label" not in _first_line(out)) or (out.suffix.lower() == ".xlsx" and _has_remarks(out)):
        return "has a title, comments or further sheets"
    own = set(map(name_key, [*QUEUE_COLUMNS, "image", schema.id, *schema.inputs]))
    shown = own - set(map(name_key, QUEUE_COLUMNS)) | set(map(name_key, schema.inputs))
    for name in frame.columns:
        is_own = name_key(name) in own or name_key(re.sub(r"_\d+$|\[\d+\]$", "", name)) in shown
        if not is_own and any(to_texts(frame[name])):
            return f"has a column of yours, {name!r}"
    lines, found = answers_in(frame, out, schema), columns_by_key(frame)
    asked = pd.read_csv(run / _ASKED, dtype=str, keep_default_na=False) if (run / _ASKED).exists() else None
    for name in {"given", "suggested"} & found.keys():
        cells = pd.Series([unescape(text) or None for text in to_texts(frame[found[name]])], dtype=object)
        is_typed = bool(spelling.added(spelling.spelled(cells.to_frame("label"))))
        if asked is not None:
            then = pd.Series(spelling.keys(asked[name].map(lambda text: unescape(text) or None)), dtype=object)
            written = then.groupby(asked["key"]).agg(list)
            is_typed |= any(
                key in written and not any(spelling.stands_for(now, each) for each in written[key])
                for key, now in zip(lines["key"], spelling.keys(cells), strict=True)
            )
        if is_typed:
            return f"has been edited in its column {name!r}, and answers only count under 'label'"
    answers, lines = stored_answers(run, findings), lines.dropna(subset="label")
    taken = answers.table().dropna(subset="key")
    rows = lines["key"].map(dict(zip(taken["key"], taken["row"], strict=True)))
    lines = lines.assign(row=rows.fillna(pd.Series(answers.identities.find(lines), lines.index)).fillna(NO_ROW))
    if not answers.holds(lines):
        return f"holds answers that {run / CHECKED} lacks (add them with review --checked)"
    return None


def _has_remarks(workbook: Path) -> bool:
    from openpyxl import load_workbook

    first, *others = load_workbook(workbook).worksheets
    has_title = "label" not in [name_key(cell.value) for cell in first[1]]
    has_comments = any(cell.comment for row in first.iter_rows() for cell in row)
    return has_title or has_comments or any(any(row) for sheet in others for row in sheet.values)


def remember_queue(run: Path, sheet: pd.DataFrame) -> None:
    """So that an answer that is typed over a suggestion can be told from it."""
    lines, path = sheet.reindex(columns=["key", "given", "suggested"]), run / _ASKED
    earlier = [pd.read_csv(path, dtype=str, keep_default_na=False).map(unescape)] if path.exists() else []
    write_table(pd.concat([*earlier, lines.astype(object)]), path)
