"""Setting aside the rows whose image cannot be read."""

from dataclasses import replace

import numpy as np

from steadfit.data.examples import Examples, Skipped
from steadfit.data.images import find_faults
from steadfit.errors import InputError, warn
from steadfit.wording import counted


def without_unreadable_images(examples: Examples) -> Examples:
    faults = {
        position: (column.values[position], fault)
        for column in examples.of_kind("image")
        for position, fault in find_faults(column.values).items()
    }
    if not faults:
        return examples
    named = "; ".join(
        f"{path if path and isinstance(path, str) else f'row {i}'} ({fault})"
        for i, (path, fault) in list(faults.items())[:5]
    )
    if len(faults) == len(examples):
        raise InputError(
            f"No image in {examples.source or 'X'} can be read: {named}. "
            "Check the files; paths in a table start from the table's folder."
        )
    warn(f"Skipped {counted(len(faults), 'unreadable image')}: {named}{'; …' if len(faults) > 5 else '.'}")
    skipped = tuple(Skipped(int(examples.rows[i]), str(examples.ids[i]), faults[i][1]) for i in sorted(faults))
    return replace(examples.taken(np.delete(np.arange(len(examples)), list(faults))), skipped=skipped)
