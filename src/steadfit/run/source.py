"""Finding a run's training data again."""

from pathlib import Path

from steadfit.data.examples import Columns, Examples
from steadfit.data.keys import fingerprint, row_keys
from steadfit.errors import InputError
from steadfit.io.read import read_data
from steadfit.run.folder import Findings


def source_of(findings: Findings, data: Path | None) -> tuple[Examples, Columns]:
    """The training data as it was, from `data` or else from where it was read."""
    examples, columns = reread(findings, data)
    if not is_unchanged(findings, examples):
        raise InputError(
            f"{examples.source} differs from the data that the run was trained on; pass the original with --data, "
            "or train on this version with steadfit refit."
        )
    return examples, columns


def reread(findings: Findings, data: Path | None) -> tuple[Examples, Columns]:
    """The training data as it is now, understood as it was then."""
    recorded = findings.facts.data
    if data is None:
        if recorded.path is None:
            raise InputError("The run was trained on data in memory; pass the same data as a file with --data.")
        if not (data := Path(recorded.path)).exists():
            raise InputError(f"The run's data is no longer at {data}; say where it is with --data.")
    columns = Columns(encoding=recorded.encoding, group=findings.schema.group)
    return read_data(data, columns, schema=findings.schema), columns


def is_unchanged(findings: Findings, examples: Examples) -> bool:
    return fingerprint(row_keys(examples), examples.labels) == findings.facts.data.fingerprint
