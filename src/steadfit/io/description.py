"""Saying how a data set was understood."""

from pathlib import Path

import numpy as np
from scipy import sparse

from steadfit.data.cells import cell_text
from steadfit.data.examples import Column, Examples
from steadfit.data.votes import Votes
from steadfit.wording import counted

_NUMBERS_LISTED, _CLASSES_LISTED = 8, 30


def describe(examples: Examples) -> list[str]:
    """Return a short line for each column. Many numeric columns share one."""
    numbers = examples.of_kind("number")
    lines = []
    for column in examples.inputs:
        if column.kind != "number" or len(numbers) <= _NUMBERS_LISTED:
            lines.append(f"{column.name}: {_contents(column)}{_empty_note([column])}")
        elif column is numbers[0]:
            lines.append(
                f"{column.name} … {numbers[-1].name}: {len(numbers):,} columns of numbers{_empty_note(numbers)}"
            )
    schema = examples.schema
    if examples.votes is not None:
        lines += _of_votes(examples, examples.votes)
    elif schema.tag_columns and not schema.label:
        lines.append(f"{counted(len(schema.tag_columns), 'column')}: one for each tag")
    elif schema.label:
        lines.append(f"{schema.label}: the label")
    elif examples.labels is not None:
        from_folders = examples.source is not None and examples.source.is_dir() and examples.of_kind("image", "text")
        lines.append(f"{'subfolder' if from_folders else 'y'}: the label")
    if schema.id:
        lines.append(f"{schema.id}: the id, not a feature")
    if schema.weight:
        lines.append(f"{schema.weight}: the weight of each row")
    if schema.source:
        lines.append(
            f"{schema.source}: the source of each label{', not a feature' * (schema.source not in schema.inputs)}"
        )
    if schema.group and examples.groups is not None:
        lines.append(f"{schema.group}: {counted(len(set(examples.groups)), 'group')}, each kept in one fold")
    return lines + _of_left_out(schema.left_out)


def _of_left_out(reasons: dict[str, str]) -> list[str]:
    """Many columns with one reason, such as a tool's bookkeeping, share a line."""
    lines = []
    for reason in dict.fromkeys(reasons.values()):
        names = [name for name in reasons if reasons[name] == reason]
        if len(names) > 3 and reason.startswith("it is "):
            lines.append(f"{', '.join(names)}: left out, as each {reason.removeprefix('it ')}")
        else:
            lines += [f"{name}: left out, as {reason}" for name in names]
    return lines


def _of_votes(examples: Examples, votes: Votes) -> list[str]:
    schema = examples.schema
    voters = ", ".join(schema.voters) if len(schema.voters) <= 5 else f"{schema.voters[0]} … {schema.voters[-1]}"
    place = voters or (schema.label or "y" if schema.votes is None else Path(schema.votes).name or "votes")
    what = f"{counted(len(votes), 'vote')} from {counted(len(np.unique(votes.annotators)), 'annotator')}"
    unused = [f"{schema.label}: not used, as the votes take its place"] if schema.label not in (None, place) else []
    return [f"{place}: {'the probability of each class' if votes.are_probabilities else what}", *unused]


def describe_classes(title: str, classes: np.ndarray, counts: np.ndarray, unlabelled: int) -> str:
    """List the classes or tags with their counts: of many, the commonest and the rarest."""
    order = np.arange(len(classes))
    if len(classes) > _CLASSES_LISTED:
        order = np.argsort(-counts, kind="stable")[np.r_[: _CLASSES_LISTED - 5, -5:0]]
    entries = [f"{cell_text(classes[i])[:80]} ({counts[i]:,})" for i in order]
    if len(classes) > _CLASSES_LISTED:
        entries.insert(-5, f"… {len(classes) - _CLASSES_LISTED:,} more …")
    return f"{title}: {', '.join(entries)}{f'; {unlabelled:,} without a label' if unlabelled else ''}."


def _contents(column: Column) -> str:
    values = column.values
    match column.kind:
        case "category":
            return counted(len(set(values) - {""}), "category", "categories")
        case "vectors":
            return f"{counted(values.shape[1], 'number')} a row{', sparse' if sparse.issparse(values) else ''}"
        case "pixels":
            return f"images of {values.shape[1]}×{values.shape[2]} pixels, {counted(values.shape[3], 'channel')}"
        case "tensor":
            return f"arrays of shape {tuple(values.shape[1:])}"
        case "tokens":
            return f"up to {counted(values.shape[1], 'token')} a row"
    return {"number": "numbers", "date": "dates", "text": "text", "image": "image files"}[column.kind]


def _empty_note(columns: list[Column]) -> str:
    empty = sum(int(np.isnan(column.values).sum()) for column in columns if column.kind in ("number", "date"))
    empty += sum(int((column.values == "").sum()) for column in columns if column.kind in ("category", "text"))
    return f" ({counted(empty, 'empty cell')})" if empty else ""
