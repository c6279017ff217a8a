"""Auditing labels from Python, by any model's probabilities."""

from typing import Any

import numpy as np
import pandas as pd

from steadfit.audit.summary import Audit
from steadfit.data.examples import Examples, Schema
from steadfit.data.labels import encode_labels, label_array
from steadfit.errors import InputError
from steadfit.io.arrow_tables import to_pandas
from steadfit.io.probabilities import as_probabilities
from steadfit.pipeline.held_out import audit_by_probabilities
from steadfit.pipeline.verdict import verdict_of


def audit_labels(y: Any, probabilities: Any) -> pd.DataFrame:
    """Finds the labels that are probably wrong, from any model's predictions. Returns a table like `Classifier.audit`.

    Parameters
    ----------
    y
        The given labels.
    probabilities
        A line for each label, in the same order, from a model that was not trained on that label. Pass an array with a
        column for each class in sorted order, or a DataFrame whose columns name the classes.
    """
    y, probabilities = to_pandas(y), to_pandas(probabilities)
    written = label_array(y if isinstance(y, pd.Series) else np.asarray(y, object if isinstance(y, list) else None))
    classes, chances = as_probabilities(probabilities, encode_labels(written)[0])
    if len(chances) != len(written):
        raise InputError(f"probabilities has {len(chances):,} rows and y {len(written):,}; give one for each.")
    index, theirs = own_index(y), own_index(probabilities)
    is_reordered = index is not None and theirs is not None and not index.equals(theirs) and set(index) == set(theirs)
    if is_reordered and not isinstance(theirs, pd.RangeIndex):
        raise InputError("probabilities has the rows of y in another order; pass probabilities.loc[y.index].")
    rows = np.arange(len(written))
    examples = Examples((), written, rows, rows.astype(str).astype(object), Schema({}))
    return audit_frame(audit_by_probabilities(examples, classes, [chances]), own_index(y, probabilities))


def own_index(*objects: Any) -> pd.Index | None:
    """That of the first that has one."""
    return next((each.index for each in objects if isinstance(each, pd.DataFrame | pd.Series)), None)


def indexed(table: pd.DataFrame, index: pd.Index | None) -> pd.DataFrame:
    """Lines of an audit's table, under the user's index or else their row numbers."""
    rows = table["row"].to_numpy()
    return table.set_axis(rows if index is None else index[rows])


def audit_frame(found: Audit, index: pd.Index | None) -> pd.DataFrame:
    table = indexed(found.table, index)
    rate = np.nan if found.noise_rate is None else found.noise_rate
    table.attrs = {"verdict": verdict_of(found).name, "noise_rate": rate, "noise_range": found.noise_range}
    return table
