"""A copy of the user's data with corrected labels."""

import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, logit

from steadfit.audit.finding import row_numbers
from steadfit.audit.summary import Audit, exported_columns
from steadfit.data.annotations import Checks
from steadfit.data.checks import warn_of_open_conflicts
from steadfit.data.examples import Examples
from steadfit.data.reviewers import UNNAMED
from steadfit.errors import InputError
from steadfit.io.rewrite import labels_beside_votes, write_relabelled
from steadfit.io.spellings import Spelling
from steadfit.io.table_files import WRITTEN_SUFFIXES
from steadfit.io.write import check_table_path
from steadfit.run.folder import load_findings
from steadfit.run.outputs import protect
from steadfit.run.source import answers_of, unchanged_source

SUGGESTED = "steadfit"  # under changed_by, for a suggestion that was accepted


@dataclass(frozen=True)
class Changes:
    checked: int
    accepted: int
    dropped: int
    by_reviewer: dict[str, tuple[int, int]]  # the labels that they changed, and the rows that they dropped


def export_corrected(
    run: Path,
    out: Path,
    accept: float | None = None,
    data: Path | None = None,
    encoding: str | None = None,
    folder: Path | None = None,
) -> Changes:
    """Checked rows get their answer, and dropped ones leave. With `accept`, others get a suggestion this probable.

    Images' paths start from `folder`, which is by default that of `out`.
    """
    if out.suffix.lower() != ".npz":
        check_table_path(out)
    protect(out, run, data)
    findings = load_findings(run)
    table, better_than_chance = findings.audit.table, findings.audit.noise_rate is not None
    examples, columns, identities = unchanged_source(findings, data, encoding)
    answers = answers_of(run, findings, identities, examples.labels)
    classes = findings.spelling.with_added(answers.table())
    warn_of_open_conflicts(answers.table(), classes)
    checks = answers.checks(classes)
    spelling = replace(findings.spelling, classes=classes)
    listed, given, labels, is_accepted = corrected_labels(findings.audit, spelling, checks, accept, "--accept")
    # A row that nobody voted on keeps the label that the data gives it, which the fit has not judged.
    assert examples.labels is not None
    own = labels_beside_votes(examples, columns)
    is_kept = pd.isna(examples.labels) & pd.notna(own)
    labels[is_kept & is_accepted], is_accepted = -1, is_accepted & ~is_kept
    p_suggested = table["p_suggested"].to_numpy()

    # The chance that the exported label is right.
    weights = np.where(is_accepted, p_suggested, 1 - better_than_chance * table["p_wrong"].to_numpy()) * (labels >= 0)
    weights[checks.positions] = weights[is_kept] = 1
    is_changed, dropped = (labels != given) & (labels >= 0), examples.rows[checks.dropped]
    changes = dict(zip(examples.rows[is_changed].tolist(), listed[labels[is_changed]].tolist(), strict=True))
    names = answers.standing().set_index("row")["reviewer"].replace("", UNNAMED).reindex(examples.rows)
    changed_by = np.where(is_accepted, SUGGESTED, names.where(is_changed, None).to_numpy(object))
    if "duplicate_of" in table and examples.schema.label:
        table = table.assign(duplicate_of=_lines_in_copy(table["duplicate_of"], examples, dropped))
    original = np.where(is_kept, own, examples.labels) if is_kept.any() else examples.labels
    extra = {"original_label": original, "changed_by": changed_by, "label_weight": weights.round(6)}
    write_relabelled(examples, columns, out, changes, extra | exported_columns(table), dropped, folder, spelling)

    changers, droppers = Counter(names[is_changed & ~is_accepted]), Counter(names[dropped])
    by_reviewer = {name: (changers[name], droppers[name]) for name in sorted(changers | droppers)}
    return Changes(
        changers.total(), int(is_accepted.sum()), len(dropped), {} if set(by_reviewer) == {UNNAMED} else by_reviewer
    )


def corrected_copy(run: Path, examples: Examples, data: Path | None, encoding: str | None) -> tuple[str, bytes]:
    """Returns a name and the contents for a download, which is to lie beside the data."""
    assert examples.source is not None
    source, suffix = examples.source.resolve(), examples.source.suffix.lower()
    if any(isinstance(column.values[0], bytes) for column in examples.of_kind("image")):
        suffix = ".parquet"
    name = f"{source.stem}-corrected{suffix if suffix in WRITTEN_SUFFIXES else '.csv'}"
    with tempfile.TemporaryDirectory() as folder:
        export_corrected(run, Path(folder) / name, None, data, encoding, source.parent)
        return name, (Path(folder) / name).read_bytes()


def corrected_labels(
    audit: Audit, spelling: Spelling, checks: Checks, accept: float | None, flag: str
) -> tuple[np.ndarray, ...]:
    """Returns some labels, the places among them of the given and the corrected ones, and which are suggestions.

    A dropped row has -1. `flag` names `accept`.
    """
    if accept is not None and audit.noise_rate is None:
        raise InputError(f"The model does no better than chance, so its suggestions are guesses; omit {flag}.")
    table = audit.table
    listed, given, suggested, answers = spelling.listed(table, checks)
    chances = _least_chances(audit, given >= 0) if audit.is_ambiguous else table["p_suggested"].to_numpy()
    is_accepted = (suggested != given) & (chances >= (np.inf if accept is None else accept)) & (chances > 0)
    is_accepted &= ~np.asarray(table.get("outlier", False))
    is_accepted[checks.positions] = is_accepted[checks.dropped] = False
    labels = np.where(is_accepted, suggested, given)
    labels[checks.positions], labels[checks.dropped] = answers, -1
    return listed, given, labels, is_accepted


def _least_chances(audit: Audit, is_labelled: np.ndarray) -> np.ndarray:
    """Each suggestion's probability if the noise rate is at the low end of its range.

    All labels' odds of being wrong fall by one factor until their mean is that rate.
    """
    p_wrong, low = audit.table["p_wrong"].to_numpy().clip(1e-9, 1 - 1e-9), audit.noise_range[0]

    def excess(shift: float) -> float:
        return float(expit(logit(p_wrong[is_labelled]) + shift).mean() - max(low, 1e-9))

    lowered = expit(logit(p_wrong) + (brentq(excess, -60, 0) if excess(0) > 0 else 0))
    return audit.table["p_suggested"].to_numpy() * np.where(is_labelled, lowered / p_wrong, 1)


def _lines_in_copy(rows: pd.Series, examples: Examples, dropped: np.ndarray) -> pd.arrays.IntegerArray:
    """The copy has a line for each example that is not dropped, where the data may have one for each vote."""
    kept = np.setdiff1d(np.union1d(examples.rows, [each.row for each in examples.skipped]), dropped)
    return row_numbers(pd.Index(kept).get_indexer(rows.to_numpy(np.int64, na_value=-1)))
