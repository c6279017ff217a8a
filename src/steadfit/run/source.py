"""Finding a run's training data again, and its answers in that data."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from steadfit.data.examples import PASSED_SOURCE, Columns, DataFile, Examples
from steadfit.data.identity import Identities
from steadfit.data.keys import fingerprint, row_keys
from steadfit.errors import InputError
from steadfit.run.batches import Addition, batch_names, extended, in_batches
from steadfit.run.checked import Answers, exact_copies
from steadfit.run.data_files import DataFiles
from steadfit.run.earlier_rows import earlier_positions, keeps_rows, stored_identities
from steadfit.run.folder import Findings
from steadfit.run.migrate import without_unread_photos


def source_of(findings: Findings, data: Path | None, encoding: str | None = None) -> tuple[Examples, Columns]:
    """The training data as it was, with all its batches, from `data` or else from where it was read."""
    examples, columns, _ = unchanged_source(findings, data, encoding)
    return examples, columns


def unchanged_source(
    findings: Findings, data: Path | None, encoding: str | None
) -> tuple[Examples, Columns, Identities]:
    files = _read(findings, data, encoding)
    examples, hashes = in_batches(files.examples, batch_names(files)), files.joined.keys
    if (earlier := without_unread_photos(examples, findings.audit.table, findings.facts.data.skipped)) is not examples:
        examples, hashes = earlier, row_keys(earlier)
    identities = Identities.of(examples, hashes)
    has_moved_votes = findings.votes and not keeps_rows(findings, identities, examples.labels)
    if fingerprint(hashes, examples.labels) != findings.facts.data.fingerprint or has_moved_votes:
        raise differs(examples)
    return _with_given_arrays(findings, examples), files.columns, identities


def differs(examples: Examples) -> InputError:
    return InputError(
        f"{examples.place} differs from the data that the run was trained on; pass the original with --data, "
        "or train on this version with steadfit refit."
    )


def current_source(findings: Findings, data: Path | None, encoding: str | None) -> tuple[Examples, Columns, Identities]:
    """The training data and its files of votes as they are now, understood as they were then."""
    files = _read(findings, data, encoding)
    return _matched(files, files, in_batches(files.with_current_votes(), batch_names(files)))


def extended_source(
    findings: Findings, data: Path | None, encoding: str | None, file: DataFile
) -> tuple[Examples, Columns, Identities, Addition | None]:
    """Likewise, with one more file, and with what that has added."""
    files = _read(findings, data, encoding)
    more, examples, addition = extended(files, file)
    return *_matched(files, more, examples), addition


def _matched(earlier: DataFiles, files: DataFiles, examples: Examples) -> tuple[Examples, Columns, Identities]:
    """Refuses data whose rows no longer fit what the RUN knows of them by their numbers."""
    findings, identities = files.findings, files.identities
    is_in_place = keeps_rows(findings, earlier.identities, earlier.examples.labels)
    old, votes = stored_identities(findings), examples.votes if findings.votes is not None else None
    keeps_ids = old.has_lasting_ids and identities.references(old.rows)["id"].equals(old.references(old.rows)["id"])
    if votes and not (votes.name_examples or is_in_place or keeps_ids):
        raise InputError(
            f"The rows of {examples.place} have changed or moved, so the run's votes cannot be matched to it by their "
            "row numbers; give the votes the data's ids, or fit anew with votes that are numbered for this version."
        )
    has_arrays = any(each is not None for each in (findings.weights, findings.groups, findings.sources))
    if has_arrays and not (is_in_place and len(examples) == findings.facts.data.rows):
        raise InputError(
            f"The rows of {examples.place} have changed, so the sample_weight, groups or sources that the run "
            "was given cannot be matched to them; fit anew, in Python or with --weight, --group and --source."
        )
    return _with_given_arrays(findings, examples), files.columns, identities


def _read(findings: Findings, data: Path | None, encoding: str | None) -> DataFiles:
    with warnings.catch_warnings(record=True, action="always") as told:
        files = DataFiles.first(findings, data, encoding)
    if findings.facts.data.added and not (data and _has_every_batch(files)):
        files = files.with_added()
    # What is known of the training data settles its doubtful cells, but not those of a file that differs from it.
    if files.examples.of_kind("number", "date") and not files.is_unchanged:
        return files.as_later_data()
    for each in told:
        warnings.warn(each.message, stacklevel=2)
    return files


def _has_every_batch(first: DataFiles) -> bool:
    """Whether this one file takes the place of them all, as a corrected copy or the latest full export does."""
    findings = first.findings
    # Only rows that came with another file tell it from the first file in a new place.
    others = {Path(file["path"]).name for file in findings.facts.data.added}
    if not others & set(findings.audit.table.get("batch", ())):
        return False
    at = earlier_positions(findings, first.identities, first.examples.labels)
    is_dropped = findings.audit.table["row"].isin(findings.audit.dropped).to_numpy()
    if is_dropped.any() and not stored_identities(findings).has_lasting_ids and len(first.examples) == sum(~is_dropped):
        return True  # without ids, only its length tells a copy from which rows have gone
    return bool((at[~is_dropped] >= 0).all()) and pd.Index(at[~is_dropped]).is_unique  # a batch may use ids again


def _with_given_arrays(findings: Findings, examples: Examples) -> Examples:
    if findings.sources is not None:
        examples = replace(examples, sources={PASSED_SOURCE: findings.sources})
    given = {"weights": findings.weights, "groups": findings.groups}
    return replace(examples, **{name: values for name, values in given.items() if values is not None})  # type: ignore[arg-type]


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
    answers = Answers(identities, identities.readable[pd.notna(labels)], run, earlier, is_other_data)
    answers.labels_now = pd.Series(labels, identities.readable)
    if findings:
        answers.labels_then = findings.audit.table.set_index("row")["given"]
        answers.spelling, answers.given = findings.spelling, np.zeros(0) if labels is None else labels
        answers.originals = (
            None if has_moved else exact_copies(findings.audit.table, identities.hashes, findings.spelling)
        )
    return answers


def stored_answers(run: Path | None, findings: Findings, identities: Identities | None = None) -> Answers:
    """Those in `run` or, without one, in memory, for the very rows of the `findings`."""
    table = findings.audit.table
    answers = Answers(identities or stored_identities(findings), table["row"].to_numpy()[table["given"].notna()], run)
    answers.spelling, answers.given = findings.spelling, table["given"].to_numpy()
    answers.originals = exact_copies(table, answers.identities.hashes, findings.spelling)
    answers.labels_then = answers.labels_now = table.set_index("row")["given"]
    return answers
