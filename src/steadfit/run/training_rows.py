"""A RUN's training rows, to compare other data with. The RUN does not hold them, so they are read again."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from steadfit.audit.finding import row_numbers
from steadfit.audit.reasons import renumbered
from steadfit.audit.summary import Audit
from steadfit.data.cells import to_texts
from steadfit.data.examples import Examples
from steadfit.data.keys import fingerprint, row_keys
from steadfit.errors import DataWarning, InputError
from steadfit.run.folder import Findings, load_findings
from steadfit.run.source import source_of

NOT_AT_HAND = (
    "Rows that repeat training rows were not looked for: the training data has moved, changed, or was no file."
)


def training_rows(run: Path) -> Examples | None:
    try:
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # the fit gave them
            return source_of(load_findings(run), None)[0]
    except InputError:
        return None


def stored_audit(findings: Findings, examples: Examples, keys: np.ndarray, training: Examples | None) -> Audit | None:
    """The fit's own audit, if these are its rows and labels, which the model would favour. Otherwise None.

    With the `training` rows at hand, they are recognised in any order.
    """
    audit, at = findings.audit, np.arange(len(examples))
    if len(examples) != len(audit.table):
        return None
    if training is not None:
        pairs = [(keys, examples), (row_keys(training), training)]
        ours, theirs = (np.lexsort((each.ids, to_texts(pd.Series(each.labels)), own)) for own, each in pairs)
        at[ours] = theirs
    back, labels = np.argsort(at), examples.labels
    if labels is None or fingerprint(keys[back], labels[back]) != findings.facts.data.fingerprint:
        return None
    row_now = pd.Series(examples.rows[back], audit.table["row"].to_numpy())
    table = audit.table.iloc[at].reset_index(drop=True).assign(row=examples.rows, id=examples.ids)
    if "duplicate_of" in table:
        table["duplicate_of"] = row_numbers(table["duplicate_of"].map(row_now).to_numpy(np.int64, na_value=-1))
    table["reason"] = renumbered(table["reason"], row_now.to_dict())
    confirmed, remotest = (tuple(row_now[list(rows)].tolist()) for rows in (audit.confirmed, audit.remotest))
    return replace(audit, table=table, confirmed=confirmed, remotest=remotest)
