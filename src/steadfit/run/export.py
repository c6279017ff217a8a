"""A copy of the user's data with corrected labels."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from steadfit.audit.finding import row_numbers
from steadfit.audit.summary import AMBIGUOUS, Audit, exported_columns
from steadfit.data.annotations import Checks
from steadfit.data.checks import match_checks
from steadfit.data.examples import Examples
from steadfit.data.keys import row_keys
from steadfit.data.labels import match_labels
from steadfit.errors import InputError, warn
from steadfit.io.rewrite import write_relabelled
from steadfit.io.write import check_table_path
from steadfit.run.checked import stored_answers
from steadfit.run.folder import load_findings
from steadfit.run.outputs import protect
from steadfit.run.source import source_of


@dataclass(frozen=True)
class Changes:
    checked: int
    accepted: int


def export_corrected(
    run: Path, out: Path, accept: float | None = None, data: Path | None = None, encoding: str | None = None
) -> Changes:
    """Checked rows get their answer. With `accept`, others get a suggestion that is at least so probable."""
    if out.suffix.lower() != ".npz":
        check_table_path(out)
    protect(out, run, data)
    findings, answers = load_findings(run), stored_answers(run)
    table, better_than_chance = findings.audit.table, findings.audit.noise_rate is not None
    examples, columns = source_of(findings, data, encoding)
    checks, classes = _checks(answers, examples, findings.classes)
    labels, is_accepted = corrected_labels(findings.audit, findings.classes, checks, accept, "--accept")
    given, p_suggested = class_numbers(table["given"], findings.classes), table["p_suggested"].to_numpy()

    # The chance that the exported label is right.
    weights = np.where(is_accepted, p_suggested, 1 - better_than_chance * table["p_wrong"].to_numpy()) * (labels >= 0)
    weights[checks.positions] = 1
    changed = np.flatnonzero(labels != given)
    changes = dict(zip(examples.rows[changed].tolist(), classes[labels[changed]].tolist(), strict=True))
    assert examples.labels is not None
    if examples.schema.annotator and "duplicate_of" in table:
        table = table.assign(duplicate_of=_lines_in_copy(table["duplicate_of"], examples))
    extra = {"original_label": examples.labels, "label_weight": weights.round(6), **exported_columns(table)}
    write_relabelled(examples, columns, out, changes, extra)
    return Changes(len(changed) - int(is_accepted.sum()), int(is_accepted.sum()))


def corrected_labels(
    audit: Audit, classes: np.ndarray, checks: Checks, accept: float | None, flag: str
) -> tuple[np.ndarray, np.ndarray]:
    """By number, and which of them are suggestions. `flag` names `accept`."""
    if accept is not None and audit.noise_rate is None:
        raise InputError(f"The model does no better than chance, so its suggestions are guesses; omit {flag}.")
    if accept is not None and audit.is_ambiguous:
        span = "{:.1%} to {:.1%}".format(*audit.noise_range)
        warn(
            f"{AMBIGUOUS} (the noise rate may be {span}), so {flag} may change right labels. "
            "Check random rows first, with steadfit review."
        )
    table = audit.table
    given, suggested = (class_numbers(table[name], classes) for name in ("given", "suggested"))
    is_accepted = (suggested != given) & (table["p_suggested"].to_numpy() >= (np.inf if accept is None else accept))
    is_accepted &= ~np.asarray(table.get("outlier", False))
    is_accepted[checks.positions] = False
    labels = np.where(is_accepted, suggested, given)
    labels[checks.positions] = checks.labels
    return labels, is_accepted


def class_numbers(names: pd.Series, classes: np.ndarray) -> np.ndarray:
    """Positions among `classes`, and -1 where there is no name."""
    codes, distinct = pd.factorize(names)
    return np.append(match_labels(distinct.to_numpy(object), classes)[0], -1)[codes]


def _lines_in_copy(rows: pd.Series, examples: Examples) -> pd.arrays.IntegerArray:
    """The data has a line for each vote, and its copy one for each example."""
    kept = np.union1d(examples.rows, [each.row for each in examples.skipped])
    return row_numbers(pd.Index(kept).get_indexer(rows.to_numpy(np.int64, na_value=-1)))


def _checks(answers: pd.DataFrame | None, examples: Examples, classes: np.ndarray) -> tuple[Checks, np.ndarray]:
    return (Checks(), classes) if answers is None else match_checks(answers, examples, row_keys(examples), classes)
