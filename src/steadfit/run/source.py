"""Finding a run's training data again."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from steadfit.data.examples import Columns, Examples, Skipped
from steadfit.data.keys import fingerprint, row_keys
from steadfit.data.votes import Votes
from steadfit.errors import InputError
from steadfit.io.columns import warn_of_unread
from steadfit.io.read import read_data
from steadfit.run.folder import Findings


def source_of(findings: Findings, data: Path | None, encoding: str | None = None) -> tuple[Examples, Columns]:
    """The training data as it was, from `data` or else from where it was read."""
    examples, columns = reread(findings, data, encoding, findings.votes)
    examples = _without_unread_photos(findings, examples)
    if not is_unchanged(findings, examples):
        raise InputError(
            f"{examples.source} differs from the data that the run was trained on; pass the original with --data, "
            "or train on this version with steadfit refit."
        )
    return examples, columns


def reread(
    findings: Findings, data: Path | None, encoding: str | None = None, votes: Votes | None = None
) -> tuple[Examples, Columns]:
    """The training data as it is now, understood as it was then. Without `votes`, a file of them is read anew too."""
    recorded, schema = findings.facts.data, findings.schema
    if data is None:
        if recorded.path is None:
            raise InputError("The run was trained on data in memory; pass the same data as a file with --data.")
        if not (data := Path(recorded.path)).exists():
            raise InputError(f"The run's data is no longer at {data}; say where it is with --data.")
    places = [Path(schema.votes), data.parent / Path(schema.votes).name] if schema.votes and not votes else []
    columns = Columns(
        encoding=encoding or recorded.encoding,
        group=schema.group,
        weight=schema.weight,
        voters=tuple(schema.voters),
        annotator=schema.annotator,
        votes=next(filter(Path.is_file, places), findings.votes),
    )
    # What is known of the training data settles its doubtful cells, but not those of a file that differs from it.
    with warnings.catch_warnings(record=True, action="always") as told:
        examples = read_data(data, columns, schema=findings.schema, is_training_data=True)
    if examples.of_kind("number", "date") and not is_unchanged(findings, examples):
        examples = read_data(data, columns, schema=findings.schema)
        warn_of_unread(examples)
    else:
        for each in told:
            warnings.warn(each.message, stacklevel=2)
    if isinstance(columns.votes, Votes) and not votes and not is_unchanged(findings, examples):
        raise InputError(f"{data} has changed, so the run's votes cannot be matched to it; fit it anew, with --votes.")
    return examples, columns


def _without_unread_photos(findings: Findings, examples: Examples) -> Examples:
    """A RUN from before HEIF photographs could be read has no rows for them."""
    table = findings.audit.table
    if not examples.of_kind("image") or len(examples) <= len(table):
        return examples
    paths = examples.of_kind("image")[0].values
    is_photo = np.array([isinstance(path, str) and path.lower().endswith((".heic", ".heif", ".hif")) for path in paths])
    if (~is_photo).sum() != len(table):
        return examples
    skipped = tuple(Skipped(**each) for each in findings.facts.data.skipped)
    return replace(examples.taken(np.flatnonzero(~is_photo)), rows=table["row"].to_numpy(), skipped=skipped)


def is_unchanged(findings: Findings, examples: Examples) -> bool:
    return fingerprint(row_keys(examples), examples.labels) == findings.facts.data.fingerprint
