"""A copy of the user's data with corrupted labels."""

from pathlib import Path

import numpy as np
import pandas as pd

from steadfit.data.cells import object_array
from steadfit.data.examples import Columns
from steadfit.data.labels import encode_labels
from steadfit.errors import InputError, warn
from steadfit.files import is_same_file
from steadfit.io.read import read_data
from steadfit.io.rewrite import write_relabelled
from steadfit.io.write import check_table_path, write_table
from steadfit.research.corruption import Noise


def corrupt(data: Path, columns: Columns, noise: Noise, seed: int, out: Path, truth: Path | None) -> tuple[int, int]:
    """Returns the numbers of changed and of labelled rows. Old labels go to `truth` alone, so no fit sees them."""
    is_archive = out.suffix.lower() == ".npz"
    if not is_archive:
        check_table_path(out)
    if truth:
        check_table_path(truth)
        if is_same_file(truth, data) or is_same_file(truth, out):
            raise InputError(f"--truth {truth} would replace the data or its copy; name another file.")
    examples = read_data(data, columns)
    assert examples.labels is not None
    classes, labels = encode_labels(examples.labels)
    corrupted, names = noise.applied(examples, classes, labels, seed), object_array([*classes.tolist(), None])
    changed = corrupted != labels
    changes = dict(zip(examples.rows[changed].tolist(), names[corrupted[changed]], strict=True))
    write_relabelled(examples, columns, out, changes, {})

    is_table = examples.schema.label is not None
    if not (is_archive or is_table or examples.of_kind("image")):
        warn(f"{out} holds the labels alone; for a copy to train on, write {out.with_suffix('.npz')}.")
    if truth:
        # A table's copy keeps its unreadable rows, and a manifest does not.
        rows = examples.rows if is_table else np.arange(len(examples))
        write_table(pd.DataFrame({"row": rows, "label": pd.Series(names[labels], dtype=object)}), truth)
    return len(changes), int((labels >= 0).sum())
