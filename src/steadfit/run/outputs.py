"""Keeping an output file from replacing what cannot be made again."""

import warnings
from pathlib import Path

from steadfit.data.cells import name_key
from steadfit.data.examples import Columns
from steadfit.data.keys import fingerprint, row_keys
from steadfit.data.labels import spelling_key
from steadfit.errors import DataWarning, InputError
from steadfit.files import is_same_file
from steadfit.io.answers import read_answers
from steadfit.io.read import is_part_of, read_data
from steadfit.io.table_files import DELIMITED, is_table, read_table
from steadfit.run.checked import CheckedFile
from steadfit.run.manifest import Manifest
from steadfit.run.storage import ANNOTATORS, CHECKED, RESULTS, is_run, stored

_LARGEST_ANSWERS = 2**28  # bytes


def protect(out: Path, run: Path | None, *inputs: Path | None) -> None:
    """Before a file that was made from `run` and the `inputs` is written to `out`."""
    for data in filter(None, inputs):
        if _holds(data, out):
            raise InputError(f"{out} is the data itself, which is never changed; choose another file to write.")
    for folder in filter(None, [run, out.parent if is_run(out.parent) else None]):
        if any(is_same_file(out, folder / name) for name in (*RESULTS, CHECKED, ANNOTATORS)):
            raise InputError(f"{out} is one of the run's own files; choose another file to write.")
    if run is None or not out.is_file():
        return
    manifest = Manifest.read(run)
    for role, facts in (("trained", manifest.facts.data), ("tested", manifest.facts.test)):
        if facts and facts.path and _holds(Path(facts.path), out):
            raise InputError(f"{out} is the data that {run} was {role} on; choose another file to write.")
    if manifest.schema.votes and is_same_file(out, Path(manifest.schema.votes)):
        raise InputError(f"{out} holds the votes that {run} was trained on; choose another file to write.")
    names = _names_in(out)
    is_export = "label weight" in names
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        is_data, holds_answers = _is_moved_data(out, manifest, is_export), _holds_new_answers(out, run, manifest)
    if is_data:
        raise InputError(f"{out} is the data that {run} was trained on; choose another file to write.")
    if {"annotator", "label"} <= names and not is_export:
        raise InputError(f"{out} holds annotators' votes; choose another file to write.")
    if holds_answers:
        raise InputError(
            f"{out} holds answers that {run / CHECKED} lacks, or is a queue that cannot be read; "
            "add them with refit --checked, or use another file."
        )


def _holds(data: Path, out: Path) -> bool:
    return is_same_file(out, data) or is_part_of(data.expanduser(), out)


def _is_moved_data(out: Path, manifest: Manifest, is_export: bool) -> bool:
    """The recorded path says nothing once a project's folder has been moved."""
    recorded, schema = manifest.facts.data, manifest.schema
    if schema.voters or schema.annotator or schema.votes is not None:  # whose labels are not in one column
        return out.name in [Path(path).name for path in (recorded.path, schema.votes) if path] and not is_export
    if recorded.path is None or Path(recorded.path).name != out.name:
        return False
    try:
        examples = read_data(out, Columns(encoding=recorded.encoding), schema=manifest.schema, is_training_data=True)
    except InputError:
        return False
    return fingerprint(row_keys(examples), examples.labels) == recorded.fingerprint


def _names_in(out: Path) -> set[str]:
    try:
        return set(map(name_key, read_table(out).header)) if out.stat().st_size <= _LARGEST_ANSWERS else set()
    except InputError:
        return set()


def _holds_new_answers(out: Path, run: Path, manifest: Manifest) -> bool:
    if not is_table(out) or out.stat().st_size > _LARGEST_ANSWERS:
        return False
    try:
        names = set(map(name_key, read_table(out, None, ["row", "label"]).header))
        if "label" not in names or "label weight" in names:  # the latter marks an export
            return False
        if "row" not in names and not (len(names) <= 3 and names & {"key", "id", name_key(manifest.schema.id)}):
            return False
        filled = read_answers(out, None, manifest.schema).dropna(subset="label")
    except InputError:
        # A queue that a spreadsheet saved in its own encoding, or that has a typing error, may hold answers too.
        with out.open("rb") as file:
            opening = file.readline(1000).replace(b"\0", b"").lower()
        return out.suffix.lower() in DELIMITED and b"row" in opening and b"label" in opening
    rows = filled["row"].tolist()
    if "row" not in names and "id" in filled:
        listed = read_table(stored(run, "labels.csv"), expected=["row", "given"]).frame
        row_of = dict(zip(listed["id"], map(int, listed["row"]), strict=True))
        if not filled["id"].isin(list(row_of)).all():
            return False
        rows = [row_of[name] for name in filled["id"]]
    taken = CheckedFile(run).answers()
    labels = list(map(spelling_key, taken["label"]))
    known = {*zip(taken["row"], labels, strict=True), *zip(taken["key"].fillna(""), labels, strict=True)}
    return any(
        not {(row, label), (key, label)} & known
        for row, key, label in zip(rows, filled["key"], map(spelling_key, filled["label"]), strict=True)
    )
