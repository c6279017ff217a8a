"""Reading the files that hold a RUN's data: the one that it was fitted on, and those that were added since."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from steadfit.data.examples import Columns, DataFile, Examples
from steadfit.data.identity import Identities
from steadfit.data.joining import FileRead, Joined, conformed, join, overlaid, renumbered
from steadfit.data.keys import fingerprint
from steadfit.data.votes import Votes
from steadfit.errors import InputError
from steadfit.io.columns import warn_of_unread
from steadfit.io.read import read_data, read_without_votes, with_votes_apart
from steadfit.run.folder import Findings


@dataclass(frozen=True)
class DataFiles:
    findings: Findings
    columns: Columns  # of the first file
    files: tuple[FileRead, ...]

    @classmethod
    def first(cls, findings: Findings, data: Path | None, encoding: str | None) -> Self:
        """Without the added files. It is read as at the fit, so that doubtful cells mean what they meant then."""
        recorded, schema = findings.facts.data, findings.schema
        if data is None:
            if recorded.path is None:
                raise InputError("The run was trained on data in memory; pass the same data as a file with --data.")
            if not (data := Path(recorded.path)).exists():
                raise InputError(f"The run's data is no longer at {data}; say where it is with --data.")
        places = [Path(schema.votes), data.parent / Path(schema.votes).name] if schema.votes else []
        columns = Columns(
            encoding=encoding or recorded.encoding,
            group=schema.group,
            weight=schema.weight,
            voters=tuple(schema.voters),
            annotator=schema.annotator,
            votes=next(filter(Path.is_file, places), findings.votes),
        )
        votes = str(columns.votes) if isinstance(columns.votes, Path) else None
        file = DataFile(str(data.expanduser().resolve()), columns.encoding, votes=votes)
        return cls(findings, columns, (FileRead(file, _read(data, columns, findings, is_training_data=True)),))

    @property
    def source(self) -> Path:
        assert self.files[0].examples.source is not None
        return self.files[0].examples.source

    def with_added(self) -> Self:
        """With the files that the RUN lists."""
        added = [DataFile(**each) for each in self.findings.facts.data.added]
        return self.extended([self._found(file) for file in added])

    def extended(self, files: Sequence[DataFile]) -> Self:
        return replace(self, files=(*self.files, *map(self._read_added, files)))

    def as_later_data(self) -> Self:
        """With the first file read anew: what is known of the training data does not settle a file that differs."""
        examples = _read(self.source, self.columns, self.findings, is_training_data=False)
        warn_of_unread(examples)
        return replace(self, files=(FileRead(self.files[0].file, examples), *self.files[1:]))

    @cached_property
    def joined(self) -> Joined:
        return join(self.files, self._merges_spellings)

    @cached_property
    def examples(self) -> Examples:
        """If the votes came apart from the data, with those that the RUN holds."""
        votes = self.findings.votes
        return self.joined.examples if votes is None else self._voted(self.joined.examples, votes, None)

    @cached_property
    def identities(self) -> Identities:
        return Identities.of(self.joined.examples, self.joined.keys)

    @property
    def is_unchanged(self) -> bool:
        return fingerprint(self.joined.keys, self.examples.labels) == self.findings.facts.data.fingerprint

    def with_current_votes(self) -> Examples:
        """With the votes that their files hold now. Those that the RUN holds stand in for a file that is gone."""
        stored, examples, first = self.findings.votes, self.joined.examples, self.files[0].file
        if stored is None:
            return examples
        if len(self.files) == 1:
            return self._voted(examples, Path(first.votes) if first.votes else stored, first.encoding)
        named = [(read, at) for read, at in zip(self.files, self.joined.positions, strict=True) if read.file.votes]
        layers = [self._votes_of(read, examples.rows[at]) for read, at in named if Path(str(read.file.votes)).is_file()]
        is_whole = first.votes and len(layers) == len(named)
        votes = overlaid(layers if is_whole else [stored, *layers], self._merges_spellings)
        voted = self._voted(examples, votes, None)
        return replace(voted, schema=replace(voted.schema, votes=first.votes or voted.schema.votes))

    def _votes_of(self, read: FileRead, rows: np.ndarray) -> Votes:
        """A file of votes names the rows of its own batch, or else those of all the data."""
        path, encoding = Path(str(read.file.votes)), read.file.encoding
        try:
            votes = self._voted(read.examples, path, encoding).votes
            assert votes is not None
            return renumbered(votes, read.examples, rows)
        except InputError:
            votes = self._voted(self.joined.examples, path, encoding).votes
            assert votes is not None
            return votes

    def _voted(self, examples: Examples, votes: Path | Votes, encoding: str | None) -> Examples:
        schema = self.findings.schema
        return with_votes_apart(examples, Columns(encoding=encoding, votes=votes, strict=schema.strict), schema)

    @property
    def _merges_spellings(self) -> bool:
        return bool(self.findings.facts.settings.get("merge_spellings", True))

    def _found(self, file: DataFile) -> DataFile:
        """Files that moved together with the first are found from its new place."""
        old, new = Path(self.findings.facts.data.path or "").parent, Path(self.files[0].file.path).parent

        def place(path: str) -> str:
            moved = [os.path.normpath(new / os.path.relpath(path, old))] if Path(path).anchor == old.anchor else []
            return next((each for each in (*moved, path, str(new / Path(path).name)) if Path(each).exists()), path)

        if not Path(path := place(file.path)).exists():
            raise InputError(
                f"The batch that was added to the run is no longer at {path}; put it back or in {new}, or pass one "
                "file that holds all the run's rows with --data."
            )
        return replace(file, path=path, votes=file.votes and place(file.votes))

    def _read_added(self, file: DataFile) -> FileRead:
        first, path = self.files[0].examples, Path(file.path)
        top_folders = bool(self.findings.facts.settings.get("top_folders_are_classes"))
        columns = replace(self.columns, encoding=file.encoding, source=first.schema.source, top_folders=top_folders)
        if file.label:
            is_one = len(file.label) == 1
            columns = replace(
                columns, label=file.label[0] if is_one else None, voters=() if is_one else tuple(file.label)
            )
        examples = _read(path, columns, self.findings, is_training_data=False)
        warn_of_unread(examples)
        return FileRead(file, conformed(examples, first))


def _read(path: Path, columns: Columns, findings: Findings, *, is_training_data: bool) -> Examples:
    read = read_data if columns.votes is None else read_without_votes
    return read(path, columns, schema=findings.schema, is_training_data=is_training_data)
