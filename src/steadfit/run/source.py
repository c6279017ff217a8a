"""Finding a run's training data again, and its answers in that data."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from steadfit.data.examples import Columns, Examples
from steadfit.data.identity import Identities
from steadfit.data.keys import fingerprint, row_keys
from steadfit.data.votes import Votes
from steadfit.errors import InputError
from steadfit.io.columns import warn_of_unread
from steadfit.io.read import read_data
from steadfit.run.checked import Answers
from steadfit.run.folder import Findings
from steadfit.run.migrate import without_unread_photos


def source_of(findings: Findings, data: Path | None, encoding: str | None = None) -> tuple[Examples, Columns]:
    """The training data as it was, from `data` or else from where it was read."""
    examples, columns, _ = unchanged_source(findings, data, encoding)
    return examples, columns


def unchanged_source(
    findings: Findings, data: Path | None, encoding: str | None
) -> tuple[Examples, Columns, Identities]:
    examples, columns, hashes = _read(findings, data, encoding, findings.votes)
    if (earlier := without_unread_photos(examples, findings.audit.table, findings.facts.data.skipped)) is not examples:
        examples, hashes = earlier, row_keys(earlier)
    identities = Identities.of(examples, hashes)
    has_moved_votes = findings.votes and not keeps_rows(findings, identities, examples.labels)
    if fingerprint(hashes, examples.labels) != findings.facts.data.fingerprint or has_moved_votes:
        raise differs(examples)
    return _with_given_arrays(findings, examples), columns, identities


def differs(examples: Examples) -> InputError:
    return InputError(
        f"{examples.source} differs from the data that the run was trained on; pass the original with --data, "
        "or train on this version with steadfit refit."
    )


def current_source(findings: Findings, data: Path | None, encoding: str | None) -> tuple[Examples, Columns, Identities]:
    """The training data and its file of votes as they are now, understood as they were then."""
    examples, columns, hashes = _read(findings, data, encoding, None)
    identities = Identities.of(examples, hashes)
    is_in_place = keeps_rows(findings, identities, examples.labels)
    old, votes = stored_identities(findings), examples.votes if columns.votes is not None else None
    keeps_ids = old.has_lasting_ids and identities.references(old.rows)["id"].equals(old.references(old.rows)["id"])
    if votes and not (votes.name_examples or is_in_place or keeps_ids):
        raise InputError(
            f"The rows of {examples.source} have changed or moved, so the run's votes cannot be matched to it by their "
            "row numbers; give the votes the data's ids, or fit anew with votes that are numbered for this version."
        )
    if (findings.weights is not None or findings.groups is not None) and not (
        is_in_place and len(examples) == findings.facts.data.rows
    ):
        raise InputError(
            f"The rows of {examples.source} have changed, so the sample_weight or groups that the run was given cannot "
            "be matched to them; fit anew, in Python or with --weight and --group."
        )
    return _with_given_arrays(findings, examples), columns, identities


def _read(
    findings: Findings, data: Path | None, encoding: str | None, votes: Votes | None
) -> tuple[Examples, Columns, np.ndarray]:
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
        examples = read_data(data, columns, schema=schema, is_training_data=True)
    hashes = row_keys(examples)
    if examples.of_kind("number", "date") and fingerprint(hashes, examples.labels) != recorded.fingerprint:
        examples = read_data(data, columns, schema=schema)
        warn_of_unread(examples)
        return examples, columns, row_keys(examples)
    for each in told:
        warnings.warn(each.message, stacklevel=2)
    return examples, columns, hashes


def _with_given_arrays(findings: Findings, examples: Examples) -> Examples:
    given = {"weights": findings.weights, "groups": findings.groups}
    return replace(examples, **{name: values for name, values in given.items() if values is not None})  # type: ignore[arg-type]


def stored_identities(findings: Findings) -> Identities:
    """Without keys: a RUN stores none but those of its answers, since a short row can be guessed from its hash."""
    table, unread = findings.audit.table, [(each["row"], each["id"]) for each in findings.facts.data.skipped]
    return Identities(table["row"].to_numpy(), table["id"].to_numpy(object), bool(findings.schema.id), unread=unread)


def keeps_rows(findings: Findings, identities: Identities, labels: np.ndarray | None) -> bool:
    """Whether each of the RUN's rows still has its number. Labels may have changed, and rows may follow."""
    old, count = stored_identities(findings), findings.facts.data.rows
    if identities.hashes is None or not np.array_equal(identities.readable[:count], old.readable):
        return False
    if old.has_id_column and not np.array_equal(identities.ids[:count], old.ids[:count]):
        return False
    # The fingerprint covers the labels as they were written, which one of these still has.
    versions = [labels, findings.audit.table["given"].to_numpy(object)]
    versions += [findings.votes.majority(old.readable)] if findings.votes else []
    prints = (fingerprint(identities.hashes[:count], each) for each in versions)
    return findings.facts.data.fingerprint in prints


def answers_of(
    run: Path,
    findings: Findings | None,
    identities: Identities,
    labels: np.ndarray | None,
    is_other_data: bool = False,
) -> Answers:
    """Those in `run`, whose results are the `findings`, for the rows and labels that are now at hand."""
    has_moved = findings and not keeps_rows(findings, identities, labels)
    earlier = stored_identities(findings) if findings and has_moved else None
    return Answers(identities, identities.readable[pd.notna(labels)], run, earlier, is_other_data)


def stored_answers(run: Path | None, findings: Findings, identities: Identities | None = None) -> Answers:
    """Those in `run` or, without one, in memory, for the very rows of the `findings`."""
    table = findings.audit.table
    return Answers(identities or stored_identities(findings), table["row"].to_numpy()[table["given"].notna()], run)
