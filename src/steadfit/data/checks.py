"""A person's answers, matched to the rows that they were given for."""

import numpy as np
import pandas as pd

from steadfit.data.annotations import Checks
from steadfit.data.examples import Examples
from steadfit.data.labels import label_array, match_labels
from steadfit.errors import InputError, warn
from steadfit.wording import counted, listed


def match_checks(
    answers: pd.DataFrame, examples: Examples, keys: np.ndarray, classes: np.ndarray
) -> tuple[Checks, np.ndarray]:
    """The checks, and the classes followed by any that only the answers name. A row's last answer stands."""
    answers = answers[answers["label"].notna()].drop_duplicates("row", keep="last")
    answers = answers[~answers["row"].isin([skipped.row for skipped in examples.skipped])]
    positions = pd.Index(examples.rows).get_indexer(answers["row"])
    if (positions < 0).any():
        raise InputError(
            f"The checks name row {answers['row'].to_numpy()[positions < 0][0]}, but the data's rows run from 0 to "
            f"{examples.rows[-1]}; use the data that the checks were made for."
        )
    is_stale = answers["key"].notna().to_numpy() & (answers["key"].to_numpy() != keys[positions])
    if is_stale.any():
        raise InputError(
            f"The inputs of {counted(int(is_stale.sum()), 'checked row')} ({listed(answers['row'][is_stale])}) have "
            "changed since the check; use the data that the checks were made for, or remove those checks."
        )
    labels, new = match_labels(answers["label"].to_numpy(), classes)
    if new:
        warn(f"The checks add {counted(len(new), 'class', 'classes')} that the labels do not have: {listed(new)}.")
        classes = label_array(np.array([*classes.tolist(), *new], dtype=object))
    return Checks(positions, labels, answers["sampled"].to_numpy(bool)), classes
