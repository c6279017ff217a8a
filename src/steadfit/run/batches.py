"""A RUN's batches: which rows came together, and what adding more has changed."""

import itertools
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from steadfit.data.cells import cell_text
from steadfit.data.examples import DataFile, Examples
from steadfit.data.labels import match_labels
from steadfit.errors import InputError, warn
from steadfit.files import is_same_file
from steadfit.run.data_files import DataFiles
from steadfit.run.earlier_rows import earlier_positions, holds_rows
from steadfit.run.folder import Findings
from steadfit.wording import counted, listed


@dataclass(frozen=True)
class Addition:
    """What a file brought to a RUN's data."""

    name: str  # of its batch
    new: int
    repeated: int
    relabelled: int
    edited: int

    def changes(self, before: Findings, after: Findings) -> list[str]:
        """Returns them as sentences, for the terminal and the report."""
        table, repeats = after.audit.table, ""
        if self.repeated:
            counts = {"label": self.relabelled, "inputs": self.edited}
            taken = " and ".join(f"the {what} of {count:,}" for what, count in counts.items() if count)
            repeats = f" It repeats {counted(self.repeated, 'earlier row')}{f', and changes {taken}' if taken else ''}."
        lines = [f"Added {self.name}: {counted(self.new, 'new row')}, which makes {len(table):,}.{repeats}"]
        if classes := match_labels(after.classes, before.classes)[1]:
            given = Counter(
                part for label in table["given"].dropna() for part in after.spelling.parts(cell_text(label))
            )
            sizes = [f"{listed([name])} ({counted(given[cell_text(name)], 'row')})" for name in classes]
            more = f" and {len(sizes) - 10:,} more" if len(sizes) > 10 else ""
            lines.append(f"New {after.spelling.noun[len(sizes) > 1]}: {', '.join(sizes[:10])}{more}.")
        is_new, flagged = np.asarray(table.get("batch") == self.name), table["flagged"].to_numpy()
        if self.new:
            earlier = before.audit.table["flagged"].sum()
            lines.append(
                f"Flagged when it was added: {(flagged & is_new).sum():,} of the new rows, and "
                f"{(flagged & ~is_new).sum():,} of the earlier ones (previously {earlier:,})."
            )
        if kept := after.audit.checked:
            lines.append(f"Answers kept: {kept:,}.")
        return lines


def batch_names(files: DataFiles) -> np.ndarray | None:
    """Returns each row's batch, or None if the RUN has only one. A row that it does not know joins its file's last."""
    table, joined = files.findings.audit.table, files.joined
    if len(files.files) == 1 and "batch" not in table:
        return None
    names = np.full(len(joined.keys), None)
    if "batch" in table:
        at = earlier_positions(files.findings, files.identities, files.examples.labels)
        names[at[at >= 0]] = table["batch"].to_numpy(object)[at >= 0]
    order, seen = list(table.get("batch", pd.Series()).unique()), np.zeros(len(names), bool)
    for read, at in zip(files.files, joined.positions, strict=True):
        own, seen[at] = at[~seen[at]], True
        known = set(names[own]) - {None}
        name = max(known, key=order.index) if known else _unused_name(Path(read.file.path), set(names))
        names[own[pd.isna(names[own])]] = name
    return names


def in_batches(examples: Examples, names: np.ndarray | None) -> Examples:
    if names is None or len(set(names)) < 2:
        return examples
    return replace(examples, sources=examples.sources | {examples.batch_source: names})


def extended(files: DataFiles, file: DataFile) -> tuple[DataFiles, Examples, Addition | None]:
    """Returns the files with this one, and their examples. There is no addition if it holds nothing new."""
    findings, path = files.findings, Path(file.path)
    if file.votes and findings.votes is None:
        raise InputError("The run was fitted without --votes, so leave them out; a batch has the layout of its data.")
    names, own = batch_names(files), [read.file for read in files.files if is_same_file(Path(read.file.path), path)]
    if names is None:
        names = np.full(len(files.examples), files.source.name, object)
    name, is_new = _unused_name(path, set(names)), _appended(files, path) if own else np.zeros(len(names), bool)
    is_listed = any(file.votes in (None, each.votes) and file.label in ([], each.label) for each in own)
    more = files if is_listed else files.extended([file])
    examples, count = more.with_current_votes(), len(names)
    is_new = np.r_[is_new, np.ones(len(examples) - count, bool)]
    if more.joined.reuses_ids and not is_listed:
        warn(f"{path} gives other rows the ids that the run's data has already; they are added as new rows.")
    if findings.votes is not None and is_new.any() and pd.isna(examples.labels)[is_new].all():  # type: ignore[index]
        raise InputError(f"The run learns from a file of votes, and has none on {path}; pass them with --votes.")

    relabelled = _relabelled(findings, examples, earlier_positions(findings, files.identities, files.examples.labels))
    edited = int((more.joined.keys[:count] != files.joined.keys).sum())
    has_votes = examples.votes is not None and examples.votes.digest() != findings.facts.data.votes
    if not (is_new.any() or relabelled or edited or has_votes):
        warn(f"{path} holds nothing that the run lacks, so no batch is added.")
        return files, in_batches(files.with_current_votes(), names), None
    last = max(at for at, read in enumerate(more.files) if is_same_file(Path(read.file.path), path))
    repeated = int((~is_new[more.joined.positions[last]]).sum())
    names = np.where(is_new, name, np.r_[names, np.full(len(examples) - count, None)])
    return more, in_batches(examples, names), Addition(name, int(is_new.sum()), repeated, relabelled, edited)


def _appended(files: DataFiles, path: Path) -> np.ndarray:
    """Returns which rows are new, where one of the RUN's own files has been saved again."""
    labels, is_new = files.examples.labels, np.ones(len(files.examples), bool)
    at = earlier_positions(files.findings, files.identities, labels)
    if not holds_rows(files.findings, at, files.joined.keys, labels):
        raise InputError(
            f"{path} is part of the run's data already, and earlier rows have gone, changed or moved. If a new batch "
            "was saved over it, put the old file back and give the new one another name; to train on the data as it "
            "is now, leave --add out."
        )
    is_new[at] = False
    return is_new


def _relabelled(findings: Findings, examples: Examples, at: np.ndarray) -> int:
    assert examples.labels is not None
    then, now = findings.audit.table["given"][at >= 0], pd.Series(examples.labels[at[at >= 0]], dtype=object)
    return int((~findings.spelling.are_same(then, now)).sum())


def _unused_name(path: Path, taken: Collection[str | None]) -> str:
    numbered = (f"{path.name} ({number})" for number in itertools.count(2))
    return next(name for name in itertools.chain([path.name], numbered) if name not in taken)
