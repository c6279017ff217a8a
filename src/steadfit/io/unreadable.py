"""Looking at every image once: setting aside those that cannot be read, and measuring the levels of deep ones."""

from dataclasses import replace

import numpy as np

from steadfit.data.examples import Examples, Schema, Skipped
from steadfit.data.images import inspect_images
from steadfit.errors import InputError, warn
from steadfit.wording import counted


def with_inspected_images(examples: Examples, trained: Schema | None) -> Examples:
    """Later data gets the levels of the training data, so that one grey means the same in both."""
    faults: dict[int, tuple[str | bytes, str]] = {}
    inputs = []
    for column in examples.inputs:
        if column.kind == "image":
            found, levels = inspect_images(column.values)
            faults |= {position: (column.values[position], fault) for position, fault in found.items()}
            column = replace(column, levels=trained.levels.get(column.name) if trained else levels)
        inputs.append(column)
    levels_of = {column.name: column.levels for column in inputs if column.levels}
    examples = replace(examples, inputs=tuple(inputs), schema=replace(examples.schema, levels=levels_of))
    if not faults:
        return examples
    named = "; ".join(
        f"{path if path and isinstance(path, str) else f'row {examples.rows[i]}'} ({fault})"
        for i, (path, fault) in list(faults.items())[:5]
    )
    if len(faults) == len(examples):
        raise InputError(
            f"No image in {examples.source or 'X'} can be read: {named}. "
            "Check the files; paths in a table start from the table's folder."
        )
    warn(f"Skipped {counted(len(faults), 'unreadable image')}: {named}{'; …' if len(faults) > 5 else '.'}")
    skipped = [Skipped(int(examples.rows[i]), str(examples.ids[i]), faults[i][1]) for i in sorted(faults)]
    readable = examples.taken(np.delete(np.arange(len(examples)), list(faults)))
    return replace(readable, skipped=(*examples.skipped, *skipped))
